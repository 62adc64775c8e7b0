"""Carrying SFace's prior over to fine-tuned weights, by measuring how far strangers have moved."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ..models import Recogniser, SFace
from ..nn import SFaceNetwork
from ..nn.stage import clone
from .data import Episode

TAIL = 0.9  # the quantile of strangers' scores that is compared; a few people show no higher one


def record_stranger_shift(model: Recogniser, validation: Iterable[Episode]) -> None:
    """Set an SFace's ``stranger_shift`` from episodes of people that it was not trained on."""
    if not (isinstance(model, SFace) and isinstance(model.features, SFaceNetwork)):
        return
    episodes = list(validation)
    model.stranger_shift = None
    if episodes:
        tuned = _stranger_level(clone(model).to("cpu", torch.float32), episodes)
        published = _stranger_level(SFace(pool=model.pool), episodes)
        model.stranger_shift = max(0.0, tuned - published)  # so few people cannot justify leniency


@torch.no_grad()
def _stranger_level(model: SFace, episodes: list[Episode]) -> float:
    """A high quantile of each probe's best score against anyone but its own person."""
    best: list[Tensor] = []
    for images, labels, _, enrolled in episodes:
        templates = model.eval().encode(images)
        scores = model.fit(templates[enrolled], labels[enrolled]).score(templates[~enrolled])
        best.append(scores.scatter(1, labels[~enrolled, None], -torch.inf).amax(1))
    return float(torch.cat(best).quantile(TAIL))
