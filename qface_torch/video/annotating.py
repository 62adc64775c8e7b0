"""A copy of a video, with a box and a name on each face."""

from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from ..basics.errors import QFaceError, require
from ..basics.files import OWNER_ONLY, replace_file
from ..data.drawing import Label, draw
from .footage import Footage, Frame
from .tracks import Track

SUFFIXES = (".mp4", ".mov", ".mkv")
DELAY = 0.5  # seconds that a frame waits, so that it is drawn knowing who its faces proved to be
TICK = Fraction(1, 90_000)  # seconds; every usual frame rate is a whole number of these
ENCODER = {"preset": "veryfast", "crf": "21"}
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}  # has no index, which would grow for ever

Sighting = tuple[Track, tuple[float, ...]]  # and its box in one frame


def require_video_name(path: Path) -> None:
    """Refuse a kind of file that cannot hold the copy."""
    require(
        path.suffix.lower() in SUFFIXES,
        f"{path}: an annotated video must be one of {', '.join(SUFFIXES)}",
    )


class Annotator:
    """Writes H.264 without sound, for its owner's eyes only. It is whole once it is closed."""

    def __init__(self, path: Path, footage: Footage) -> None:
        require_video_name(path)
        self.path = path
        self.rate = Fraction(footage.rate).limit_denominator(1001)
        self.options = FRAGMENTED if footage.live else {}
        self.waiting: deque[tuple[float, Image.Image, list[Sighting]]] = deque()
        self.container: Any = None
        self.video: Any = None
        self.ticks = -1

    def add(self, frame: Frame, tracks: Sequence[Track]) -> None:
        """Take the next frame, and the tracks as they stand after it."""
        image = Image.fromarray(frame.pixels())
        self.waiting.append((frame.time, image, [(t, t.follower.face[:4]) for t in tracks]))
        while frame.time - self.waiting[0][0] > DELAY:
            self._write(*self.waiting.popleft())

    def close(self) -> None:
        try:
            while self.waiting:
                self._write(*self.waiting.popleft())
            if self.container:
                self._encode(None)
        finally:
            if self.container:
                self.container.close()

    def _write(self, time: float, image: Image.Image, sightings: list[Sighting]) -> None:
        labels = [
            Label.of(box, seen.person, seen.score)
            for track, box in sightings
            if (seen := track.appearance) and seen.start <= round(time, 3) <= seen.end
        ]
        if self.container is None:
            self._open(*image.size)
        picture = av.VideoFrame.from_ndarray(np.asarray(draw(image, labels)), format="rgb24")
        self.ticks = max(self.ticks + 1, round(time / TICK))
        picture.pts = self.ticks
        picture.time_base = TICK
        self._encode(picture)

    def _open(self, width: int, height: int) -> None:
        replace_file(self.path, mode=OWNER_ONLY)
        self.container = av.open(f"file:{self.path}", "w", options=self.options)
        self.video = self.container.add_stream("libx264", self.rate, ENCODER)
        codec = self.video.codec_context
        codec.width = width + width % 2  # as its colour, at half the resolution, needs
        codec.height = height + height % 2
        codec.time_base = TICK

    def _encode(self, picture: Any) -> None:
        try:
            self.container.mux(self.video.encode(picture))
        except av.FFmpegError as error:
            raise QFaceError(f"{self.path}: not written: {error.strerror}") from None
