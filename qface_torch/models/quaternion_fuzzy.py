"""``model=quaternion_fuzzy``: the system of Wong, Lee, Loo and Lock (2013)."""

import math
from dataclasses import field

import torch
from torch import Tensor

from ..nn import MaxProductFuzzy, QuaternionCorrelator
from ..nn.stage import Count, Part
from .base import Recogniser
from .priors import Prior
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
        self.require_fitted()
        return self.fuzzy(*self.correlator(templates, self.shortlist))

    def prior(self) -> Prior:
        """London's strangers, who are the most alike. The number of people hardly matters."""
        return Prior(0.41, 0.08)

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor | None:
        """Our own stages can leave references out, so nothing need be refitted."""
        ours = type(self.correlator) is QuaternionCorrelator and type(self.fuzzy) is MaxProductFuzzy
        # A pooled filter holds the photos left out, and solving over all references is too slow.
        if not ours or self.correlator.pool != "reference" or self.fuzzy.neighbours is None:
            return None
        scores = []
        for batch in rows.split(self.batch_size):
            barred = groups[batch, None] == groups
            outputs = self.fuzzy(*self.correlator(self.templates[batch], self.shortlist, barred))
            scores.append(outputs.masked_fill(people_left_out(barred, self.labels), -math.inf))
        return torch.cat(scores)
