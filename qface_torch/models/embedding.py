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
from .priors import Continuity
from .references import impostor_cosine, people_left_out

ROWS_AT_ONCE = 16  # bounds the cosines with every photo of a large gallery
# A network for aligned faces holds a person together through a turn of the head. How alike it finds
# strangers is not known, so these ask more than SFace needs.
ANY_NETWORK = Continuity(keeps_name=0.6, backdates_name=0.6, turned=0.4)


class Embedding(Recogniser):
    """The cosine of ``features``, which is any module from images to vectors, less any crowding.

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
    crowdings: Tensor = fitted(saved=False)  # of each of the means, or else of the templates

    max_photos = 1_000_000
    fixed_stages = ("preprocess", "features")
    group_threshold = 2.7  # every face meets many strangers, so a join must be surer than a pair
    scores_by_cosine = True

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
        self.crowdings = self.crowding(self._references)

    def score(self, templates: Tensor) -> Tensor:
        self.require_fitted()
        likeness = self._likeness(templates)
        if self.pool == "mean":
            return likeness
        return max_by_person(likeness, self.labels, self.people)

    def video_continuity(self) -> Continuity:
        usual = ANY_NETWORK if self.aligned else Continuity()
        return usual.above(impostor_cosine(self.templates, self.labels))

    def lost_to_crowding(self, template: Tensor, row: int) -> float:
        reference = int(self.labels[row]) if self.pool == "mean" else row
        return float(self.crowding(template[None]) * self.crowdings[reference])

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        if self.pool == "mean":
            return self._means_without(rows, groups)
        return torch.cat([self._nearest_without(some, groups) for some in rows.split(ROWS_AT_ONCE)])

    @property
    def _references(self) -> Tensor:
        return self.means if self.pool == "mean" else self.templates

    def _likeness(self, templates: Tensor) -> Tensor:
        """``(probes, references)``."""
        cosines = project(templates, self._references)
        crowding = self.crowding(templates).to(cosines)
        if not crowding.any():
            return cosines
        return cosines.addcmul_(crowding[:, None], self.crowdings.to(cosines), value=-1)

    def _nearest_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        excluded = groups[rows, None] == groups
        cosines = self._likeness(self.templates[rows]).masked_fill(excluded, -1)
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
        means = F.normalize(sums)
        cosines = (probes[probe] * means).sum(1)
        cosines -= self.crowding(probes)[probe] * self.crowding(means)
        cosines[pair.bincount() == self.labels.bincount()[person]] = -torch.inf
        return self.score(probes).index_put_((probe, person), cosines)
