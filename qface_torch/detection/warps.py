"""Similarity transforms between a picture and a small upright view of one face in it."""

import cmath
import math
from collections.abc import Sequence

import cv2
import numpy as np

from .faces import Point

ALIASING = 1.5  # picture pixels to a view's pixel, beyond which sampling would skip detail


class Similarity:
    """A turn, a zoom and a shift from a view to its picture: z ↦ ``factor``·z + ``offset``.

    Points are complex numbers, x + iy.
    """

    def __init__(self, factor: complex, offset: complex) -> None:
        self.factor = factor
        self.offset = offset

    @classmethod
    def between(cls, view: Sequence[Point], picture: Sequence[Point]) -> "Similarity":
        """The least-squares fit that takes the ``picture``'s points to the ``view``'s, inverted."""
        targets, sources = ([complex(*point) for point in points] for points in (view, picture))
        target_mean, source_mean = sum(targets) / len(targets), sum(sources) / len(sources)
        pairs = [(t - target_mean, s - source_mean) for t, s in zip(targets, sources, strict=True)]
        spread = sum(abs(source) ** 2 for _, source in pairs)
        covariance = sum(target * source.conjugate() for target, source in pairs)
        factor = spread / covariance if covariance else 1
        return cls(factor, source_mean - factor * target_mean)

    @classmethod
    def around(cls, centre: Point, zoom: float, tilt: float, view_centre: Point) -> "Similarity":
        """A view of ``centre``, turned by ``tilt``, with ``zoom`` picture pixels to a pixel."""
        factor = cmath.rect(zoom, math.radians(tilt))
        return cls(factor, complex(*centre) - factor * complex(*view_centre))

    @property
    def zoom(self) -> float:
        return abs(self.factor)

    @property
    def tilt(self) -> float:
        """Clockwise, in degrees."""
        return math.degrees(cmath.phase(self.factor))

    def __call__(self, point: Point) -> Point:
        """Where a point of the view lies in the picture."""
        moved = self.factor * complex(*point) + self.offset
        return moved.real, moved.imag

    def view(self, pixels: np.ndarray, size: tuple[int, int], border: int) -> np.ndarray:
        """The view, ``(*size, 3)``. ``border`` is OpenCV's rule for what lies outside."""
        # A view that shrinks the picture is sampled finely, and then averaged down.
        fine = max(1, math.ceil(self.zoom / ALIASING))
        step = self.factor / fine
        start = self.offset - step * (fine - 1) / 2 * (1 + 1j)
        matrix = np.array([[step.real, -step.imag, start.real], [step.imag, step.real, start.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(pixels, matrix, (fine * size[1], fine * size[0]), None, flags, border)
        return view if fine == 1 else cv2.resize(view, size[::-1], interpolation=cv2.INTER_AREA)
