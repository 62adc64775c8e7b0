"""What a detector finds, and what every detector has in common."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from ..nn.stage import Rule, Stage

FaceWidth = Annotated[int, Rule("a whole number of pixels, 8 or more", lambda x: x >= 8)]
Point = tuple[float, float]
Box = tuple[int, int, int, int]  # x, y, width and height
SAME_FACE = 0.3  # the overlap from which two boxes in one picture are of one face
# A user's own detector: (H, W, 3) uint8 RGB pixels to a Face, or (x, y, width, height), for each.
DetectorFunction = Callable[[np.ndarray], Sequence[Sequence[float]]]


class Face(NamedTuple):
    """One detection, in pixels.

    The box runs from brow to chin, and ``tilt`` is the head's clockwise turn in degrees: about 90
    in a photo that lies on its side. ``confidence`` is from 0 to 1. ``landmarks`` are the eyes, the
    tip of the nose and the corners of the mouth, each pair from the left of the upright face.
    """

    x: float
    y: float
    width: float
    height: float
    tilt: float = 0.0
    confidence: float | None = None
    landmarks: tuple[Point, ...] | None = None

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def size(self) -> float:
        """The side of a square of the box's area."""
        return (self.width * self.height) ** 0.5

    def scaled(self, factor: float, offset: Point = (0, 0)) -> "Face":
        """The face with every point multiplied by ``factor``, and then moved by ``offset``."""

        def moved(x: float, y: float) -> Point:
            return factor * x + offset[0], factor * y + offset[1]

        landmarks = self.landmarks and tuple(moved(*point) for point in self.landmarks)
        box = (*moved(self.x, self.y), factor * self.width, factor * self.height)
        return Face(*box, self.tilt, self.confidence, landmarks)

    def turned_back(self, quarters: int, shape: Sequence[int]) -> "Face":
        """A face found in ``np.rot90(pixels, quarters)``, placed in ``pixels`` of ``shape``."""
        face = self
        for turn in reversed(range(quarters % 4)):
            width = shape[1 - turn % 2]  # of the picture before this turn
            landmarks = face.landmarks and tuple((width - 1 - y, x) for x, y in face.landmarks)
            box = (width - face.y - face.height, face.x, face.height, face.width)
            face = Face(*box, face.tilt + 90, face.confidence, landmarks)
        return face

    def shared_area(self, other: "Face") -> float:
        across = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        down = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(across, 0) * max(down, 0)

    def overlap(self, other: "Face") -> float:
        """The intersection of the two boxes over their union."""
        shared = self.shared_area(other)
        return shared / (self.size**2 + other.size**2 - shared)

    def is_same(self, other: "Face") -> bool:
        """Whether two detections in one picture are of one face."""
        return bool(self.size and other.size) and self.overlap(other) >= SAME_FACE

    def box_within(self, height: float, width: float) -> Box:
        """x, y, width and height in whole pixels, cut to a picture of that size."""
        left, right = (round(min(max(x, 0), width)) for x in (self.x, self.x + self.width))
        top, bottom = (round(min(max(y, 0), height)) for y in (self.y, self.y + self.height))
        return left, top, right - left, bottom - top


class Detector(Stage):
    """The stage that finds faces. It keeps no state, so any number of threads may share one.

    Args:
        min_face: the width in pixels of the smallest face to look for. By default it follows the
            size of the picture.
    """

    min_face: FaceWidth | None = None

    # The width in pixels at which it needs to see the smallest face. A large picture is decoded
    # only as finely as that takes.
    resolution: ClassVar[float] = 20.0
    thread_safe: ClassVar[bool] = True
    # Settings that spare it the search for faces on their side, in frames that are upright.
    upright_settings: ClassVar[dict[str, Any]] = {}

    def smallest(self, height: int, width: int) -> float:
        """The width of the smallest face to look for in a picture of this size."""
        raise NotImplementedError

    def smaller(self, faces: Sequence[Face], height: int, width: int) -> float | None:
        """The smallest face of a second search, if a picture's ``faces`` suggest smaller ones."""
        return None

    def forward(self, pixels: np.ndarray, smallest: float | None = None) -> list[Face]:
        """The faces in ``(H, W, 3)`` uint8 RGB pixels, largest first.

        ``smallest`` is in those pixels, for a caller that has already shrunk the picture.
        """
        raise NotImplementedError
