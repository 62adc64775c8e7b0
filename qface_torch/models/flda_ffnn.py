"""``model=flda_ffnn``: the system of Bozorgtabar, Azami and Noorian (2012)."""

from dataclasses import field
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import QFaceError
from ..nn import FFNN, PCA, FuzzyLDA, HistogramTruncation, Homomorphic, OrientedGradients
from ..nn.features import sides_of
from ..nn.fuzzy import max_by_person
from ..nn.parts import PartsCorrelator, plainness, standardised
from ..nn.resample import blur, to_grey
from ..nn.stage import NonNegative, Part, fitted
from .base import REHEARSAL, Prior, Recogniser

CHECKED = 6  # photos of the chosen person that a probe is correlated with


class NetworkTrainer(Protocol):
    """Trains a network in place. A ``quiet`` run, for calibration, shows and logs nothing."""

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None: ...


class FldaFfnn(Recogniser):
    """Histogram truncation, homomorphic filter, features, PCA, Fuzzy LDA and a network.

    A null ``truncation`` or ``homomorphic`` is skipped, and a null ``network`` leaves nearest
    neighbour. With a network, set ``trainer`` before fitting. Feature maps are blurred by
    ``smoothing`` cells before PCA. With a ``check``, the chosen person's score is how well the maps
    correlate with theirs, rather than their output.
    """

    truncation: nn.Module | None = field(default_factory=HistogramTruncation)
    homomorphic: nn.Module | None = field(default_factory=Homomorphic)
    features: nn.Module = field(
        default_factory=lambda: OrientedGradients(shading=0.5, pooling=2.2, centring=0.0)
    )
    pca: Part = field(default_factory=lambda: PCA(components=200))
    lda: Part = field(default_factory=lambda: FuzzyLDA(shrinkage=0.25))
    network: Part | None = field(default_factory=FFNN)
    mirror: bool = True
    smoothing: NonNegative = 1.6
    check: nn.Module | None = field(default_factory=PartsCorrelator)

    references: Tensor = fitted()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trainer: NetworkTrainer | None = None

    @property
    def needs_trainer(self) -> bool:
        """Whether fitting needs gradient descent, and nobody has been handed in to run it."""
        return self.network is not None and self.trainer is None

    def describe(self, images: Tensor) -> Tensor:
        images = to_grey(images)
        for stage in (self.truncation, self.homomorphic):
            images = images if stage is None else stage(images)
        return self.features(images)

    def learn(self) -> None:
        sides = sides_of(self.templates, self.features, self.mirror)
        x, labels = self._vectors(torch.cat(sides)), self.labels.repeat(len(sides))
        self.pca.fit(x, labels)
        self.lda.fit(self.pca(x), labels)
        self.references = F.normalize(self.lda(self.pca(x)))
        if self.network is not None:
            if self.trainer is None:
                raise QFaceError("flda_ffnn needs a trainer: set model.trainer, or use train.py")
            self.network.reset(self.references.shape[1], self.people)
            self.trainer(self.network, self.references.detach(), labels, REHEARSAL.get())

    def score(self, templates: Tensor) -> Tensor:
        x = F.normalize(self.lda(self.pca(self._vectors(templates))))
        labels = self.labels.repeat(len(self.references) // len(self.labels))
        cosines = x @ self.references.T
        if self.network is None:
            outputs = max_by_person(cosines, labels, self.people)
        else:
            outputs = self.network(x)
        if self.check is None or templates.ndim != 4:
            return outputs
        # LDA keeps one axis for each person, and so drops most of what makes a stranger strange.
        # The outputs choose the person; correlating with their nearest photos says if it is them.
        best, person = outputs.max(1, keepdim=True)
        nearest = (cosines + 2 * (labels == person)).topk(min(CHECKED, len(labels))).indices
        rows, chosen = nearest.unique(return_inverse=True)
        maps = standardised(templates)
        peaks = self.check(maps, standardised(self._examples(rows)), chosen).peaks
        peak = peaks.masked_fill(labels[nearest] != person, -1).amax(1, keepdim=True)
        return peak - plainness(maps) + (outputs - best) * (0.2 if self.network is None else 0.02)

    def prior(self) -> Prior:
        return Prior(0.015 if self.people <= 2 else 0.025, 0.017)

    def _examples(self, rows: Tensor) -> Tensor:
        """The templates behind ``rows`` of ``references``, whose second half is mirrored."""
        total = len(self.labels)
        sides = sides_of(self.templates[rows % total], self.features, self.mirror)
        return torch.stack(sides)[rows // total, torch.arange(len(rows), device=rows.device)]

    def _vectors(self, templates: Tensor) -> Tensor:
        smooth = self.smoothing and templates.ndim == 4
        return (blur(templates, self.smoothing) if smooth else templates).flatten(1)
