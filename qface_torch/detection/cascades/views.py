"""Parts of a grey picture, shrunk, turned or mirrored as a cascade needs to see them."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..faces import Point


class View(NamedTuple):
    """``pixels`` cut from a picture, with the ``(2, 3)`` affine map from them to the picture."""

    pixels: np.ndarray
    to_picture: np.ndarray
    zoom: float

    def placed(self, windows: np.ndarray) -> np.ndarray:
        """``(N, 3)`` centres and sizes in the view, as they lie in the picture."""
        centres = windows[:, :2] @ self.to_picture[:, :2].T + self.to_picture[:, 2]
        return np.column_stack([centres, windows[:, 2] / self.zoom])


class Pyramid:
    """A grey picture and its successive halves, so that a view costs only its own pixels."""

    def __init__(self, grey: np.ndarray) -> None:
        self.height, self.width = grey.shape
        self.shorter = min(grey.shape)
        self.halves = [np.ascontiguousarray(grey)]
        while min(self.halves[-1].shape) > 1:
            half = cv2.resize(self.halves[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            self.halves.append(half)

    def view(
        self, centre: Point, extent: Point, zoom: float, tilt: float = 0, mirrored: bool = False
    ) -> View:
        """The part of width and height ``extent`` around ``centre``, enlarged by ``zoom``.

        A head with that clockwise ``tilt`` is upright in the view. Past the picture's edge, the
        edge is repeated.
        """
        width, height = (round(zoom * side) for side in extent)
        cos = math.cos(math.radians(tilt)) / zoom
        sin = math.sin(math.radians(tilt)) / zoom
        across = -1 if mirrored else 1
        turn = np.array([[across * cos, -sin], [across * sin, cos]])
        pivot = ((width + across) / 2, (height + 1) / 2)  # the middle of the middle pixel
        to_picture = np.column_stack([turn, centre - turn @ pivot])

        halvings = min(max(0, math.floor(-math.log2(zoom))), len(self.halves) - 1)
        to_half = to_picture / 2**halvings
        to_half[:, 2] += to_half[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from a pixel's middle
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(
            self.halves[halvings], to_half, (width, height), None, flags, cv2.BORDER_REPLICATE
        )
        return View(pixels, to_picture, zoom)
