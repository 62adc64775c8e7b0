"""The ways of showing a picture to a cascade, and the two ways of scanning it.

Both scans give *votes*: an ``(N, 4)`` array of the centre x, centre y, size and tilt of each window
that passed, in the picture's pixels.
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ..faces import Point
from .haar import WINDOW, Cascade
from .views import Pyramid, View

FRONTAL_CASCADE = Cascade("frontalface_alt2")
PROFILE_CASCADE = Cascade("profileface")
# Cut short, a cascade still fires on a face that is a fifth too large or small, or badly centred.
SHORT_FRONTAL_CASCADE = FRONTAL_CASCADE._replace(stages=13)
SHORT_PROFILE_CASCADE = PROFILE_CASCADE._replace(stages=15)

PROFILE_WIDTH = 1.2  # the profile cascade draws a box this much wider around the same head
OVERHANG = 0.3  # of a window, which may lie past the picture's edge
# OpenCV tries every position only where it shrinks a picture over twice; else every other.
DENSE_WINDOW = 42
# A classifier keeps a buffer of the greatest width by the greatest height that it has ever seen,
# so it is shown at most about this many pixels each way.
TILE = 700
LIFT_SHADOWS = np.round(255 * np.linspace(0, 1, 256) ** 0.5).astype(np.uint8)
NO_VOTES = np.empty((0, 4))


class Variant(NamedTuple):
    """One way of showing a picture to one cascade. In a profile, ``tilt`` is a nod.

    ``lifted`` brightens the shadows, where a bright wall would drown the features of a dark face.
    """

    profile: bool = False
    mirrored: bool = False
    tilt: float = 0.0
    lifted: bool = False

    @property
    def width(self) -> float:
        """The width of its cascade's window, in widths of the face."""
        return PROFILE_WIDTH if self.profile else 1

    def votes(self, view: View, windows: np.ndarray) -> np.ndarray:
        """The votes of the ``(N, 3)`` windows that passed in ``view``."""
        x, y, size = view.placed(windows).T
        tilt = np.full_like(size, 0 if self.profile else self.tilt)
        return np.column_stack([x, y, size / self.width, tilt])


FRONTAL = (Variant(),)
PROFILES = (Variant(profile=True), Variant(profile=True, mirrored=True))
TILTED = (Variant(tilt=-25), Variant(tilt=25))
LIFTED = (Variant(mirrored=True, lifted=True),)
NODDING = tuple(variant._replace(tilt=tilt) for variant in PROFILES for tilt in (-15, 15))


def sweep(picture: Pyramid, sizes: Iterable[float], variant: Variant) -> np.ndarray:
    """Hints of faces of about these ``sizes``, from a short cascade at every other position."""
    cascade = SHORT_PROFILE_CASCADE if variant.profile else SHORT_FRONTAL_CASCADE
    votes = [NO_VOTES]
    for size in sizes:
        zoom = WINDOW / (variant.width * size)
        for centre, extent in _tiles(picture, variant.width * size, zoom, variant.tilt):
            view = picture.view(centre, extent, zoom, variant.tilt, variant.mirrored)
            windows = cascade.windows(_toned(view, lifted=True), WINDOW, WINDOW)
            votes.append(variant.votes(view, windows))
    return np.concatenate(votes)


def scan(
    picture: Pyramid,
    centre: Point,
    extent: Point,
    sizes: tuple[float, float],
    variants: Iterable[Variant],
) -> np.ndarray:
    """The votes of whole cascades at every position in a part, in windows between ``sizes``."""
    least, most = sizes
    zoom = DENSE_WINDOW / least
    votes = [NO_VOTES]
    for variant in variants:
        cascade = PROFILE_CASCADE if variant.profile else FRONTAL_CASCADE
        view = picture.view(centre, extent, zoom, variant.tilt, variant.mirrored)
        pixels = _toned(view, variant.lifted)
        windows = cascade.windows(pixels, DENSE_WINDOW, round(DENSE_WINDOW * most / least))
        votes.append(variant.votes(view, windows))
    return np.concatenate(votes)


def _toned(view: View, lifted: bool) -> np.ndarray:
    """Its pixels, stretched if they are dim, since OpenCV skips a window of low contrast."""
    darkest, brightest, _, _ = cv2.minMaxLoc(view.pixels)
    gain = 255 // max(1, brightest - darkest)  # whole, so that nothing is rounded
    stretched = cv2.convertScaleAbs(view.pixels, alpha=gain, beta=-gain * darkest)
    return cv2.LUT(stretched, LIFT_SHADOWS) if lifted else stretched


def _tiles(
    picture: Pyramid, window: float, zoom: float, tilt: float = 0
) -> list[tuple[Point, Point]]:
    """The centre and extent of parts that between them hold every ``window`` of the picture."""

    def spans(length: float) -> list[tuple[float, float]]:
        travel = length - (1 - 2 * OVERHANG) * window  # of a window's centre
        count = max(1, math.ceil(travel * zoom / TILE))
        first = (length - travel) / 2
        return [(first + (n + 0.5) * travel / count, travel / count + window) for n in range(count)]

    # A tilted view of a long strip must be taller, to hold its ends.
    slope = abs(math.sin(math.radians(tilt)))
    return [
        ((x, y), (max(width, slope * height + window), max(height, slope * width + window)))
        for (x, width), (y, height) in itertools.product(
            spans(picture.width), spans(picture.height)
        )
    ]
