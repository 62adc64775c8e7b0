"""From a model's raw scores to one scale for every gallery, using the enrolled photos alone.

A score of s means that about one stranger in 10^s would score that high against this gallery. So
the threshold for a rate f of false acceptance is −log₁₀ f: 2 for 1%.
"""

import math
from dataclasses import dataclass

from torch import Tensor

from ..errors import require, warn
from ..models.base import Prior, Recogniser
from ..models.references import sample_rows
from .holdout import scores_without
from .priors import trusted_prior

SAMPLE = 200  # enrolled photos that play the stranger
FEWEST_PEOPLE = 4  # below this, leaving a person out changes the gallery too much to measure it
FEW_PHOTOS = 20  # below this, the quartiles and the tail are both unsteady
CAUTION = 1.1  # widens the tail: new photos vary more than those of one enrolment
SUSPICIOUS = 3.5  # the score, against someone else, from which a photo may be misfiled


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


def threshold_for(fpir: float) -> float:
    """The score above which a share ``fpir`` of strangers are expected to fall."""
    require(
        isinstance(fpir, int | float) and 0 < fpir < 1,
        f"fpir must be a fraction above 0 and below 1, such as 0.01, not {fpir!r}",
    )
    return -math.log10(fpir)


def calibrate(model: Recogniser) -> tuple[Calibration, Tensor, Tensor]:
    """Calibrate a fitted model. Also gives the rows that played the stranger, and their scores."""
    rows, prior, people = sample_rows(model.templates, SAMPLE), trusted_prior(model), model.people
    strangers = scores_without(model, rows, model.labels)
    if people < FEWEST_PEOPLE:
        if not prior:
            warn(
                f"this model names nobody until {FEWEST_PEOPLE} people are enrolled to calibrate on"
            )
        return Calibration(*prior) if prior else Calibration(evidence=False), rows, strangers
    location, scale = fit_tail(_best_of_true_strangers(strangers, model.labels[rows], prior))
    if prior:
        trust = people**2 / (people**2 + 25)
        location += (1 - trust) * (prior.location - location)
        scale += (1 - trust) * (prior.scale - scale)
        if len(rows) < FEW_PHOTOS:
            scale *= 1 + 1.5 / len(rows)
    else:  # a few people say little about all the others, so err toward "unknown"
        scale *= 1 + 8 / people**2 + 4 / len(rows)
    return Calibration(location, scale), rows, strangers


def _best_of_true_strangers(scores: Tensor, labels: Tensor, prior: Prior | None) -> Tensor:
    """Each row's best score, leaving out any two people whom a misfiled photo seems to join.

    Such a photo makes a few "strangers" score like their true selves: itself, and every photo
    of the person it really shows.
    """
    scores, labels = scores.double().cpu(), labels.cpu()
    best, other = scores.max(1)
    low, middle, high = best.quantile(best.new_tensor([0.25, 0.5, 0.75]))
    outliers = (best > middle + 3.5 * (high - low)) & (len(best) >= FEW_PHOTOS)
    if prior:  # in a small gallery, a misfiled photo can stretch the quartiles too
        outliers |= Calibration(*prior)(best) > SUSPICIOUS
    for first, second in zip(labels[outliers], other[outliers], strict=True):
        scores[labels == first, second] = scores[labels == second, first] = -math.inf
    left = scores.amax(1)
    return left[left.isfinite()] if left.isfinite().sum() >= FEWEST_PEOPLE else best


def fit_tail(scores: Tensor) -> tuple[float, float]:
    """The location and scale of an exponential tail, fitted to the top two fifths of ``scores``."""
    start = scores.quantile(0.6)
    excess = (scores[scores >= start] - start).mean()
    # The spread steadies the mean excess, which rests on few points. A long tail of low scores
    # says nothing of the high ones, so it is not allowed to count.
    above = (scores - scores.median()).clamp_min(0)
    spread = min(scores.std(), (2 * above.square().mean()).sqrt())
    scale = CAUTION * max(float(excess + 0.62 * spread) / 2, 1e-6)
    return float(start) + scale * math.log(0.4), scale
