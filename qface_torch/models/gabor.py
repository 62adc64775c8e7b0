"""``model=gabor``: our reading of the hypercomplex Gabor rival in Wong et al. (2013)."""

from dataclasses import field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn import GaborJets
from ..nn.fuzzy import max_by_person
from ..nn.lda import person_means, whitener
from ..nn.stage import Count, Fraction, fitted
from .base import Recogniser


class Gabor(Recogniser):
    """Unit jets at the ``points`` where people differ most, and a Mahalanobis distance.

    One covariance, shrunk by ``shrinkage``, serves all the points.

    Args:
        features: crops to jets ``(N, points, D)``.
    """

    height: Count = 56
    width: Count = 48
    features: nn.Module = field(default_factory=GaborJets)
    points: Count = 24
    shrinkage: Fraction = 0.5

    landmarks: Tensor = fitted()
    white: Tensor = fitted()
    codes: Tensor = fitted()

    def describe(self, images: Tensor) -> Tensor:
        return F.normalize(self.features(images), dim=-1, eps=1e-2)

    def learn(self) -> None:
        means = person_means(self.templates, self.labels)
        between = means.var(0, correction=0).sum(1)
        self.landmarks = between.topk(min(self.points, len(between))).indices
        jets = self.templates[:, self.landmarks]
        centred = (jets - jets.mean(0)).flatten(0, 1).double()
        covariance = centred.T @ centred / len(centred)
        self.white = whitener(covariance, self.shrinkage, covariance.diagonal().mean()).to(jets)
        self.codes = self._code(self.templates)

    def score(self, templates: Tensor) -> Tensor:
        self.require_fitted()
        distances = torch.cdist(self._code(templates), self.codes)
        return max_by_person(-distances.clamp_min(1e-2).log(), self.labels, self.people)

    def _code(self, templates: Tensor) -> Tensor:
        return (templates[:, self.landmarks] @ self.white).flatten(1)
