"""The estimator of how high strangers score, from enrolled photos that played the stranger.

``python -m benchmarks.calibration`` fits its constants.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..models.priors import Prior

PEOPLE_TO_CALIBRATE = 4  # of fewer, leaving one out changes the gallery too much to measure it
DEFAULT_LEVEL = math.log(100)  # scales above the location, for one stranger in a hundred
LEAST_SCALE = 1e-6  # keeps scores finite when every impostor's is the same
MOST_PAIRS = 12  # that are ever set aside


class Tail(NamedTuple):
    """P(a stranger's best raw score > x) = exp(−(x − location) / scale)."""

    location: float
    scale: float

    @property
    def default_point(self) -> float:
        """The raw score that one stranger in a hundred reaches."""
        return self.location + DEFAULT_LEVEL * self.scale


class Impostors(NamedTuple):
    """Enrolled photos, each scored as if its person were not enrolled. One entry a photo."""

    scores: np.ndarray  # its best raw score
    people: np.ndarray  # whose photo it is
    matches: np.ndarray  # who gave that score

    @classmethod
    def joined(cls, parts: Iterable["Impostors"]) -> "Impostors":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> "Impostors":
        return Impostors(*(column[kept] for column in self))


@dataclass(frozen=True)
class Estimator:
    """Fit an exponential tail to impostors' highest scores, counting each person once.

    Args:
        tail_people: the tail is fitted to the top scores that are worth this many people,
        tail_shares: but to no smaller and no larger a share of all the scores than these.
        prior_people: a model's prior counts as this many people.
        caution: with no prior, the tail of n people is widened by ``caution`` / n.
        outlier: two people are taken for one if a gallery in 10^``outlier`` has so close a pair.

    Example:
        >>> people = np.arange(5000)
        >>> scores = np.random.default_rng(0).exponential(size=5000)
        >>> round(Estimator().fit(Impostors(scores, people, people + 1)).scale, 1)
        1.0
    """

    tail_people: float = 20
    tail_shares: tuple[float, float] = (0.25, 0.8)
    prior_people: float = 20
    caution: float = 4
    outlier: float = 1.5

    def fit(self, impostors: Impostors, prior: Prior | None = None) -> Tail | None:
        """The tail, or None if there are too few people and no ``prior``.

        A misfiled photo, or one person under two names, makes a pair of people score like one.
        So the closest pairs are set aside in turn, and the last that is an outlier to everyone
        left stays out, with all before it. (This is Rosner's generalised test for outliers.)
        """
        impostors = impostors.where(np.isfinite(impostors.scores))
        tail = self._tail(impostors, prior)
        people = len(np.unique(impostors.people))
        for _ in range(min(math.ceil(people / 4), MOST_PAIRS)):
            closest = impostors.scores.argmax()
            score = impostors.scores[closest]
            pair = [impostors.people[closest], impostors.matches[closest]]
            joined = np.isin(impostors.people, pair) & np.isin(impostors.matches, pair)
            impostors = impostors.where(~joined)
            rest = self._tail(impostors, prior)
            if rest and (score - rest.location) / rest.scale > math.log(people * 10**self.outlier):
                tail = rest
        return tail

    def fit_changed(self, impostors: Impostors, borrowed: Prior | None) -> Tail | None:
        """The tail of a model whose stages are not those that its prior was measured on.

        The caution is for a few people who happen to be unlike each other. A ``borrowed`` prior
        guards against that as well, so as a floor it takes the place of half. It may be far too
        high for these stages, and so never makes a gallery stricter than it would be without.
        """
        alone = self.fit(impostors)
        if not (alone and borrowed):
            return alone
        bolder = replace(self, caution=self.caution / 2).fit(impostors) or alone
        floor = (self.fit(impostors, borrowed) or alone).default_point
        return min(alone, _raised(bolder, floor), key=lambda tail: tail.default_point)

    def _tail(self, impostors: Impostors, prior: Prior | None) -> Tail | None:
        """The measured tail and the prior, each weighted by the people behind it."""
        _, person, photos = np.unique(impostors.people, return_inverse=True, return_counts=True)
        people = len(photos)
        if people < PEOPLE_TO_CALIBRATE:
            return prior and prior_tail(prior)
        evidence = people + (self.prior_people if prior else 0)
        share = float(np.clip(self.tail_people / evidence, *self.tail_shares))
        start, scale = _top_share(impostors.scores, 1 / (photos[person] * people), share)
        if prior is None:
            scale *= 1 + self.caution / people
            return Tail(start + scale * math.log(share), scale)
        trust = people / evidence
        location = trust * (start + scale * math.log(share)) + (1 - trust) * prior.location
        return _raised(Tail(location, trust * scale + (1 - trust) * prior.scale), prior.floor)


def prior_tail(prior: Prior) -> Tail:
    """The tail that ``prior`` gives when nothing has been measured."""
    return _raised(Tail(prior.location, prior.scale), prior.floor)


def _top_share(scores: np.ndarray, weights: np.ndarray, share: float) -> tuple[float, float]:
    """Where the top ``share`` of weighted scores starts, and its exponential scale.

    The scale comes from the mean square of the excess. That puts the 1% point nearly right for a
    Gaussian tail as well as for an exponential one, which the mean excess does not.
    """
    order = scores.argsort()
    below = weights[order].cumsum() - weights[order] / 2
    start = float(np.interp(1 - share, below, scores[order]))
    mean_square = weights @ np.maximum(scores - start, 0) ** 2 / share
    return start, max(math.sqrt(mean_square / 2), LEAST_SCALE)


def _raised(tail: Tail, floor: float) -> Tail:
    """``tail``, moved up if need be until its 1% point is at ``floor``."""
    return Tail(max(tail.location, floor - DEFAULT_LEVEL * tail.scale), tail.scale)
