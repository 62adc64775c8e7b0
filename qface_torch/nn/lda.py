"""PCA and Fuzzy LDA. Equation numbers are those of Bozorgtabar, Azami and Noorian (2012)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .resample import project
from .stage import Count, Fraction, Natural, Stage, fitted


class _Eigenvectors(torch.autograd.Function):
    """``eigh``, largest first, whose gradient stays finite where eigenvalues repeat."""

    @staticmethod
    def forward(context: Any, matrix: Tensor) -> tuple[Tensor, Tensor]:
        values, vectors = (part.flip(-1) for part in torch.linalg.eigh(matrix))
        context.save_for_backward(values, vectors)
        context.mark_non_differentiable(values)
        return values, vectors

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        values, vectors = context.saved_tensors
        gaps = values - values[:, None]
        inverse_gaps = gaps / (gaps.square() + (1e-7 * values[0]) ** 2 + 1e-300)
        return vectors @ (inverse_gaps * (vectors.T @ gradients[1])) @ vectors.T


def principal_axes(centred: Tensor, count: int) -> Tensor:
    """Up to ``count`` orthonormal columns of most variance in ``(N, D)``, none without any."""
    wide = centred.shape[0] < centred.shape[1]
    # The smaller of the two Gram matrices: never pixels × pixels for a few faces.
    values, vectors = _Eigenvectors.apply(
        (centred @ centred.T if wide else centred.T @ centred).double()
    )
    rank = max(1, int((values > 1e-6 * values[0]).sum()))
    vectors = vectors[:, : min(count, rank)].to(centred)
    return F.normalize(centred.T @ vectors, dim=0) if wide else vectors


def person_means(x: Tensor, labels: Tensor) -> Tensor:
    """The mean of each person's rows of ``x``."""
    counts = labels.bincount().view(-1, *[1] * (x.ndim - 1))
    return x.new_zeros(len(counts), *x.shape[1:]).index_add(0, labels, x) / counts


def fuzzy_memberships(x: Tensor, labels: Tensor, neighbours: int) -> Tensor:
    """u = 0.49·n/k, plus 0.51 for a sample's own class (Eq. 8), as ``(N, classes)``.

    n counts each class among the k nearest other samples. With k = 0 the memberships are crisp.
    """
    crisp = F.one_hot(labels).to(x)
    k = min(neighbours, len(x) - 1)
    if k == 0:
        return crisp
    distances = torch.cdist(x.detach(), x.detach()).fill_diagonal_(torch.inf)
    nearest = labels[distances.topk(k, largest=False).indices]
    return (0.51 * crisp).scatter_add(1, nearest, torch.full_like(nearest, 0.49 / k, dtype=x.dtype))


def fuzzy_scatters(x: Tensor, labels: Tensor, memberships: Tensor) -> tuple[Tensor, Tensor]:
    """The within-class and between-class scatters (Eq. 10, 11) about the fuzzy means (Eq. 9)."""
    means = memberships.T @ x / memberships.sum(0)[:, None]
    within, between = x - means[labels], (means - x.mean(0))[labels]
    return within.T @ within, between.T @ between


def whitener(within: Tensor, shrinkage: float, variance: Tensor) -> Tensor:
    """A matrix W with WᵀSW = I, where S is ``within`` shrunk toward ``variance``·I."""
    identity = torch.eye(len(within), dtype=within.dtype, device=within.device)
    shrunk = (1 - shrinkage) * within + (shrinkage * variance).clamp_min(1e-12) * identity
    return torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).T


class Projection(Stage):
    """A fitted linear map of ``(..., D)`` vectors."""

    mean: Tensor = fitted()
    axes: Tensor = fitted()

    def forward(self, x: Tensor) -> Tensor:
        self.require_fitted()
        return (x - self.mean) @ self.axes


class PCA(Projection):
    """Project ``(..., D)`` vectors on the leading principal axes of those that ``fit`` saw.

    Args:
        components: the most axes to keep.

    >>> pca, x = PCA(components=3), torch.rand(10, 8)
    >>> pca.fit(x)
    >>> pca(x).shape
    torch.Size([10, 3])
    """

    components: Count = 50

    def fit(self, x: Tensor, labels: Tensor | None = None) -> None:
        self.mean = x.mean(0)
        self.axes = principal_axes(x - self.mean, self.components)


class FuzzyLDA(Projection):
    """Project on the classes − 1 leading generalised eigenvectors of the fuzzy scatters (Eq. 12).

    ``neighbours=0`` is Fisher's crisp LDA. ``shrinkage`` pulls the within-class scatter toward a
    sphere, since a few photos a person cannot estimate it.
    """

    neighbours: Natural = 3
    shrinkage: Fraction = 0.5

    def memberships(self, x: Tensor, labels: Tensor) -> Tensor:
        """The ``(N, classes)`` memberships by which ``fit`` weighs these samples (Eq. 6–8)."""
        return fuzzy_memberships(x.double(), labels, self.neighbours)

    def fit(self, x: Tensor, labels: Tensor) -> None:
        exact, self.mean = x.double(), x.mean(0)
        memberships = self.memberships(x, labels)
        within, between = fuzzy_scatters(exact, labels, memberships)
        # With one photo each there is no scatter within a class; the floor leaves a plain PCA.
        within = within + 1e-9 * between.trace() * torch.eye(len(within)).to(within)
        white = whitener(within, self.shrinkage, within.diagonal().mean())
        vectors = _Eigenvectors.apply(white.T @ between @ white)[1]
        self.axes = (white @ vectors[:, : max(1, memberships.shape[1] - 1)] * len(x) ** 0.5).to(x)


class PersonLikeness(Stage):
    """The cosine of a vector with each person's mean, after whitening by the within-class scatter.

    That is LDA with every axis kept. A vector much longer than any enrolled one (harsh light,
    a grey photo among colour ones) is trusted less.

    It takes ``(N, D)`` vectors, and gives ``(N, people)``.

    Args:
        shrinkage: how far the scatter is drawn toward a sphere.
    """

    shrinkage: Fraction = 0.1

    mean: Tensor = fitted(saved=False)
    axes: Tensor = fitted(saved=False)
    people: Tensor = fitted(saved=False)
    energy: Tensor = fitted(saved=False)

    def fit(self, means: Tensor, x: Tensor, labels: Tensor) -> None:
        """Take every person's mean, and learn the metric from a sample ``x`` of their vectors."""
        self.mean = x.mean(0)
        residuals, centred = (x - means[labels]).double(), x - self.mean
        variance = centred.double().square().mean() + 1e-3 * x.double().square().mean()
        within = residuals.T @ residuals / len(x)
        self.axes = whitener(within, max(self.shrinkage, 1e-4), variance).to(x)
        self.people = F.normalize((means - self.mean) @ self.axes)
        self.energy = (centred @ self.axes).square().sum(1).mean()

    def forward(self, x: Tensor) -> Tensor:
        self.require_fitted()
        white = (x - self.mean) @ self.axes
        length = torch.linalg.vector_norm(white, dim=-1, keepdim=True) + 1e-6
        trust = (1.5 * self.energy / length**2).clamp_max(1)
        return project(white * (trust / length), self.people)
