"""Finding photos that were enrolled under the wrong name."""

import torch
from torch import Tensor

from ..models import QFace, Recogniser
from .calibration import SUSPICIOUS, Calibration
from .holdout import scores_without
from .roster import Roster

SUSPECTS = 256  # new photos that are checked in full, beside those that calibration scored


def warnings(
    model: Recogniser,
    roster: Roster,
    calibration: Calibration,
    sampled: Tensor,
    strangers: Tensor,
    checked: int,
) -> list[str]:
    """A line for each misfiled photo after the first ``checked``.

    ``strangers`` holds the raw scores of the ``sampled`` rows, with their own person left out.
    """
    new = torch.arange(checked, len(roster), device=sampled.device)
    rest = new[~torch.isin(new, sampled)]
    rest = model.suspects(rest, SUSPECTS) if isinstance(model, QFace) else rest[:SUSPECTS]
    rows = torch.cat([sampled[sampled >= checked], rest])
    strangers = strangers[sampled >= checked]
    if len(rest):
        strangers = torch.cat([strangers, scores_without(model, rest, model.labels)])
    photos, people = roster.photos, roster.people.names
    return [
        f"{photos[row].name} is filed under {photos[row].person}, "
        f"but looks more like {people[other]}"
        for row, other in misfiled(model, calibration, rows, strangers)
    ]


def misfiled(
    model: Recogniser, calibration: Calibration, rows: Tensor, strangers: Tensor
) -> list[tuple[int, int]]:
    """Those of ``rows`` that clearly match another person, better than their own, and whom."""
    rows = rows[calibration(strangers).amax(1) > SUSPICIOUS]
    if not len(rows):
        return []
    alone = torch.arange(len(model.labels), device=rows.device)
    best = scores_without(model, rows, alone).argmax(1)
    wrong = best != model.labels[rows]
    return list(zip(rows[wrong].tolist(), best[wrong].tolist(), strict=True))
