"""``model=quaternion_fuzzy``: the system of Wong, Lee, Loo and Lock (2013)."""

import math
from collections.abc import Sequence
from dataclasses import field

import torch
from torch import Tensor

from ..nn import MaxProductFuzzy, QuaternionCorrelator
from ..nn.stage import Count, Part
from ..quaternion import qft2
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

    def explain(self, image: Tensor, template: Tensor, people: Sequence[int]) -> dict[str, Tensor]:
        """A stage is looked into only if its own steps give what it gave, as a user's may not."""
        correlator, fuzzy = self.correlator, self.fuzzy
        measures, references = correlator(template[None], self.shortlist)
        measured = measures[0].any(-1)
        rows = references[0, measured]
        values = {
            "references": rows,
            "labels": self.labels[rows],
            "measures": measures[0, measured],
        }
        if isinstance(fuzzy, MaxProductFuzzy):
            solution = fuzzy.solution(measures, references)
            if torch.allclose(solution.outputs, fuzzy(measures, references)):
                y = measures.new_full(self.labels.shape, -math.inf)
                y[solution.references[0]] = solution.y[0]
                values["memberships"] = fuzzy.memberships(values["measures"])
                values["measures_used"] = torch.tensor(fuzzy.used)
                values |= {"g": fuzzy.membership(values["measures"]), "y": y[rows]}
        deciding = _deciding(values, people)
        values["pairs"] = torch.tensor(deciding, dtype=torch.long)
        if deciding and isinstance(correlator, QuaternionCorrelator):
            found = correlator.correlations(template[None], self.shortlist)
            if found.measures.shape == measures.shape and torch.allclose(found.measures, measures):
                places = measured.nonzero()[deciding, 0].tolist()
                pairs = [correlator.pair(template, found, place) for place in places]
                values |= {name: torch.stack([pair[name] for pair in pairs]) for name in pairs[0]}
                values["spectrum"] = qft2(values["zoomed"])
                values["filter_spectrum"] = qft2(values["filter"])
                values["scales"] = found.scales[0, measured]
                values["sidelobe"] = torch.tensor([correlator.window, correlator.centre])
        return values | {"enrolled": self.templates[rows[deciding]]}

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


def _deciding(values: dict[str, Tensor], people: Sequence[int]) -> list[int]:
    """The place of the reference that gave each person's output, if any of theirs was measured.

    References at one view can share an output, and then it is the one that matches best.
    """
    columns = [values[name].tolist() for name in ("y", "g") if name in values]
    merits = list(zip(*columns, values["measures"][:, -1].tolist(), strict=True))
    each = ((values["labels"] == person).nonzero()[:, 0].tolist() for person in people)
    return [max(places, key=merits.__getitem__) for places in each if places]
