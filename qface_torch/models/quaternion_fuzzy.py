"""``model=quaternion_fuzzy``: the system of Wong, Lee, Loo and Lock (2013)."""

import math
from dataclasses import field

import torch
from torch import Tensor

from ..nn import MaxProductFuzzy, QuaternionCorrelator
from ..nn.stage import Count, Part
from .base import Prior, Recogniser
from .references import people_left_out


class QuaternionFuzzy(Recogniser):
    """A quaternion correlator, then the max-product fuzzy classifier.

    Exact planes are made for each probe's ``shortlist`` of references (null: for every pair).
    Images are a little larger than the correlator's planes, so that its zooms stay sharp.
    """

    height: Count = 66
    width: Count = 55
    correlator: Part = field(default_factory=QuaternionCorrelator)
    fuzzy: Part = field(default_factory=MaxProductFuzzy)
    shortlist: Count | None = 128

    def describe(self, images: Tensor) -> Tensor:
        return images.expand(-1, 3, -1, -1) if images.shape[1] == 1 else images

    def learn(self) -> None:
        self.correlator.fit(self.templates, self.labels)
        members = [(self.views == view).nonzero()[:, 0] for view in self.views.unique()]
        measures = [self.correlator.between(self.templates, rows) for rows in members]
        self.fuzzy.fit(measures, self.labels, self.views)

    def score(self, templates: Tensor) -> Tensor:
        return self.fuzzy(*self.correlator(templates, self.shortlist))

    def prior(self) -> Prior:
        return Prior(0.38, 0.08)

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor | None:
        """If a group can drop off the shortlist and leave the layer full, nothing is refitted."""
        listed = min(self.shortlist or 0, len(groups))
        if listed - groups.bincount().max() < (getattr(self.fuzzy, "neighbours", None) or math.inf):
            return None
        scores = []
        for batch in rows.split(self.batch_size):
            measures, chosen = self.correlator(self.templates[batch], self.shortlist)
            barred = groups[batch, None] == groups
            outputs = self.fuzzy(
                measures.masked_fill(barred.gather(1, chosen)[..., None], -99), chosen
            )
            scores.append(outputs.masked_fill(people_left_out(barred, self.labels), -math.inf))
        return torch.cat(scores)
