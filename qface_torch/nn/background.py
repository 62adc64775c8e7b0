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


class Background(Stage):
    """The *crowding* ``(N,)`` of SFace's unit vectors ``(N, 128)``: 0 for most faces.

    The network puts all babies close together, and all blurred faces. The background describes many
    people's vectors as a few unlabelled clusters. A cluster's cosines with a vector v have the mean
    v·μ and the variance vᵀΣv, which say how high a stranger from that cluster could reach. A face's
    crowding is the root of what the worst cluster reaches above the usual.

    A pair's cosine loses the product of its two crowdings. So no score ever rises, and a pair pays
    only if both faces are crowded.

    Args:
        deviations: how far above its mean a cluster's reach lies.
        usual: the reach that is allowed for by the model's prior, and costs nothing.
        gain: the share of the rest that a pair of such faces loses.

    Example:
        >>> lonely = torch.nn.functional.normalize(torch.ones(1, 128))
        >>> Background()(lonely).tolist()
        [0.0]
    """

    deviations: NonNegative = 3.5
    usual: float = 0.42
    gain: NonNegative = 0.9

    def forward(self, vectors: Tensor) -> Tensor:
        # With a gradient, training would learn to leave the clusters, not to tell people apart.
        clusters = _clusters(vectors.dtype, vectors.device)
        pieces = vectors.detach().split(VECTORS_AT_ONCE)
        reach = torch.cat([highest_reach(some, clusters, self.deviations) for some in pieces])
        return (reach - self.usual).relu_().mul_(self.gain).sqrt_()


def highest_reach(vectors: Tensor, clusters: Clusters, deviations: float) -> Tensor:
    """``(N,)``: the largest, over the clusters, of v·μ + ``deviations``·√(vᵀΣv)."""
    means, axes, rest = clusters
    along = project(vectors, axes.flatten(0, 1)).unflatten(1, axes.shape[:2])
    spreads = torch.linalg.vector_norm(along, dim=2).square_().add_(rest).sqrt_()
    return torch.addmm(spreads, vectors, means.T, beta=deviations).amax(1)


@constant
def _clusters(dtype: torch.dtype, device: torch.device) -> Clusters:
    with np.load(FILE) as stored:
        return Clusters(*(torch.from_numpy(stored[n]).to(device, dtype) for n in Clusters._fields))
