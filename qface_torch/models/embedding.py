"""``model=embedding``: a user's own deep face model, with our gallery, calibration and reports."""

from dataclasses import field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn import Pixels
from ..nn.fuzzy import max_by_person
from ..nn.stage import Count
from .base import Recogniser


class Embedding(Recogniser):
    """The cosine of ``features``, which is any module from images to vectors. Nothing is fitted."""

    height: Count = 224
    width: Count = 224
    features: nn.Module = field(default_factory=lambda: Pixels(cell=8))

    max_photos = 200_000

    def describe(self, images: Tensor) -> Tensor:
        return F.normalize(self.features(images).flatten(1))

    def learn(self) -> None:
        pass

    def score(self, templates: Tensor) -> Tensor:
        return max_by_person(templates @ self.templates.T, self.labels, self.people)

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        cosines = (self.templates[rows] @ self.templates.T).masked_fill(
            groups[rows, None] == groups, -torch.inf
        )
        scores = cosines.new_full((len(rows), self.people), -torch.inf)
        return scores.scatter_reduce(1, self.labels.expand_as(cosines), cosines, "amax")
