"""``model=flda_ffnn``: the system of Bozorgtabar, Azami and Noorian (2012)."""

from collections.abc import Sequence
from dataclasses import field
from typing import Literal, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..basics.errors import QFaceError
from ..nn import FFNN, PCA, FuzzyLDA, HistogramTruncation, Homomorphic, OrientedGradients
from ..nn.features import sides_of
from ..nn.fuzzy import cohort_margin, max_by_person, ridge_solve
from ..nn.parts import PartsCorrelator, plainness, standardised
from ..nn.resample import blur, to_grey
from ..nn.stage import Count, NonNegative, Part, Positive, fitted
from .base import CROSS_VALIDATING, Recogniser
from .priors import Prior

RIDGE = 0.15  # of the check's solve, whose Gram matrix has a diagonal near 1
LEAST_DISTANCE = 1e-4  # keeps an enrolled image's score finite, and clear of rounding
FISHER_FACES = 8  # that an explanation holds
LOGITS_PER_COSINE = 10  # puts nearest neighbour's cosines on the scale of the network's outputs


class NetworkTrainer(Protocol):
    """Trains a network in place. A ``quiet`` run, for calibration, shows and logs nothing."""

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None: ...


class FldaFfnn(Recogniser):
    """Histogram truncation, homomorphic filter, features, PCA, Fuzzy LDA and a network.

    A null ``truncation`` or ``homomorphic`` is skipped, and a null ``network`` leaves nearest
    neighbour. With a network, set ``trainer`` before fitting. Feature maps are blurred by
    ``smoothing`` cells before PCA.

    Nearest neighbour's output is a cosine, or with ``log_distance`` it is −log(1 − cosine), which
    has no ceiling for a calibrated threshold to pass.

    LDA keeps one axis for each person, and so drops most of what makes a stranger strange. So the
    highest outputs only nominate ``candidates``, and ``check`` (null: none) correlates the probe
    with the ``photos`` of each that are nearest after the stage ``nearest_by``. A candidate's score
    is their best peak, plus ``solve`` times their share in rebuilding the probe, plus ``vote``
    times their output, less what a stranger would reach.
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
    candidates: Count = 8
    photos: Count = 4
    nearest_by: Literal["pca", "lda"] = "pca"
    solve: NonNegative = 0.2
    vote: Positive = 0.005
    log_distance: bool = False

    references: Tensor = fitted()  # unit vectors after LDA; any mirrored ones follow the others
    coordinates: Tensor = fitted()  # the same, after PCA alone

    stages_fitted_later = ("network", "check")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trainer: NetworkTrainer | None = None

    @property
    def needs_trainer(self) -> bool:
        return self.network is not None and self.trainer is None

    def describe(self, images: Tensor) -> Tensor:
        *_, evenly_lit = self._lighting_steps(images).values()
        return self.features(evenly_lit)

    def learn(self) -> None:
        x, labels = self._samples()
        self.pca.fit(x, labels)
        coordinates = self.pca(x)
        self.lda.fit(coordinates, labels)
        self.coordinates = F.normalize(coordinates)
        self.references = F.normalize(self.lda(coordinates))
        if self.network is not None:
            if self.trainer is None:
                raise QFaceError("flda_ffnn needs a trainer: set model.trainer")
            self.network.reset(self.references.shape[1], self.people)
            self.trainer(self.network, self.references.detach(), labels, CROSS_VALIDATING.get())

    def score(self, templates: Tensor) -> Tensor:
        return self._scoring_steps(templates)["raw_scores"]

    def explain(self, image: Tensor, template: Tensor, people: Sequence[int]) -> dict[str, Tensor]:
        steps = self._lighting_steps(image[None]) | self._scoring_steps(template[None])
        x, labels = self._samples()
        values = {name: batch[0] for name, batch in steps.items()}
        values |= {"enrolled_projections": self.references, "labels": labels}
        if type(self.lda) is FuzzyLDA:  # a subclass may fit, or project, in another way
            if self.lda.neighbours:  # with none, it is Fisher's crisp LDA
                values["lda_memberships"] = self.lda.memberships(self.pca(x), labels).to(x)
            if type(self.pca) is PCA:
                axes = self.pca.axes @ self.lda.axes[:, :FISHER_FACES]
                values["fisher_faces"] = axes.T.reshape(-1, *template.shape)
        return values

    def prior(self) -> Prior | None:
        """London's strangers, who are the most alike. Fewer people share the solve's weights."""
        if (self.candidates, self.solve) != (FldaFfnn.candidates, FldaFfnn.solve):
            return None
        return Prior(max(0.05, 0.19 * self.people**-0.4), 0.02)

    def _lighting_steps(self, images: Tensor) -> dict[str, Tensor]:
        """The images in grey, and then after each stage that takes the lighting out."""
        steps = {"grey": (images := to_grey(images))}
        for name, stage in ("truncated", self.truncation), ("filtered", self.homomorphic):
            if stage is not None:
                steps[name] = images = stage(images)
        return steps

    def _scoring_steps(self, templates: Tensor) -> dict[str, Tensor]:
        """Each value on the way from templates to their ``raw_scores``."""
        self.require_fitted()
        coordinates = self.pca(self._vectors(templates))
        x = F.normalize(self.lda(coordinates))
        labels = self.labels.repeat(len(self.references) // len(self.labels))
        cosines = x @ self.references.T
        if self.network is None:
            outputs = max_by_person(cosines, labels, self.people)
            if self.log_distance:
                outputs = -(1 - outputs).clamp_min(LEAST_DISTANCE).log()
        else:
            outputs = self.network(x)
        kind = "nearest" if self.network is None else "network"
        steps = {"coordinates": coordinates, "projection": x, kind: outputs}
        if self.check is None or templates.ndim != 4:
            return steps | {"raw_scores": outputs}
        if self.nearest_by == "pca":
            cosines = F.normalize(coordinates) @ self.coordinates.T
        candidates = outputs.topk(min(self.candidates, self.people)).indices
        margins = self._margins(self.check, templates, cosines, labels == candidates[..., None])
        steps |= {"candidates": candidates, "margins": margins}
        # Whoever is not a candidate ranks below them all, in the order of the outputs.
        margins = margins.amin(1, keepdim=True).expand_as(outputs).scatter(1, candidates, margins)
        vote = self.vote * (LOGITS_PER_COSINE if self.network is None else 1)
        return steps | {"raw_scores": margins + vote * (outputs - outputs.amax(1, keepdim=True))}

    def _margins(self, check: nn.Module, templates: Tensor, cosines: Tensor, own: Tensor) -> Tensor:
        """``(B, candidates)``: how much better each fits than a stranger would.

        ``own`` is a ``(B, candidates, references)`` mask of each candidate's references.
        """
        count = min(self.photos, int(own.sum(2).max()))
        nearest = cosines[:, None].masked_fill(~own, -torch.inf).topk(count).indices
        rows, chosen = nearest.flatten(1).unique(return_inverse=True)
        maps = standardised(templates)
        comparison = check(maps, standardised(self._examples(rows)), chosen)
        peaks, aligned, gram, _ = comparison.only(own.gather(2, nearest).flatten(1))
        shares = ridge_solve(gram, aligned[..., None], RIDGE).view(nearest.shape).sum(2)
        fits = peaks.view(nearest.shape).amax(2) + self.solve * shares
        # Two estimates of a stranger's level, which err differently.
        level = plainness(maps)
        return (cohort_margin(fits, self.candidates - 1, lambda: level) + fits - level) / 2

    def _examples(self, rows: Tensor) -> Tensor:
        """The templates behind ``rows`` of ``references``, whose second half is mirrored."""
        total = len(self.labels)
        sides = sides_of(self.templates[rows % total], self.features, self.mirror)
        return torch.stack(sides)[rows // total, torch.arange(len(rows), device=rows.device)]

    def _samples(self) -> tuple[Tensor, Tensor]:
        """The vectors that PCA is fitted to, and their labels. Any mirrored ones come last."""
        sides = sides_of(self.templates, self.features, self.mirror)
        return self._vectors(torch.cat(sides)), self.labels.repeat(len(sides))

    def _vectors(self, templates: Tensor) -> Tensor:
        smooth = self.smoothing and templates.ndim == 4
        return (blur(templates, self.smoothing) if smooth else templates).flatten(1)
