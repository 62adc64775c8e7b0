"""Finding photos that were enrolled under the wrong name, and people enrolled under two."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..models import QFace, Recogniser
from ..store.roster import Roster
from .calibration import Calibration, as_impostors
from .holdout import scores_without
from .tails import Estimator, Impostors

SUSPECTS = 256  # new photos that are checked in full, beside those that calibration scored
SUSPICIOUS = 2.5  # the least score against someone else that is looked into
WITNESSES = 5  # photos under each of two names that say whether they are one person's
AGREEMENT = 0.5  # the score against the other name with which such a photo says yes

Pair = tuple[int, int]


class Findings(NamedTuple):
    """What is wrong with a gallery's names. People are given by their labels."""

    misfiled: list[Pair]  # a row, and whom it looks more like
    duplicates: list[Pair]  # two people who look like one


def warnings(
    model: Recogniser,
    roster: Roster,
    calibration: Calibration,
    sampled: Tensor,
    impostors: Impostors,
    checked: int,
) -> list[str]:
    """A line for each misfiled photo, and each person under two names, after row ``checked``.

    ``impostors`` holds what calibration found for the ``sampled`` rows.
    """
    found = examine(model, calibration, *_new_rows(model, sampled, impostors, checked))
    if not any(found):
        return []
    photos = roster.photos
    names = roster.people.names
    return [
        f"{names[first]} and {names[second]} look like one person, enrolled under two names"
        for first, second in found.duplicates
    ] + [
        f"{photos[row].name} is filed under {photos[row].person}, "
        f"but looks more like {names[other]}"
        for row, other in found.misfiled
    ]


def examine(
    model: Recogniser,
    calibration: Calibration,
    rows: Tensor,
    impostors: Impostors,
    limit: float | None = None,
) -> Findings:
    """Look into those ``rows`` that match someone else too well for a stranger.

    ``impostors`` is :func:`~qface_torch.matching.calibration.as_impostors` of those rows. "Too
    well" is a score above ``limit``, which by default chance very seldom reaches.
    """
    if limit is None:
        by_chance = math.log10(max(len(np.unique(impostors.people)), 1))  # the highest of so many
        limit = max(SUSPICIOUS, by_chance + Estimator.outlier)
    suspicious = impostors.scores > calibration.raw_score(limit)
    if not suspicious.any():
        return Findings([], [])
    rows = rows[torch.from_numpy(suspicious)]
    impostors = impostors.where(suspicious)
    pairs = list(zip(impostors.people.tolist(), impostors.matches.tolist(), strict=True))
    shares = _agreement(model, calibration, pairs)
    duplicates = {(a, b) for a, b in shares if min(shares[a, b], shares[b, a]) > 0.5}

    rows = rows[torch.tensor([pair not in duplicates for pair in pairs])]
    strays = _closer_to_another(model, rows)
    blamed = {(int(model.labels[row]), other) for row, other in strays}

    def is_victim(person: int, other: int) -> bool:
        """A photo of theirs, misfiled under ``other``, draws their other photos to that name."""
        drawn = shares.get((person, other), 0) > shares.get((other, person), 0)
        return drawn and (other, person) in blamed

    return Findings(
        misfiled=[(r, other) for r, other in strays if not is_victim(int(model.labels[r]), other)],
        duplicates=sorted((a, b) for a, b in duplicates if a < b),
    )


def _agreement(model: Recogniser, calibration: Calibration, pairs: list[Pair]) -> dict[Pair, float]:
    """For each pair, both ways round: the share of the first's photos that match the second."""
    people = sorted({person for pair in pairs for person in pair})
    rows = torch.cat([(model.labels == person).nonzero()[:WITNESSES, 0] for person in people])
    witnesses = as_impostors(model, rows)
    votes = np.where(witnesses.scores > calibration.raw_score(AGREEMENT), witnesses.matches, -1)
    return {
        (person, other): float((votes[witnesses.people == person] == other).mean())
        for pair in pairs
        for person, other in (pair, pair[::-1])
    }


def _closer_to_another(model: Recogniser, rows: Tensor) -> list[Pair]:
    """Those of ``rows`` that match another person better than their own, and whom."""
    if not len(rows):
        return []
    alone = torch.arange(len(model.labels), device=rows.device)
    best = scores_without(model, rows, alone).argmax(1)
    wrong = best != model.labels[rows]
    return list(zip(rows[wrong].tolist(), best[wrong].tolist(), strict=True))


def _new_rows(
    model: Recogniser, sampled: Tensor, impostors: Impostors, checked: int
) -> tuple[Tensor, Impostors]:
    """The sampled rows after ``checked``, and up to ``SUSPECTS`` other new ones, with scores."""
    is_new = sampled >= checked
    rows = sampled[is_new]
    impostors = impostors.where(is_new.cpu().numpy())
    new = torch.arange(checked, len(model.labels), device=sampled.device)
    rest = new[~torch.isin(new, sampled)]
    rest = model.suspects(rest, SUSPECTS) if isinstance(model, QFace) else rest[:SUSPECTS]
    if not len(rest):
        return rows, impostors
    columns = zip(impostors, as_impostors(model, rest), strict=True)
    return torch.cat([rows, rest]), Impostors(*map(np.concatenate, columns))
