"""The detector that needs no weights: OpenCV's frontal and profile cascades, with pooled votes."""

import cv2
import numpy as np

from ..faces import Detector, Face
from .eyes import levelled
from .haar import WINDOW
from .search import CONVINCING, POSSIBLE, SURE, Search

SMALLEST_FACE = 28  # pixels, by default; the time goes with the inverse square of this
FACES_ACROSS = 30  # of the smallest size, along the shorter side of a large picture
LEAST_FACE = WINDOW / 2  # whatever is asked for: enlarging a picture further shows nothing new
GLIMPSE_SHARE = 0.5  # a glance gives a face about this share of its votes, or more
UPRIGHT_ODDS = 1.5  # a turned picture needs this many times the votes, since most are upright


class Cascades(Detector):
    """OpenCV's Haar cascades, which need no weights. They give a tilt, but no landmarks.

    Args:
        min_face: the width in pixels of the smallest face to report. By default the search goes
            down to 28 pixels, or 1/30 of the picture's shorter side if that is more.

    >>> from qface_torch.data.orl import orl_faces
    >>> photo = np.dstack([np.pad(orl_faces()[0, 0], 60)] * 3)
    >>> [round(face.tilt / 90) for face in Cascades()(np.rot90(photo, -1))]
    [1]
    """

    def smallest(self, height: int, width: int) -> float:
        shorter = min(height, width)
        return self.min_face or max(min(SMALLEST_FACE, shorter / 2), shorter / FACES_ACROSS)

    def forward(self, pixels: np.ndarray, smallest: float | None = None) -> list[Face]:
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        smallest = smallest or self.smallest(*grey.shape)
        quarters, search = _right_way_up(grey, max(smallest, LEAST_FACE))
        search.thoroughly()
        faces = [
            levelled(search.picture, face).face().turned_back(quarters, grey.shape)
            for face in search.faces()
            if face.size >= smallest or not self.min_face
        ]
        return sorted(faces, key=lambda face: -face.width)


def _right_way_up(grey: np.ndarray, smallest: float) -> tuple[int, Search]:
    """The quarter turns that right the picture, and a quick search of it when so turned."""
    upright = Search(grey, smallest)
    upright.quickly()
    if upright.most_votes >= CONVINCING:
        return 0, upright
    # A false box on a sideways face is about as large as the face.
    least = min((face.size / 2 for face in upright.faces() if face.votes >= SURE), default=smallest)
    turned = {quarters: Search(np.rot90(grey, quarters), smallest) for quarters in (1, 2, 3)}
    promise = {quarters: search.promise(least) for quarters, search in turned.items()}
    quarters = max(promise, key=promise.__getitem__)
    if promise[quarters] < max(GLIMPSE_SHARE * upright.most_votes, POSSIBLE):
        return 0, upright
    search = turned[quarters]
    search.quickly()
    if search.most_votes >= max(SURE, UPRIGHT_ODDS * upright.most_votes):
        return quarters, search
    return 0, upright
