"""The answer for one face."""

from dataclasses import dataclass
from typing import NamedTuple

from ..detection.faces import Point


class Candidate(NamedTuple):
    person: str
    score: float


@dataclass(frozen=True)
class Match:
    """Who one face is, and why.

    Attributes:
        person: the name, or None for a stranger.
        best_match: the closest person, named or not.
        score: theirs, or the claimed person's where there is a claim.
        threshold: what the score had to exceed.
        box: x, y, width and height, within the upright photo.
        candidates: the best people and their scores, best first.
        closest_photo: the enrolled photo of ``best_match`` that is most like this face.
        confidence: the detector's, from 0 to 1; None for a ready-made crop.
        landmarks: the eyes, the nose and the corners of the mouth, if the detector gives them.
        indistinct: it would be named as ``best_match``, were both faces not so like many others',
            as a baby's or a blurred one is. It may well be a stranger. If it is not, more photos
            of that person help.
        frame: which picture of an animation, or of a file of several pages, it is in; from 0.
    """

    person: str | None
    best_match: str
    score: float
    threshold: float
    box: tuple[int, int, int, int]
    candidates: tuple[Candidate, ...]
    closest_photo: str = ""
    confidence: float | None = None
    landmarks: tuple[Point, ...] | None = None
    indistinct: bool = False
    frame: int = 0

    @property
    def status(self) -> str:
        """``match`` or ``unknown``."""
        return "unknown" if self.person is None else "match"
