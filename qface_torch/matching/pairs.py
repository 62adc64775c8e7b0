"""Scoring one face against another, on a scale that holds for a pair."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import require
from ..basics.runtime import inference, require_finite
from ..models import Recogniser
from .calibration import Calibration, impostor_rows
from .holdout import fitted_copy
from .index import Index
from .tails import LEAST_SCALE, PEOPLE_TO_CALIBRATE, prior_tail
from .thresholds import OperatingPoint

PEOPLE_TO_MEASURE_PAIRS = 15  # who make the hundred pairs that show where one in a hundred lies


@dataclass(frozen=True, eq=False)
class PairScorer:
    """A ``model``, and the ``calibration`` under which one pair of strangers in 10^s scores s.

    With no calibration, scores stay on the model's own scale.
    """

    model: Recogniser
    calibration: Calibration | None

    @classmethod
    def by_prior(cls, model: Recogniser) -> "PairScorer":
        """Calibrated if the model's strangers have been measured as it is set up."""
        require(
            model.group_threshold is not None,
            f"{type(model).__name__} compares a face only with people that it has learned; "
            "use sface, qface or an embedding",
        )
        with inference():
            blank = torch.zeros(1, 3, *model.size, device=model.templates.device)
            fitted = _fitted_to(model, model.encode(blank)[0])
            prior = fitted.trusted_prior() and fitted.pair_prior()
        return cls(model, prior and Calibration(*prior_tail(prior)))

    def measured_on(self, index: Index) -> "PairScorer":
        """Calibrated by the pairs of different people in a gallery of the same model."""
        model, scale = index.model, index.calibration
        if not model.scores_by_cosine or len(index.people) < PEOPLE_TO_MEASURE_PAIRS:
            # The best of many people scores above any one of them, so this errs toward "no".
            return PairScorer(self.model, scale if scale and scale.evidence else None)
        rows = impostor_rows(model)
        vectors, people = model.templates[rows], model.labels[rows]
        with inference():
            crowding = model.crowding(vectors)
            cosines = (vectors @ vectors.T - crowding.outer(crowding))[people[:, None] < people]
        tenth, hundredth = np.quantile(cosines.cpu().numpy(), [0.9, 0.99]).tolist()
        decade = max(hundredth - tenth, LEAST_SCALE)
        return PairScorer(self.model, Calibration(tenth - decade, decade / math.log(10)))

    def threshold(self, asked: OperatingPoint, default: float | None = None) -> float:
        """The score to exceed. ``default`` is a calibrated one."""
        require(
            self.calibration or asked.threshold is not None,
            "how strangers score under this model is not known: give a threshold on its own "
            f"scale, or a gallery of {PEOPLE_TO_CALIBRATE} or more people that was made with it",
        )
        return asked.otherwise(OperatingPoint(threshold=default)).score()

    def calibrate(self, raw: Tensor) -> Tensor:
        return self.calibration(raw) if self.calibration else raw

    def against(self, reference: Tensor, probes: Tensor) -> Tensor:
        """The scores ``(N,)`` of ``probes`` against a person who has the one ``reference``."""
        with inference():
            raw = _fitted_to(self.model, reference).score(probes)
        require_finite(raw)
        return self.calibrate(raw.cpu())[:, 0]

    def between(self, first: Tensor, second: Tensor) -> float:
        """The score of two templates, whichever comes first."""
        return float(self.against(first, second[None]) + self.against(second, first[None])) / 2

    def lost_to_crowding(self, pair: Tensor) -> float:
        """How much higher two templates would score, if they were not like many other faces."""
        with inference():
            lost = self.model.crowding(pair).prod()
        return float(self.calibrate(lost) - self.calibrate(0 * lost))


def _fitted_to(model: Recogniser, template: Tensor) -> Recogniser:
    only = torch.zeros(1, dtype=torch.int64)
    return fitted_copy(model, template[None], only, only)
