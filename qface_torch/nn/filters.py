"""Correlation filters, from spectra ``(..., N, C, H, W // 2 + 1)`` of N references.

Equation numbers are those of Wong et al. (2013).
"""

import math

import torch
from torch import Tensor

from ..quaternion.correlation import Size, as_vectors, parseval_weights


def mean_power(spectra: Tensor) -> Tensor:
    """D: the mean power spectrum of the references and their channels, scaled to a mean of 1."""
    power = (spectra.real.square() + spectra.imag.square()).mean((-4, -3))
    return (power / power.mean((-2, -1), keepdim=True).clamp_min(1e-20)).clamp_min(1e-6)


def tradeoff(power: Tensor, alpha: float) -> Tensor:
    """αD + √(1 − α²)·C, with white noise for C: the denominator of Eq. 23."""
    return alpha * power + math.sqrt(1 - alpha**2)


def mace(spectra: Tensor, power: Tensor, size: Size) -> Tensor:
    """D⁻¹X(XᴴD⁻¹X)⁻¹c (Eq. 21): the least energy with a real output of 1 on every reference."""
    whitened = spectra / power[..., None, None, :, :]
    weighted = spectra * parseval_weights(size, power)
    gram = as_vectors(weighted).flatten(-2) @ as_vectors(whitened).flatten(-2).mT
    # The pseudo-inverse lets the same reference appear twice.
    amounts = torch.linalg.pinv(gram, hermitian=True).sum(-1)
    return (amounts[..., None, None, None] * whitened).sum(-4)


def umace(spectra: Tensor, power: Tensor) -> Tensor:
    """D⁻¹m (Eq. 22), where m is the mean of the references."""
    return spectra.mean(-4) / power[..., None, :, :]


def uotsdf(spectra: Tensor, power: Tensor, alpha: float) -> Tensor:
    """(αD + √(1 − α²)·C)⁻¹m (Eq. 23)."""
    return umace(spectra, tradeoff(power, alpha))
