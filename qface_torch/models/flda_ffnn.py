"""``model=flda_ffnn``: the system of Bozorgtabar, Azami and Noorian (2012)."""

from dataclasses import field
from typing import Protocol, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import QFaceError
from ..nn import FFNN, PCA, FuzzyLDA, HistogramTruncation, Homomorphic, OrientedGradients
from ..nn.ffnn import nearest_neighbour
from ..nn.resample import to_grey
from ..nn.stage import NonNegative, fitted
from .base import Recogniser


class NetworkTrainer(Protocol):
    """Trains a network in place. A ``quiet`` run is one of calibration's: it shows and logs nothing."""

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None: ...


class FldaFfnn(Recogniser):
    """Histogram truncation, homomorphic filter, features, PCA, Fuzzy LDA and a network.

    A null ``truncation`` or ``homomorphic`` is skipped, and a null ``network`` leaves nearest
    neighbour. With a network, set ``trainer`` before fitting. ``nearness`` adds that much of the
    nearest neighbour's cosine to its outputs, which alone cannot tell a stranger from a friend.
    """

    truncation: nn.Module | None = field(default_factory=HistogramTruncation)
    homomorphic: nn.Module | None = field(default_factory=Homomorphic)
    features: nn.Module = field(default_factory=lambda: OrientedGradients(shading=0.8, pooling=5.5, centring=0.0))
    pca: nn.Module = field(default_factory=lambda: PCA(components=200))
    lda: nn.Module = field(default_factory=lambda: FuzzyLDA(shrinkage=0.25))
    network: nn.Module | None = field(default_factory=FFNN)
    mirror: bool = True
    nearness: NonNegative = 10.0

    references: Tensor = fitted()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trainer: NetworkTrainer | None = None
        self._quiet = False

    @property
    def needs_trainer(self) -> bool:
        return self.network is not None and self.trainer is None

    def describe(self, images: Tensor) -> Tensor:
        images = to_grey(images)
        for stage in (self.truncation, self.homomorphic):
            images = images if stage is None else stage(images)
        return self.features(images)

    def learn(self) -> None:
        mirror = getattr(self.features, "mirror", None) if self.mirror else None
        x = (torch.cat([self.templates, mirror(self.templates)]) if mirror else self.templates).flatten(1)
        labels = self.labels.repeat(len(x) // len(self.labels))
        self.pca.fit(x, labels)
        self.lda.fit(self.pca(x), labels)
        self.references = self._project(x)
        if self.network is not None and not self.references.requires_grad:
            if self.trainer is None:
                raise QFaceError("flda_ffnn needs a trainer: set model.trainer, or use train.py")
            self.network.reset(self.references.shape[1], self.people)
            self.trainer(self.network, self.references.detach(), labels, self._quiet)

    def score(self, templates: Tensor) -> Tensor:
        x = self._project(templates)
        labels = self.labels.repeat(len(self.references) // len(self.labels))
        cosines = nearest_neighbour(x, self.references, labels)
        if self.network is None or self.references.requires_grad:  # episodes train the features alone
            return cosines
        return self.network(x) + self.nearness * cosines

    def spare(self) -> Self:
        trainer, self.trainer = self.trainer, None  # the copy shares it
        spare = super().spare()
        self.trainer = spare.trainer = trainer
        spare._quiet = True
        return spare

    def _project(self, templates: Tensor) -> Tensor:
        return F.normalize(self.lda(self.pca(templates.flatten(1))))
