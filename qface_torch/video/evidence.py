"""Pooling a face's shots into one answer, without giving a stranger more chances than a photo.

Two things would raise a stranger's score. Averaging templates cancels noise, which lifts every
cosine, so *scores* are averaged, over shots chosen by quality and never by score. And every new try
is another chance, so the tries share out the rate of false names, in shares that sum to 1 however
long the face stays. Most of it goes to the few *main* tries: the first, and those at which the face
is clearer, looks different, or has stayed twice as long.
"""

import math
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from ..recognition import Snapshot
from .shots import Shot

RECENT = 8  # shots that are kept
POOLED = 3  # the best of those, whose scores are averaged
FEWEST = 2  # shots for the first try
CLEARER = 1.2  # how much better than any yet tried a shot must be to earn a main try
OLDER = 2.0  # otherwise, the factor by which a face's time in view grows between those
SOONEST = 0.4  # the seconds in view from which that is counted
MAIN_SHARE = 0.9  # of the rate of false names, for the main tries


class Scored(NamedTuple):
    """A shot, with its calibrated ``scores`` for everyone and the name it would get as a photo."""

    shot: Shot
    scores: Tensor
    person: str | None


class Decision(NamedTuple):
    """The outcome of one try, and the ``shots`` that it rests on."""

    person: str | None
    best_match: str
    score: float
    shots: list[Shot]


class Tries(NamedTuple):
    """How many tries of each kind a face has had.

    >>> tries, spent = Tries(), 0
    >>> for number in range(10_000):
    ...     tries, share = tries.another(main=number % 3 == 0)
    ...     spent += share
    >>> 0.99 < spent < 1
    True
    """

    main: int = 0
    minor: int = 0

    def another(self, main: bool) -> tuple["Tries", float]:
        """With one more, and that one's share of the rate: 1 / (n (n + 1)) of its kind's."""
        tries = Tries(self.main + main, self.minor + (not main))
        count = tries.main if main else tries.minor
        return tries, (MAIN_SHARE if main else 1 - MAIN_SHARE) / (count * (count + 1))


class Pool:
    """The latest shots of one face, and the best decision so far. A name, once given, stands.

    Args:
        alike: the likeness from which two shots may be pooled.
        tries: those already spent on what may be the same face.
    """

    def __init__(self, snapshot: Snapshot, alike: float, tries: Tries) -> None:
        self.snapshot = snapshot
        self.alike = alike
        self.tries = tries
        self.recent: deque[Scored] = deque(maxlen=RECENT)
        self.decision: Decision | None = None
        # As of the last main try:
        self._shots_tried: list[Shot] = []
        self._quality_tried = 0.0
        self._age_tried = 0.0

    @property
    def person(self) -> str | None:
        return self.decision.person if self.decision else None

    @property
    def shots(self) -> list[Shot]:
        return [scored.shot for scored in self.recent]

    def add(self, scored: Scored, age: float) -> None:
        """Take a shot from ``age`` seconds after the first, and try for a name."""
        self.recent.append(scored)
        if self.person is not None or len(self.recent) < FEWEST:
            return
        pooled = self._pooled()
        main = (
            self.decision is None
            or scored.shot.quality > CLEARER * self._quality_tried
            or scored.shot.likeness(self._shots_tried) < self.alike
            or age >= OLDER * max(self._age_tried, SOONEST)
        )
        if main:
            self._shots_tried = [one.shot for one in pooled]
            self._quality_tried = max(self._quality_tried, *(one.shot.quality for one in pooled))
            self._age_tried = age
        self._try(pooled, main)

    def conclude(self) -> Decision:
        """The decision on a face that has gone, even if it left too few shots for a try."""
        return self.decision or self._try(self._pooled(), main=True)

    def _pooled(self) -> list[Scored]:
        """The newest shot, so that a name is of whoever is there now, and the best like it."""
        *earlier, newest = self.recent
        earlier = [one for one in earlier if one.shot.likeness([newest.shot]) >= self.alike]
        return [newest, *sorted(earlier, key=lambda one: -one.shot.quality)[: POOLED - 1]]

    def _try(self, pooled: list[Scored], main: bool) -> Decision:
        index = self.snapshot.index
        self.tries, share = self.tries.another(main)
        scores = torch.stack([one.scores for one in pooled]).mean(0)
        if not index.raw:  # a raw score has no scale on which to share out a rate
            scores = scores + math.log10(share)
        (person,) = index.decide(scores[None], self.snapshot.threshold)
        score = float(scores.max())
        if self.decision is None or score > self.decision.score:
            best_match = index.people[int(scores.argmax())]
            self.decision = Decision(person, best_match, score, [one.shot for one in pooled])
        return self.decision
