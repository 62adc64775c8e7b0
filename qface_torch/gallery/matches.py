"""The answer for one face."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ..detection import Face


class Candidate(NamedTuple):
    person: str
    score: float


@dataclass(frozen=True)
class Match:
    """``person`` is None for a stranger; ``best_match`` is the closest person either way.

    ``box`` is (x, y, width, height) in the upright photo. ``candidates`` ranks the best people.
    """

    person: str | None
    best_match: str
    score: float
    threshold: float
    box: tuple[int, int, int, int]
    candidates: tuple[Candidate, ...]

    @property
    def status(self) -> str:
        return "unknown" if self.person is None else "match"


def match(
    scores: Tensor, people: Sequence[str], face: Face, threshold: float, top: int, claim: str | None
) -> Match:
    """The answer for one row of scores. With a ``claim``, it is about that person."""
    values, order = scores.topk(min(top, len(people)))
    ranked = tuple(
        Candidate(people[i], v) for i, v in zip(order.tolist(), values.tolist(), strict=True)
    )
    best, score = ranked[0]
    named = score > threshold and claim in (None, best)
    if claim is not None:
        score = scores[people.index(claim)].item()
    x, y, width, height = map(round, face[:4])
    return Match(best if named else None, best, score, threshold, (x, y, width, height), ranked)
