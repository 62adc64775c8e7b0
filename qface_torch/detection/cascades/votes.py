"""From the windows that a cascade passed to one box for each face."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from ..faces import Face

# Two windows are on the same face if they are this near, in widths, and this alike in size.
SAME_PLACE = 0.3
SAME_SIZE = 1.5
# A box whose centre is within a face, or this much of its own width outside, is part of that face.
FRINGE = 0.3
EVEN_ODDS = 6  # the votes at which confidence is a half


class Cluster(NamedTuple):
    """The mean of ``votes`` windows that agree: its centre, width and clockwise tilt."""

    x: float
    y: float
    size: float
    tilt: float = 0.0
    votes: int = 0

    @classmethod
    def mean(cls, votes: np.ndarray) -> Self:
        """The candidate that ``(N, 4)`` votes make."""
        x, y, size, tilt = votes.mean(0).tolist()
        return cls(x, y, size, tilt, len(votes))

    def face(self) -> Face:
        """Its box, with its votes as a confidence."""
        corner = (self.x - self.size / 2, self.y - self.size / 2)
        confidence = self.votes / (self.votes + EVEN_ODDS)
        return Face(*corner, self.size, self.size, self.tilt, confidence)

    def covers(self, windows: np.ndarray) -> np.ndarray:
        """Which ``(N, 3 or more)`` centres and sizes overlap this too much to be another face."""
        x, y, size = windows[:, :3].T
        reach = np.maximum(size, self.size) / 2 + FRINGE * np.minimum(size, self.size)
        return np.hypot(x - self.x, y - self.y) < reach


def agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether windows ``(..., 4)`` are on the same face. The leading axes broadcast."""
    apart = np.hypot(first[..., 0] - second[..., 0], first[..., 1] - second[..., 1])
    larger = np.maximum(first[..., 2], second[..., 2])
    smaller = np.minimum(first[..., 2], second[..., 2])
    return (apart < SAME_PLACE * larger) & (larger < SAME_SIZE * smaller)


def pool(votes: np.ndarray) -> Cluster | None:
    """The largest group of ``votes`` that agree with one of them. They come from one small part."""
    if not len(votes):
        return None
    agreeing = agree(votes[:, None], votes)
    return Cluster.mean(votes[agreeing[agreeing.sum(1).argmax()]])


def pool_all(votes: np.ndarray, least: int) -> list[Cluster]:
    """Every group of at least that many votes. Each takes with it the votes that it covers."""
    candidates = []
    while (candidate := pool(votes)) and candidate.votes >= least:
        candidates.append(candidate)
        votes = votes[~candidate.covers(votes)]
    return candidates


def distinct(candidates: Iterable[Cluster]) -> list[Cluster]:
    """Those that no candidate with more votes covers, most votes first."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.votes)
    windows = np.array(ranked)
    covered = np.zeros(len(ranked), bool)
    kept = []
    for index, candidate in enumerate(ranked):
        if not covered[index]:
            kept.append(candidate)
            covered |= candidate.covers(windows)
    return kept
