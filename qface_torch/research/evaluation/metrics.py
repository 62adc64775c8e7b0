"""Rates, curves and intervals, from probes' outcomes alone."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeVar

import numpy as np

from .scores import Outcome

K = TypeVar("K")
Outcomes = Sequence[Outcome]

RATES = ("rank1", "accuracy", "dir", "fpir", "dir_at_1pct_fpir")
Z95 = 1.959964


def grouped(outcomes: Iterable[Outcome], key: Callable[[Outcome], K]) -> dict[K, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return dict(groups)


def trials(outcomes: Outcomes, rate: str) -> list[tuple[Outcome, bool]]:
    """The probes of one repeat that ``rate`` is measured on, and whether each counts toward it."""
    known = [o for o in outcomes if o.enrolled]
    strangers = [o for o in outcomes if not o.enrolled]
    if rate == "dir_at_1pct_fpir":
        if not strangers:
            return []
        bar = sorted((o.best for o in strangers), reverse=True)[len(strangers) // 100]
        return [(o, o.true_rank == 1 and o.best > bar) for o in known]
    if rate == "rank1":
        return [(o, o.true_rank == 1) for o in known]
    if rate == "fpir":
        return [(o, not o.right) for o in strangers]
    return [(o, o.right) for o in (known if rate == "dir" else outcomes)]


def repeats(outcomes: Outcomes) -> list[list[Outcome]]:
    return list(grouped(outcomes, lambda o: o.repeat).values())


def by_repeat(outcomes: Outcomes, rate: str) -> list[list[tuple[Outcome, bool]]]:
    return [trials(repeat, rate) for repeat in repeats(outcomes)]


def repeat_rates(outcomes: Outcomes, rate: str) -> list[float | None]:
    """``rate`` in each repeat, or None where there are no probes to measure it."""
    return [mean(hit for _, hit in repeat) for repeat in by_repeat(outcomes, rate)]


def mean_rate(outcomes: Outcomes, rate: str) -> float | None:
    return mean(repeat_rates(outcomes, rate))


def mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def interval(outcomes: Outcomes, rate: str) -> tuple[float, float] | None:
    """Wilson's 95% interval. A photo that is a probe many times counts once toward its width."""
    if (p := mean_rate(outcomes, rate)) is None:
        return None
    n = len({o.path for repeat in by_repeat(outcomes, rate) for o, _ in repeat})
    centre = p + Z95**2 / (2 * n)
    half = Z95 * math.sqrt(p * (1 - p) / n + (Z95 / (2 * n)) ** 2)
    low, high = ((centre + sign * half) / (1 + Z95**2 / n) for sign in (-1, 1))
    return max(0, min(low, p)), min(1, max(high, p))


def cmc(outcomes: Outcomes, ranks: int) -> np.ndarray:
    """The share of enrolled people's probes whose person is in the top 1, 2, … ``ranks``."""
    found = np.array([o.true_rank or math.inf for o in outcomes if o.enrolled])
    return (found[:, None] <= np.arange(1, ranks + 1)).mean(0)


def genuine_and_impostor(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's score for its own person, and its best for anyone else; −∞ with no face."""
    genuine = [-math.inf if o.true_score is None else o.true_score for o in outcomes if o.enrolled]
    impostor = [o.best_other_score for o in outcomes if o.best_other_score is not None]
    return np.array(genuine, float), np.array(impostor, float)


def roc(positive: np.ndarray, negative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of ``negative`` and ``positive`` scores at or above each falling threshold."""
    scores = np.concatenate([positive, negative, [math.inf]])
    thresholds = np.unique(scores[scores > -math.inf])[::-1]
    false, true = (
        1 - np.searchsorted(np.sort(s), thresholds) / len(s) for s in (negative, positive)
    )
    return false, true


def dir_curve(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """FPIR and DIR at each falling threshold."""
    named = [o.best if o.true_rank == 1 else -math.inf for o in outcomes if o.enrolled]
    return roc(np.array(named), np.array([o.best for o in outcomes if not o.enrolled]))


def det_curve(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """The shares of best other people accepted, and of true people rejected, at each threshold."""
    false, true = roc(*genuine_and_impostor(outcomes))
    return false, 1 - true


def equal_error_rate(outcomes: Outcomes) -> float | None:
    """Where the two rates of :func:`det_curve` meet, or None without both kinds of score."""
    if not all(len(scores) for scores in genuine_and_impostor(outcomes)):
        return None
    accepted, rejected = det_curve(outcomes)
    return float(np.interp(0, accepted - rejected, accepted))


def repeat_equal_error_rates(outcomes: Outcomes) -> list[float | None]:
    return [equal_error_rate(repeat) for repeat in repeats(outcomes)]


def rates_at(outcomes: Outcomes, thresholds: np.ndarray) -> dict[str, np.ndarray]:
    """What the rates would have been at each of ``thresholds``, as means over the repeats.

    The keys are ``accuracy``, ``dir``, ``fpir``, and the two ways to miss a known face:
    ``misnamed`` and ``turned_away``. A rate with no probes to measure it is left out.
    """
    rates = defaultdict(list)
    for repeat in repeats(outcomes):
        named = np.array([o.best for o in repeat]) > thresholds[:, None]  # (thresholds, probes)
        known = np.array([o.enrolled for o in repeat])
        first = np.array([o.true_rank == 1 for o in repeat])
        for rate, hits in {
            "dir": (named & first)[:, known],
            "misnamed": (named & ~first)[:, known],
            "turned_away": ~named[:, known],
            "fpir": named[:, ~known],
            "accuracy": np.where(known, named & first, ~named),
        }.items():
            if hits.size:
                rates[rate].append(hits.mean(1))
    return {rate: np.mean(values, 0) for rate, values in rates.items()}
