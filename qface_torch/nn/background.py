"""Where SFace crowds faces together, so that strangers there score like one person."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .resample import constant, project
from .stage import NonNegative, Stage

# Statistics of FairFace (Kärkkäinen and Joo, 2021; CC BY 4.0), from `benchmarks.background`.
FILE = Path(__file__).with_name("background.npz")
VECTORS_AT_ONCE = 1024  # whose products with the axes then stay in the cache


class Clusters(NamedTuple):
    """K Gaussians among unit vectors. The covariance of each is ``axesᵀ·axes + rest·I``."""

    means: Tensor  # (K, D)
    axes: Tensor  # (K, R, D)
    rest: Tensor  # (K,)


class BlurForm(NamedTuple):
    """A unit vector's blur, as σ in widths of its face, is about ``vᵀ·square·v + v·slope``."""

    square: Tensor  # (D, D)
    slope: Tensor  # (D,)


class Background(Stage):
    """The *crowding* ``(N,)`` of SFace's unit vectors ``(N, 128)``: 0 for most faces.

    The network puts all babies close together, and all blurred faces. The background describes many
    people's vectors as a few unlabelled clusters. A cluster's cosines with a vector v have the mean
    v·μ and the variance vᵀΣv, which say how high a stranger from that cluster could reach. A face's
    crowding is the root of what the worst cluster reaches above the usual.

    Blurred strangers before one camera are more alike than any cluster of everyday photos, since
    little but the light and the pose is left of them. So the background also estimates the blur,
    and the crowding is at least what that calls for.

    A pair's cosine loses the product of its two crowdings. So no score ever rises, and a pair pays
    only if both faces are crowded.

    Args:
        deviations: how far above its mean a cluster's reach lies.
        usual: the reach that is allowed for by the model's prior, and costs nothing.
        gain: the share of the rest that a pair of such faces loses.
        sharp: the blur that costs nothing, as σ in widths of the face.
        blur_gain: what a pair loses for each unit of blur beyond that.

    Example:
        >>> lonely = torch.nn.functional.normalize(torch.ones(1, 128))
        >>> Background()(lonely).tolist()
        [0.0]
    """

    deviations: NonNegative = 3.5
    usual: float = 0.42
    gain: NonNegative = 0.85
    sharp: NonNegative = 0.022
    blur_gain: NonNegative = 14.0

    def forward(self, vectors: Tensor) -> Tensor:
        # With a gradient, training would learn to leave the clusters, not to tell people apart.
        pieces = vectors.detach().split(VECTORS_AT_ONCE)
        return torch.cat([self._loss(some) for some in pieces]).sqrt_()

    def _loss(self, vectors: Tensor) -> Tensor:
        """What a pair of faces loses, if both are like one of these."""
        clusters, form = _statistics(vectors.dtype, vectors.device)
        crowded = self.gain * (highest_reach(vectors, clusters, self.deviations) - self.usual)
        blurred = self.blur_gain * (blur_of(vectors, form) - self.sharp)
        return torch.maximum(crowded, blurred).relu_()


def blur_of(vectors: Tensor, form: BlurForm) -> Tensor:
    """``(N,)``."""
    return torch.linalg.vecdot(torch.addmm(form.slope, vectors, form.square), vectors)


def highest_reach(vectors: Tensor, clusters: Clusters, deviations: float) -> Tensor:
    """``(N,)``: the largest, over the clusters, of v·μ + ``deviations``·√(vᵀΣv)."""
    means, axes, rest = clusters
    along = project(vectors, axes.flatten(0, 1)).unflatten(1, axes.shape[:2])
    spreads = torch.linalg.vector_norm(along, dim=2).square_().add_(rest).sqrt_()
    return torch.addmm(spreads, vectors, means.T, beta=deviations).amax(1)


@constant
def _statistics(dtype: torch.dtype, device: torch.device) -> tuple[Clusters, BlurForm]:
    with np.load(FILE) as stored:
        arrays = {
            name: torch.from_numpy(stored[name]).to(device, dtype)
            for name in Clusters._fields + BlurForm._fields
        }
    return Clusters(*map(arrays.pop, Clusters._fields)), BlurForm(**arrays)
