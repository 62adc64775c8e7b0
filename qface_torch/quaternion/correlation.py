"""Circular quaternion correlation.

The two-sided transform has no product rule, so correlation goes through the ordinary spectrum
(``rfft2``) of each part: the Hamilton product is bilinear, and holds frequency by frequency.
"""

import math

import torch
from torch import Tensor

from ..basics.errors import require
from .algebra import conjugate, multiply

Size = tuple[int, int]


def correlate(f: Tensor, h: Tensor, normalise: bool = False) -> Tensor:
    """P(m,n) = Σ f(τ,η) · conj(h(τ−m, η−n)) (Eq. 9, 10), for ``(..., 4, H, W)`` images.

    ``normalise`` divides both by the root of the energy of the reference ``h`` (Eq. 6–8), so that
    |P| is 1 for a shifted copy of it, and otherwise shows brightness.
    """
    require(
        f.shape[-2:] == h.shape[-2:],
        f"correlation needs two images of one size, not {tuple(f.shape)} and {tuple(h.shape)}",
    )
    plane = correlate_spectra(torch.fft.rfft2(f), torch.fft.rfft2(h), (f.shape[-2], f.shape[-1]))
    return plane / h.square().sum((-3, -2, -1), keepdim=True) if normalise else plane


def correlate_spectra(f: Tensor, h: Tensor, size: Size) -> Tensor:
    """All four planes of :func:`correlate`, from the ``rfft2`` of each image."""
    return torch.fft.irfft2(multiply(f, conjugate(h.conj())), s=size)


def real_plane(f: Tensor, h: Tensor, size: Size) -> Tensor:
    """The real plane alone, ``(..., H, W)``, from spectra ``(..., C, H, W // 2 + 1)``."""
    return torch.fft.irfft2((f * h.conj()).sum(-3), s=size)


def value_at(f: Tensor, h: Tensor, shift: Tensor, size: Size) -> Tensor:
    """P at one ``shift`` (row, column) for each pair, ``(..., 4)``, without the planes.

    ``f`` and ``h`` are the three-channel spectra of pure quaternion images, for which
    f · conj(h) = f·h − f×h.
    """
    like = f.real
    rows = torch.fft.fftfreq(size[0], dtype=like.dtype, device=like.device) * shift[..., :1]
    columns = torch.fft.rfftfreq(size[1], dtype=like.dtype, device=like.device) * shift[..., 1:]
    down = torch.exp(2j * math.pi * rows)[..., None, :, None]
    across = (torch.exp(2j * math.pi * columns) * parseval_weights(size, like))[..., None, None, :]
    m = as_vectors(f * (down * across)) @ as_vectors(h).mT  # (..., 3, 3) channel products
    skew = m.mT - m
    trace = m.diagonal(dim1=-2, dim2=-1).sum(-1)
    return torch.stack([trace, skew[..., 1, 2], skew[..., 2, 0], skew[..., 0, 1]], -1)


def parseval_weights(size: Size, like: Tensor) -> Tensor:
    """A weight for each ``rfft2`` column that turns a sum over frequencies into one over pixels."""
    column = torch.arange(size[1] // 2 + 1, device=like.device)
    unpaired = (column == 0) | (2 * column == size[1])
    return (2 - unpaired.to(like.dtype)) / (size[0] * size[1])


def as_vectors(spectra: Tensor) -> Tensor:
    """Complex ``(..., H, W)`` as real ``(..., 2HW)``, whose dot product is Re Σ f · conj(h)."""
    return torch.view_as_real(spectra.resolve_conj()).flatten(-3)
