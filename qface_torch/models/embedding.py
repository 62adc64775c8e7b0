"""``model=embedding``: a user's own deep face model, with our gallery, calibration and reports."""

from dataclasses import field
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn import Pixels
from ..nn.fuzzy import max_by_person
from ..nn.resample import project
from ..nn.stage import Count, fitted
from .base import Recogniser
from .references import people_left_out

ROWS_AT_ONCE = 16  # bounds the cosines with every photo of a large gallery


class Embedding(Recogniser):
    """The cosine of ``features``, which is any module from images to vectors.

    Args:
        aligned: give ``features`` faces aligned by five landmarks, as ArcFace's were, in place of
            the whole head.
        pool: score a person by their ``nearest`` photo, or by the ``mean`` of their vectors.
    """

    height: Count = 224
    width: Count = 224
    features: nn.Module = field(default_factory=lambda: Pixels(cell=8))
    aligned: bool = False
    pool: Literal["nearest", "mean"] = "nearest"

    means: Tensor = fitted(saved=False)  # (people, D), at unit length
    lengths: Tensor = fitted(saved=False)  # (people, 1), of the sums behind the means

    max_photos = 1_000_000
    fixed_stages = ("preprocess", "features")

    @property
    def alignment(self) -> Literal["head", "landmarks"]:
        return "landmarks" if self.aligned else "head"

    def describe(self, images: Tensor) -> Tensor:
        return F.normalize(self.features(images).flatten(1))

    def learn(self) -> None:
        if self.pool == "mean":
            sums = self.templates.new_zeros(self.people, self.templates.shape[1])
            sums.scatter_add_(0, self.labels[:, None].expand_as(self.templates), self.templates)
            self.lengths = torch.linalg.vector_norm(sums, dim=1, keepdim=True).clamp_min(1e-12)
            self.means = sums / self.lengths if sums.requires_grad else sums.div_(self.lengths)

    def score(self, templates: Tensor) -> Tensor:
        self.require_fitted()
        if self.pool == "mean":
            return project(templates, self.means)
        return max_by_person(project(templates, self.templates), self.labels, self.people)

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        if self.pool == "mean":
            return self._means_without(rows, groups)
        return torch.cat([self._nearest_without(some, groups) for some in rows.split(ROWS_AT_ONCE)])

    def _nearest_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        excluded = groups[rows, None] == groups
        cosines = project(self.templates[rows], self.templates).masked_fill(excluded, -1)
        scores = max_by_person(cosines, self.labels, self.people)
        return scores.masked_fill(people_left_out(excluded, self.labels), -torch.inf)

    def _means_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        """Only the few means that lose a template are made again."""
        probes = self.templates[rows]
        involved = torch.isin(groups, groups[rows]).nonzero()[:, 0]
        probe, column = (groups[rows, None] == groups[involved]).nonzero().T
        excluded = involved[column]
        pairs, pair = (probe * self.people + self.labels[excluded]).unique(return_inverse=True)
        probe, person = pairs // self.people, pairs % self.people
        sums = self.means[person] * self.lengths[person]
        sums.index_add_(0, pair, self.templates[excluded], alpha=-1)
        cosines = F.cosine_similarity(probes[probe], sums)
        cosines[pair.bincount() == self.labels.bincount()[person]] = -torch.inf
        return self.score(probes).index_put_((probe, person), cosines)
