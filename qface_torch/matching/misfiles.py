"""Finding photos under the wrong name, people under two names, and look-alikes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models import Recogniser
from .calibration import Calibration, as_impostors
from .tails import Estimator, Impostors
from .trials import Trial, likeliest_misfiled, try_rows

# Scores are calibrated ones.
CLEAR = 2.0  # from which a photo plainly resembles a person
BEYOND_CHANCE = 0.15  # above the closest pair that so many people would have by chance
SUSPICIOUS = 2.5  # the least against someone else that enrolment looks into, unasked
AGREEMENT = 0.5  # against another name, with which a witness says that the two are one person
STRAY = 0.5  # below which a photo is as unlike its person as a stranger may be,
STRAY_SPREADS = 3.0  # if it also lies this many deviations below the gallery's other photos
SPREAD_PER_DEVIATION = 1.4826  # a Gaussian's σ over its median absolute deviation
WITNESSES = 5  # photos under each of two names that say whether they are one person's
SUSPECTS = 256  # new photos that enrolment tries, beside those that calibration scored


class Confusion(NamedTuple):
    """A fault in a gallery's names. People are given by their labels."""

    kind: Literal["misfiled", "duplicate", "look_alike"]
    person: int
    other: int | None  # None for a misfiled photo that is like nobody
    row: int | None = None  # of a misfiled photo


def among_new(
    model: Recogniser, calibration: Calibration, sampled: Tensor, impostors: Impostors, first: int
) -> list[Confusion]:
    """The plain faults in the rows from ``first`` on, at little more than calibration's cost.

    ``impostors`` holds what calibration found for the ``sampled`` rows.
    """
    rows, rivals = sampled[sampled >= first], impostors.where((sampled >= first).cpu().numpy())
    new = torch.arange(first, len(model.labels), device=sampled.device)
    if len(suspects := likeliest_misfiled(model, new[~torch.isin(new, sampled)], SUSPECTS)):
        rows = torch.cat([rows, suspects])
        rivals = Impostors.joined([rivals, as_impostors(model, suspects)])
    by_chance = math.log10(max(len(np.unique(rivals.people)), 1))  # the highest of so many
    limit = max(SUSPICIOUS, by_chance + Estimator.outlier)
    close = rivals.scores > calibration.raw_score(limit)
    trials = try_rows(model, rows[torch.from_numpy(close)], rivals.where(close))
    return [c for c in confusions(model, trials, calibration, limit) if c.kind != "look_alike"]


def among_all(model: Recogniser, trials: Sequence[Trial]) -> list[Confusion]:
    """Every fault that the ``trials`` of a whole gallery show."""
    tail = Estimator().fit(_true_impostors(trials), model.trusted_prior())
    limit = max(CLEAR, math.log10(model.people)) + BEYOND_CHANCE
    return list(confusions(model, trials, Calibration(*tail), limit)) if tail else []


def confusions(
    model: Recogniser, trials: Sequence[Trial], calibration: Calibration, limit: float
) -> Iterator[Confusion]:
    """Explain each trial whose rival scores above ``limit``, and each that is unlike its person."""
    close = [trial for trial in trials if trial.rival_score > calibration.raw_score(limit)]
    agreement = _agreement(model, calibration, close)
    pairs = {trial.pair for trial in close}
    duplicates = {(a, b) for a, b in pairs if min(agreement[a, b], agreement[b, a]) > 0.5}
    yield from (Confusion("duplicate", *pair) for pair in sorted(duplicates))

    def resembles_rival(trial: Trial) -> bool:
        return trial.outscored and trial.rival_score > calibration.raw_score(CLEAR)

    doubtful = [trial for trial in close if trial.pair not in duplicates]
    misfiled = set(_culprits(doubtful, agreement))
    reported = {trial.person for trial in trials if resembles_rival(trial)}
    misfiled.update(_strays(model, trials, calibration, reported))
    unexplained = pairs - duplicates
    for trial in sorted(misfiled):
        other = trial.rival if resembles_rival(trial) else None
        if other is None or trial.pair not in duplicates:
            yield Confusion("misfiled", trial.person, other, trial.row)
            unexplained.discard(trial.pair)
    yield from (Confusion("look_alike", *pair) for pair in sorted(unexplained))


def _agreement(
    model: Recogniser, calibration: Calibration, close: Sequence[Trial]
) -> Counter[tuple[int, int]]:
    """For a person in ``close`` and any other: the share of the first's photos that match them."""
    shares: Counter[tuple[int, int]] = Counter()
    people = sorted({person for trial in close for person in trial.pair})
    if not people:
        return shares
    rows = torch.cat([(model.labels == person).nonzero()[:WITNESSES, 0] for person in people])
    witnesses = as_impostors(model, rows)
    counts = np.bincount(witnesses.people)
    for score, person, other in zip(*witnesses, strict=True):
        if score > calibration.raw_score(AGREEMENT):
            shares[person, other] += 1 / counts[person]
    return shares


def _culprits(doubtful: Sequence[Trial], agreement: Counter[tuple[int, int]]) -> Iterator[Trial]:
    """The photos that match another person better than their own.

    A photo of Ada's that is filed under Bo also draws her other photos to Bo. Those are spared:
    more of her photos then match Bo than the other way round.
    """
    drawn = {(trial.person, trial.best) for trial in doubtful if trial.best != trial.person}
    for trial in doubtful:
        ours, theirs = (trial.person, trial.best), (trial.best, trial.person)
        if trial.outscored and not (theirs in drawn and agreement[ours] > agreement[theirs]):
            yield trial


def _strays(
    model: Recogniser, trials: Sequence[Trial], calibration: Calibration, reported: set[int]
) -> Iterator[Trial]:
    """The photos that match none of their person's others, in a gallery where most photos do.

    Of two photos that disagree one is enough, so none is given for a person already ``reported``.
    """
    usual = np.array([trial.own_score for trial in trials if trial.tested and trial.typical])
    if not len(usual):
        return
    spread = SPREAD_PER_DEVIATION * np.median(abs(usual - np.median(usual)))
    limit = min(calibration.raw_score(STRAY), np.median(usual) - STRAY_SPREADS * spread)
    photos = model.labels.bincount().tolist()
    for trial in reversed(trials):
        if trial.tested and trial.own_score < limit:
            if photos[trial.person] > 2 or trial.person not in reported:
                yield trial
            reported = reported | {trial.person}


def _true_impostors(trials: Sequence[Trial]) -> Impostors:
    """The typical trials, less the pairs of people that a misfiled photo may have joined.

    A few faults would otherwise raise the bar that they are to be found by.
    """
    own = [trial.own_score for trial in trials if trial.tested]
    rivals = [trial.rival_score for trial in trials if math.isfinite(trial.rival_score)]
    midway = (np.median(own) + np.median(rivals)) / 2 if own and rivals else math.inf
    joined = {trial.pair for trial in trials if trial.outscored and trial.rival_score > midway}
    kept = [trial for trial in trials if trial.typical and trial.pair not in joined]
    columns = [t.rival_score for t in kept], [t.person for t in kept], [t.rival for t in kept]
    return Impostors(*map(np.array, columns))
