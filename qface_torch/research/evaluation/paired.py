"""Whether two runs that answered the same probes differ by more than chance."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from .metrics import Outcomes, by_repeat

# Its threshold comes from the few highest strangers, whose luck then moves every person at once.
UNTESTED_RATES = ("dir_at_1pct_fpir",)
ERROR_RATES = ("fpir",)  # which count the probes that were answered wrongly
LEAST_P_SHOWN = 0.001


@dataclass(frozen=True)
class Difference:
    """How a run differs from a baseline on the same probes.

    Attributes:
        change: the run's rate less the baseline's.
        gained: the probes, of all repeats, that only the run answered rightly.
        lost: those that only the baseline did.
        p: from :func:`sign_flip_p` over people; None for a rate that it does not hold for.

    >>> print(Difference(0.02, gained=4, lost=0, p=0.125))
    +2.0 (4 gained, 0 lost, p = 0.125)
    """

    change: float
    gained: int
    lost: int
    p: float | None

    def __str__(self) -> str:
        parts = [f"{self.gained:,} gained", f"{self.lost:,} lost"]
        if self.p is not None:
            parts.append(f"p < {LEAST_P_SHOWN}" if self.p < LEAST_P_SHOWN else f"p = {self.p:.3f}")
        return f"{100 * self.change:+z.1f} ({', '.join(parts)})"


def same_probes(run: Outcomes, other: Outcomes) -> bool:
    """Whether two runs asked about the same photos, in the same order, and knew the same people."""
    return len(run) == len(other) and all(
        (a.repeat, a.path, a.enrolled, a.extras.get("degradation"))
        == (b.repeat, b.path, b.enrolled, b.extras.get("degradation"))
        for a, b in zip(run, other, strict=True)
    )


def paired_difference(run: Outcomes, baseline: Outcomes, rate: str) -> Difference | None:
    """``run`` against ``baseline`` in ``rate``; None with other probes, or none that measure it.

    One person's photos succeed and fail together, and repeats ask about the same photos again.
    So the unit of the test is a person, with their net gain over all probes and repeats.
    """
    if not same_probes(run, baseline):
        return None
    better = -1 if rate in ERROR_RATES else 1
    changes = []
    gains: list[tuple[str, int]] = []  # each probe's person, and +1, 0 or −1
    for ours, theirs in zip(by_repeat(run, rate), by_repeat(baseline, rate), strict=True):
        steps = [(o.person, hit - other) for (o, hit), (_, other) in zip(ours, theirs, strict=True)]
        if steps:
            changes.append(fmean(step for _, step in steps))
            gains += [(person, better * step) for person, step in steps]
    if not changes:
        return None
    by_person: Counter[str] = Counter()
    for person, gain in gains:
        by_person[person] += gain
    return Difference(
        change=fmean(changes),
        gained=sum(gain > 0 for _, gain in gains),
        lost=sum(gain < 0 for _, gain in gains),
        p=None if rate in UNTESTED_RATES else sign_flip_p(by_person.values()),
    )


def sign_flip_p(gains: Iterable[int]) -> float:
    """The chance of a total at least as far from 0, if each gain's sign were a coin's toss.

    It is exact for any number of gains. Where all are ±1, it is McNemar's exact test.

    >>> sign_flip_p([1, 1, 1, 1]), sign_flip_p([4, 0, 0, 0])
    (0.125, 1.0)
    """
    nonzero = [gain for gain in gains if gain]
    smaller_side = (sum(map(abs, nonzero)) - abs(sum(nonzero))) // 2
    chances = np.zeros(smaller_side + 1)  # that the gains which fall on one side sum to 0, 1, …
    chances[0] = 1
    for size in map(abs, nonzero):
        chances[size:] = chances[size:] + chances[:-size]
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))
