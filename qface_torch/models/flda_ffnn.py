"""``model=flda_ffnn``: the system of Bozorgtabar, Azami and Noorian (2012)."""

from dataclasses import field
from typing import Protocol, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import QFaceError
from ..nn import FFNN, PCA, FuzzyLDA, HistogramTruncation, Homomorphic, OrientedGradients
from ..nn.ffnn import nearest_neighbour
from ..nn.resample import blur, to_grey
from ..nn.stage import Part, fitted
from .base import Prior, Recogniser


class NetworkTrainer(Protocol):
    """Trains a network in place. A ``quiet`` run, for calibration, shows and logs nothing."""

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None: ...


class FldaFfnn(Recogniser):
    """Histogram truncation, homomorphic filter, features, PCA, Fuzzy LDA and a network.

    A null ``truncation`` or ``homomorphic`` is skipped, and a null ``network`` leaves nearest
    neighbour. With a network, set ``trainer`` before fitting. With ``check``, the chosen
    person's score is how close the probe's features are to theirs, rather than their output.
    """

    truncation: nn.Module | None = field(default_factory=HistogramTruncation)
    homomorphic: nn.Module | None = field(default_factory=Homomorphic)
    features: nn.Module = field(
        default_factory=lambda: OrientedGradients(shading=0.8, pooling=5.5, centring=0.0)
    )
    pca: Part = field(default_factory=lambda: PCA(components=200))
    lda: Part = field(default_factory=lambda: FuzzyLDA(shrinkage=0.25))
    network: Part | None = field(default_factory=FFNN)
    mirror: bool = True
    check: bool = True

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
        x, labels = self._examples()
        self.pca.fit(x, labels)
        self.lda.fit(self.pca(x), labels)
        self.references = self._project(x)
        if self.network is not None and not self.in_episode:
            if self.trainer is None:
                raise QFaceError("flda_ffnn needs a trainer: set model.trainer, or use train.py")
            self.network.reset(self.references.shape[1], self.people)
            self.trainer(self.network, self.references.detach(), labels, self._quiet)

    def score(self, templates: Tensor) -> Tensor:
        x, (examples, labels) = self._project(templates), self._examples()
        cosines = nearest_neighbour(x, self.references, labels)
        if self.in_episode:  # episodes train the features alone
            return cosines
        outputs = cosines if self.network is None else self.network(x)
        if not self.check:
            return outputs
        best, person = outputs.max(1, keepdim=True)
        # LDA keeps one axis for each person, and so drops most of what makes a stranger strange.
        # With few people, only the features themselves can tell: are they closer to this person's
        # than to a blurred copy of their own?
        near = nearest_neighbour(templates.flatten(1), examples, labels).gather(1, person)
        plain = (
            F.cosine_similarity(templates.flatten(1), blur(templates, 3.0).flatten(1))[:, None]
            if templates.ndim == 4
            else 0
        )
        confidence = torch.log((1.001 - plain) / (1.001 - near))
        confidence += 3 * self.people / (self.people + 30) * cosines.gather(1, person)
        return confidence + (outputs - best) * (1 if self.network is None else 0.2)

    def prior(self) -> Prior | None:
        location = {1: -0.28, 2: -0.05, 3: 0.1}.get(self.people)
        return None if location is None or not self.check else Prior(location, 0.17)

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        self._quiet = True  # which the spare copies inherit
        try:
            return super().score_without(rows, groups)
        finally:
            self._quiet = False

    def spare(self) -> Self:
        trainer, self.trainer = self.trainer, None  # the copy shares it
        spare = super().spare()
        self.trainer = spare.trainer = trainer
        return spare

    def _examples(self) -> tuple[Tensor, Tensor]:
        """The enrolled templates, and their mirror images, as vectors; and their labels."""
        mirror = getattr(self.features, "mirror", None) if self.mirror else None
        sides = [self.templates, mirror(self.templates)] if mirror else [self.templates]
        return torch.cat(sides).flatten(1), self.labels.repeat(len(sides))

    def _project(self, templates: Tensor) -> Tensor:
        return F.normalize(self.lda(self.pca(templates.flatten(1))))
