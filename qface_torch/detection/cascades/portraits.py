"""The dense scan of a whole picture for its largest faces.

It uses one fixed grid of windows, so the same portrait always gets the same box. Galleries hold
crops made with these boxes: a change here moves every score a little.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from .scans import DENSE_WINDOW, NO_VOTES, OVERHANG, Variant, scan
from .views import Pyramid

# In shorter sides of the picture.
LARGEST = 1.2  # face
OCTAVES = (LARGEST / 2, LARGEST / 4)  # the least window of each
LONGEST_PART = 4  # a longer strip is cut up, which bounds the memory and the votes to be pooled


class Part(NamedTuple):
    """A part of a picture, the place of its corner, and the least window of each octave."""

    grey: np.ndarray
    left: int
    top: int
    octaves: list[float]

    def scan(self, variants: Iterable[Variant]) -> np.ndarray:
        """The votes of ``variants``, in the pixels of the whole picture."""
        margin = round(OVERHANG * DENSE_WINDOW)
        votes = [NO_VOTES]
        for least in self.octaves:
            zoom = DENSE_WINDOW / least
            small = cv2.resize(self.grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            height, width = small.shape
            centre = ((width + 1) / 2, (height + 1) / 2)
            extent = (width + 2 * margin, height + 2 * margin)
            found = scan(Pyramid(small), centre, extent, (DENSE_WINDOW, 2 * DENSE_WINDOW), variants)
            found = found[np.lexsort(found.T)]  # which settles ties when they are pooled
            votes.append(found / (zoom, zoom, zoom, 1) + (self.left, self.top, 0, 0))
        return np.concatenate(votes)


def portrait_parts(picture: Pyramid, smallest: float) -> Iterator[Part]:
    """The picture or, of a long strip, parts that overlap by the largest face."""
    octaves = [share * picture.shorter for share in OCTAVES]
    octaves = [least for least in octaves if 2 * least > smallest]
    length = LONGEST_PART * picture.shorter
    overlap = math.ceil(LARGEST * picture.shorter)
    for top in range(0, max(1, picture.height - overlap), length - overlap):
        for left in range(0, max(1, picture.width - overlap), length - overlap):
            grey = picture.halves[0][top : top + length, left : left + length]
            yield Part(grey, left, top, octaves)
