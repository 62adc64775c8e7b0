"""From a model's raw scores to one scale for every gallery, using the enrolled photos alone.

A score of s means that about one stranger in 10^s would score that high against this gallery. So
the threshold for a rate f of false acceptance is −log₁₀ f: 2 for 1%.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import warn
from ..models.base import Recogniser
from ..models.references import sample_rows
from .holdout import scores_without
from .tails import PEOPLE_TO_CALIBRATE, Estimator, Impostors

SAMPLE = 200  # enrolled photos that play the stranger
CANDIDATES = 20 * SAMPLE  # photos that they are chosen from
SCORES_AT_ONCE = 25_000_000


@dataclass(frozen=True)
class Calibration:
    """The tail of strangers' best raw scores: P(best > x) = exp(−(x − location) / scale).

    Without ``evidence``, the scores keep their order but stay below 0, so nobody is named.
    """

    location: float = 0.0
    scale: float = 1 / math.log(10)  # these defaults leave scores as they are
    evidence: bool = True

    def __call__(self, raw: Tensor) -> Tensor:
        if not self.evidence:
            return raw - raw.amax(-1, keepdim=True)
        return (raw - self.location) / (self.scale * math.log(10))

    def raw_score(self, score: float) -> float:
        """The raw score that is given ``score``. Without evidence, none is."""
        return self.location + self.scale * math.log(10) * score if self.evidence else math.inf


def calibrate(model: Recogniser) -> tuple[Calibration, Tensor, Impostors]:
    """Calibrate a fitted model. Also gives the rows that played the stranger, and their scores."""
    rows = impostor_rows(model)
    impostors = as_impostors(model, rows)
    if prior := model.trusted_prior():
        tail = Estimator().fit(impostors, prior)
    else:
        tail = Estimator().fit_changed(impostors, model.prior())
    if tail is None:
        warn(f"this model names nobody until {PEOPLE_TO_CALIBRATE} people are enrolled")
        return Calibration(evidence=False), rows, impostors
    return Calibration(*tail), rows, impostors


def impostor_rows(model: Recogniser) -> Tensor:
    """Up to ``SAMPLE`` rows, of as many people as possible: everyone's first, then second, …"""
    rows = sample_rows(model.templates, CANDIDATES)
    people, order = model.labels[rows].sort(stable=True)
    turns = torch.empty_like(order)
    turns[order] = torch.arange(len(rows), device=rows.device) - torch.searchsorted(people, people)
    return rows[turns.argsort(stable=True)[:SAMPLE]]


def as_impostors(model: Recogniser, rows: Tensor) -> Impostors:
    """The best match of each of a fitted model's ``rows``, with its own person left out."""
    parts = []
    for some in rows.split(max(SAMPLE, SCORES_AT_ONCE // len(model.labels))):
        scores = scores_without(model, some, model.labels).detach().cpu().numpy()
        matches = scores.argmax(1)  # several times quicker than torch's, on 100,000 people
        best = scores[np.arange(len(scores)), matches].astype(np.float64)
        parts.append(Impostors(best, model.labels[some].cpu().numpy(), matches))
    return Impostors.joined(parts)
