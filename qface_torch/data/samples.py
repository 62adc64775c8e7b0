"""One photo of one person, not yet read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..basics.errors import QFaceError
from .images import DRAFT_SIDE, MAX_PIXELS, Picture, Side, Source, read_image
from .videos import is_video


@dataclass(frozen=True)
class Sample:
    """``name`` is what messages and results call it; ``split`` is "train", "test" or empty.

    ``box`` (x, y, width, height) says which face of several is the person's.
    """

    source: Source
    person: str
    name: str
    view: str = ""
    split: str = ""
    extras: Mapping[str, str] = field(default_factory=dict)
    degrade: Callable[[np.ndarray], np.ndarray] | None = None
    box: tuple[int, int, int, int] | None = None

    def read(self, side: Side = DRAFT_SIDE, frame: int = 0) -> Picture:
        if is_video(self.source):
            raise QFaceError(f"{self.name}: is a video, not a photo; see `qface watch --help`")
        picture = read_image(self.source, side, self.name, frame=frame)
        if self.degrade:
            return replace(picture, pixels=self.degrade(picture.pixels), unconverted=None)
        return picture

    def digests(self, picture: Picture | None = None) -> tuple[str, ...]:
        """What identifies the photo: the hash of all its pixels, however they were handed over.

        A large photo also has the hash of its draft, by which files of format 1 know it.
        ``picture`` is one that was already read from this sample.
        """
        picture = picture or self.read()
        whole = picture
        if picture.scale < 1:
            whole = read_image(
                self.source, MAX_PIXELS, self.name, to_srgb=False, frame=picture.frame
            )
        if min(whole.size) < 2 * DRAFT_SIDE:
            return (whole.digest(),)
        return whole.digest(), self.read(frame=picture.frame).digest()
