"""Scoring enrolled photos as if they, or their people, had never been enrolled."""

import torch
from torch import Tensor

from ..models.base import CROSS_VALIDATING, Recogniser
from ..nn.stage import clone

FOLDS = 5


def fitted_copy(model: Recogniser, templates: Tensor, labels: Tensor, views: Tensor) -> Recogniser:
    """A copy of ``model``, fitted to these templates."""
    shared = [getattr(model, name) for name in model.fixed_stages]
    return clone(model, shared).fit(templates, labels, views)


def scores_without(model: Recogniser, rows: Tensor, groups: Tensor) -> Tensor:
    """Raw scores ``(rows, people)`` of a fitted model's own ``rows``, each without its group.

    With ``groups=model.labels`` each row is a stranger. Whoever is left out scores −∞.
    """
    scores = model.score_without(rows, groups)
    if scores is not None:
        return scores
    token = CROSS_VALIDATING.set(True)
    try:
        return _by_refitting(model, rows, groups % FOLDS)
    finally:
        CROSS_VALIDATING.reset(token)


def _by_refitting(model: Recogniser, rows: Tensor, folds: Tensor) -> Tensor:
    shape = (len(rows), model.people)
    scores = torch.full(shape, -torch.inf, dtype=torch.float32, device=rows.device)
    for fold in folds[rows].unique():
        kept = folds != fold
        tested = folds[rows] == fold
        if kept.any():
            people, labels = model.labels[kept].unique(return_inverse=True)
            fitted = fitted_copy(model, model.templates[kept], labels, model.views[kept])
            probes = model.templates[rows[tested]].split(model.batch_size)
            scores[tested.nonzero(), people] = torch.cat([fitted.score(p) for p in probes]).float()
    return scores
