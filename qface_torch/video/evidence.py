"""Pooling a face's shots into one answer, without giving a stranger more chances than a photo.

Two things would raise a stranger's score. Averaging templates cancels noise, which lifts every
cosine, so *scores* are averaged, over shots chosen by quality and never by score. And every new try
is another chance, so the tries share the rate of false names: try n gets 1 / (n (n + 1)) of it, and
those shares sum to 1 however long the face stays.
"""

import math
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from ..gallery import Snapshot
from .shots import Shot

RECENT = 8  # shots that are kept
POOLED = 3  # the best of those, whose scores are averaged
FEWEST = 2  # shots for the first try
CLEARER = 1.2  # how much better than any yet tried a shot must be to earn a try of its own
OLDER = 2.0  # otherwise, the factor by which a face's time in view grows between tries
SOONEST = 0.4  # the seconds in view from which that is counted


class Scored(NamedTuple):
    """A shot, with its calibrated ``scores`` for everyone and the name it would get as a photo."""

    shot: Shot
    scores: Tensor
    person: str | None


class Verdict(NamedTuple):
    """The outcome of one try, and the ``shots`` that it rests on."""

    person: str | None
    best_match: str
    score: float
    shots: list[Shot]


def handicap(attempt: int) -> float:
    """What is taken from the score at an ``attempt``, counted from 1.

    >>> round(sum(10 ** -handicap(attempt) for attempt in range(1, 10_000)), 3)
    1.0
    """
    return math.log10(attempt * (attempt + 1))


class Evidence:
    """The latest shots of one face, and the best verdict on them so far.

    Args:
        alike: the likeness from which two shots may be pooled.
        tries: how many were already spent on what may be the same face.
    """

    def __init__(self, snapshot: Snapshot, alike: float, tries: int = 0) -> None:
        self.snapshot = snapshot
        self.alike = alike
        self.tries = tries
        self.recent: deque[Scored] = deque(maxlen=RECENT)
        self.verdict: Verdict | None = None
        self._untried = 0
        self._last_tried: list[Shot] = []
        self._quality_tried = 0.0
        self._age_tried = 0.0

    @property
    def person(self) -> str | None:
        return self.verdict.person if self.verdict else None

    @property
    def shots(self) -> list[Shot]:
        return [scored.shot for scored in self.recent]

    def add(self, scored: Scored, age: float) -> None:
        """Take a shot from ``age`` seconds after the first, and try for a name if that is due.

        Whether it is due never depends on a score, or the shots in between would be tries too.
        """
        self.recent.append(scored)
        self._untried += 1
        clearer = scored.shot.quality > CLEARER * self._quality_tried
        older = age >= OLDER * max(self._age_tried, SOONEST)
        different = not self._last_tried or scored.shot.likeness(self._last_tried) < self.alike
        if len(self.recent) >= FEWEST and (clearer or older or different):
            self._age_tried = age
            self.conclude()

    def conclude(self) -> None:
        """Try for a name with the shots that no try has seen. A name, once given, stands."""
        if self.person is not None or not self._untried:
            return
        # The newest shot is always pooled, so that a face is named only while it is that person.
        *earlier, newest = self.recent
        earlier = [one for one in earlier if one.shot.likeness([newest.shot]) >= self.alike]
        pooled = [newest, *sorted(earlier, key=lambda one: -one.shot.quality)[: POOLED - 1]]
        index = self.snapshot.index
        self.tries += 1
        self._untried = 0
        self._last_tried = [one.shot for one in pooled]
        self._quality_tried = max(self._quality_tried, *(one.shot.quality for one in pooled))
        scores = torch.stack([one.scores for one in pooled]).mean(0)
        if not index.raw:  # a raw score has no scale on which to share out a rate
            scores = scores - handicap(self.tries)
        (person,) = index.decide(scores[None], self.snapshot.threshold)
        score = float(scores.max())
        if self.verdict is None or score > self.verdict.score:
            self.verdict = Verdict(person, index.people[int(scores.argmax())], score, self._last_tried)
