"""A user's own function, as the detector stage."""

from collections.abc import Sequence

import numpy as np

from ..basics.errors import QFaceError, require
from .faces import Detector, DetectorFunction, Face

OVERHANG = 4  # times the picture's side; no face's box is larger
SMALLEST_SHARE = 1 / 27  # of the shorter side, which only settles how finely a picture is decoded


class CallableDetector(Detector):
    """Any function from ``(H, W, 3)`` uint8 RGB pixels to faces.

    A face is a :class:`Face`, or (x, y, width, height) with an optional tilt. A gallery's file
    records the function's ``name``, and what it finds in a test picture.
    """

    name: str = ""

    thread_safe = False  # a user's function may not be, so it gets one picture at a time

    @classmethod
    def of(cls, function: DetectorFunction) -> "CallableDetector":
        require(callable(function), f"a detector must be yunet, cascades or callable: {function!r}")
        detector = cls(name=getattr(function, "__name__", type(function).__name__))
        # Inside a function, it is shared by copies of this stage: many callables cannot be copied.
        detector.function = lambda pixels: function(pixels)  # type: ignore[assignment]
        return detector

    def smallest(self, height: int, width: int) -> float:
        return self.min_face or SMALLEST_SHARE * min(height, width)

    def forward(self, pixels: np.ndarray, smallest: float | None = None) -> list[Face]:
        found = self.function(pixels)  # type: ignore[operator]
        faces = [self._face(box, max(pixels.shape)) for box in (() if found is None else found)]
        if self.min_face:
            faces = [face for face in faces if face.width >= (smallest or self.min_face)]
        return sorted(faces, key=lambda face: -face.size)

    def _face(self, box: Sequence[float], side: int) -> Face:
        problem = f"the detector {self.name} gave {box!r}, not (x, y, width, height)"
        try:
            face = box if isinstance(box, Face) else Face(*map(float, box))  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise QFaceError(problem) from None
        sound = (
            np.isfinite(face[:5]).all() and 0 < min(face[2:4]) <= max(face[2:4]) <= OVERHANG * side
        )
        require(sound and (face is box or len(box) <= 5), problem)
        return face
