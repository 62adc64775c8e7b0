"""From a model's raw scores to one scale for every gallery, using the enrolled photos alone.

A score of s means that about one stranger in 10^s would score that high against this gallery. So
the threshold for a rate f of false acceptance is −log₁₀ f: 2 for 1%.
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import require, warn
from ..models.base import Recogniser
from ..models.references import sample_rows
from .holdout import scores_without
from .priors import trusted_prior
from .tails import FEWEST_PEOPLE, Estimator, Impostors

SAMPLE = 200  # enrolled photos that play the stranger
CANDIDATES = 20 * SAMPLE  # photos that they are chosen from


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


def threshold_for(fpir: float) -> float:
    """The score above which a share ``fpir`` of strangers are expected to fall."""
    require(
        isinstance(fpir, int | float) and 0 < fpir < 1,
        f"fpir must be a fraction above 0 and below 1, such as 0.01, not {fpir!r}",
    )
    return -math.log10(fpir)


def require_sound_choice(fpir: float | None, threshold: float | None) -> None:
    """Refuse both at once, or either with an impossible value."""
    require(fpir is None or threshold is None, "give fpir or threshold, not both")
    number = isinstance(threshold, Real) and math.isfinite(threshold)
    require(threshold is None or number, "the threshold must be a number")
    if fpir is not None:
        threshold_for(fpir)


def calibrate(model: Recogniser) -> tuple[Calibration, Tensor, Impostors]:
    """Calibrate a fitted model. Also gives the rows that played the stranger, and their scores."""
    rows = impostor_rows(model)
    impostors = as_impostors(model, rows)
    tail = Estimator().fit(impostors, trusted_prior(model))
    if tail is None:
        warn(f"this model names nobody until {FEWEST_PEOPLE} people are enrolled to calibrate on")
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
    scores = scores_without(model, rows, model.labels).detach().cpu().numpy()
    matches = scores.argmax(1)  # several times quicker than torch's, on 100,000 people
    best = scores[np.arange(len(scores)), matches].astype(np.float64)
    return Impostors(best, model.labels[rows].cpu().numpy(), matches)
