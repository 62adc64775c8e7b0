"""What pixels alone say between two runs of the detector: where a face went, and what changed."""

import cv2
import numpy as np

from ..detection import Face
from ..detection.warps import Similarity

PATCH = 32  # pixels across a face while it is followed
REACH = 12  # of those pixels, that it may move from one frame to the next
BLUR = 1.0  # of a patch, so that a shift by half a pixel hardly counts as change
# A patch's change is 1 − its correlation with an earlier one. The face needs a new shot after:
DRIFT = 0.25  # this change since the last shot;
CERTAIN_CHANGE = 0.12  # this change in one frame;
SUDDEN_CHANGE = 0.03  # or this change in one frame, if that is also
TIMES_USUAL = 4.0  # this many times what the face usually changes by
MEMORY = 0.8  # of the usual change, from one frame to the next
THUMBNAIL = (64, 48)
MOTION_LEVELS = 6  # grey levels by which a thumbnail's pixel must change for anything to have moved
CUT_LEVELS = 24  # grey levels by which a pixel must change to count toward a cut
CUT_SHARE = 0.3  # the share of pixels that a cut changes


class Follower:
    """Follows one face by correlation, at a hundredth of the cost of encoding it.

    Attributes:
        face: where it is now.
        steady: whether every frame since the first has surely shown the same face.
    """

    def __init__(self, pixels: np.ndarray, face: Face) -> None:
        self.face = face
        self.steady = True
        self._last_sure = face
        self._last = _surroundings(pixels, face)[REACH:-REACH, REACH:-REACH]
        self._first = _standardised(self._last)
        self._usual = 0.0

    def follow(self, pixels: np.ndarray) -> None:
        """Move on to the next frame."""
        around = _surroundings(pixels, self.face)
        fits = cv2.matchTemplate(around, self._last, cv2.TM_CCOEFF_NORMED)
        _, fit, _, (left, top) = cv2.minMaxLoc(fits)
        patch = around[top : top + PATCH, left : left + PATCH]
        change = 1 - fit
        drift = 1 - _standardised(patch) @ self._first
        sudden = change > min(CERTAIN_CHANGE, max(SUDDEN_CHANGE, TIMES_USUAL * self._usual))
        self.steady = bool(self.steady and not sudden and drift < DRIFT)
        step = self.face.size / PATCH
        self.face = self.face.scaled(1, (step * (left - REACH), step * (top - REACH)))
        self._usual += (1 - MEMORY) * (change - self._usual)
        self._last = patch
        if self.steady:
            self._last_sure = self.face

    def overlap(self, face: Face) -> float:
        """How well ``face`` fills its place. Once it is not steady, it may have strayed."""
        return max(face.overlap(self.face), face.overlap(self._last_sure))

    def restarted(self, pixels: np.ndarray, face: Face) -> "Follower":
        """A steady follower of the same face, which knows how restless it is."""
        follower = Follower(pixels, face)
        follower._usual = self._usual
        return follower


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A small grey copy of a frame, for ``moved`` and ``is_cut``."""
    sampled = cv2.resize(pixels, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1]))
    return cv2.resize(cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY), THUMBNAIL)


def moved(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether anything moved between two thumbnails."""
    return bool(cv2.absdiff(before, after).max() > MOTION_LEVELS)


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the thumbnails of consecutive frames are of different scenes."""
    return bool(np.count_nonzero(cv2.absdiff(before, after) > CUT_LEVELS) > CUT_SHARE * after.size)


def _standardised(patch: np.ndarray) -> np.ndarray:
    """A vector whose product with another is their correlation; zero for a flat patch."""
    centred = patch.ravel() - np.float32(cv2.mean(patch)[0])
    return centred / (np.linalg.norm(centred) or 1)


def _surroundings(pixels: np.ndarray, face: Face) -> np.ndarray:
    """The grey patch of ``face``, with ``REACH`` more on every side."""
    side = PATCH + 2 * REACH
    to_frame = Similarity.around(face.centre, face.size / PATCH, 0, (side / 2, side / 2))
    view = to_frame.view(pixels, (side, side), cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), (0, 0), BLUR)
