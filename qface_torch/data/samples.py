"""One photo of one person, not yet read."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..basics.errors import require
from .images import DRAFT_SIDE, MAX_PIXELS, Picture, Side, Source, read_image
from .videos import is_video

UNNAMED_GROUP = re.compile(r"group-\d{3,}")


@dataclass(frozen=True)
class Sample:
    """``name`` is what messages and results call it; ``split`` is "train", "test" or empty.

    ``box`` (x, y, width, height) says which face of several is the person's. If ``person`` is only
    the number of a group, ``pile`` is the folder or manifest within which that number holds.
    """

    source: Source
    person: str
    name: str
    view: str = ""
    split: str = ""
    extras: Mapping[str, str] = field(default_factory=dict)
    degrade: Callable[[np.ndarray], np.ndarray] | None = None
    box: tuple[int, int, int, int] | None = None
    pile: str = ""

    def read(self, side: Side = DRAFT_SIDE, frame: int = 0) -> Picture:
        require(not is_video(self.source), f"{self.name}: is a video, not a photo", "is_video")
        picture = read_image(self.source, side, self.name, frame=frame)
        if self.degrade:
            return replace(picture, pixels=self.degrade(picture.pixels), unconverted=None)
        return picture

    def digests(self, picture: Picture | None = None, aliases: bool = True) -> tuple[str, ...]:
        """What identifies the photo: the hash of all its pixels, however they were handed over.

        With ``aliases``, a large photo also has the hash of its draft, by which files of format 1
        know it. ``picture`` is one that was already read from this sample.
        """
        whole = picture
        if whole is None or whole.scale < 1:
            frame = picture.frame if picture else 0
            whole = read_image(self.source, MAX_PIXELS, self.name, to_srgb=False, frame=frame)
        if not aliases or min(whole.size) < 2 * DRAFT_SIDE:
            return (whole.digest(),)
        return whole.digest(), self.read(frame=whole.frame).digest()


def unnamed_group(number: int, total: int) -> str:
    """What stands for a name in group ``number`` of ``total``. No such name begins another."""
    return f"group-{number:0{max(3, len(str(total)))}}"


def pile_of(person: str, place: os.PathLike[str]) -> str:
    """The ``pile`` of a sample that ``place`` lists under ``person``."""
    return os.path.abspath(place) if UNNAMED_GROUP.fullmatch(person) else ""
