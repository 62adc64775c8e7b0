"""Hypercomplex Gabor jets: a Gabor kernel whose imaginary unit is the grey axis."""

import math

import torch
from torch import Tensor

from ..quaternion import from_rgb, modulus, multiply
from .stage import Count, Positive, Stage


def gabor_factors(length: int, centres: Tensor, waves: Tensor, sigmas: Tensor) -> Tensor:
    """One axis of each separable kernel at each centre: complex ``(kernels, centres, length)``."""
    offsets = torch.arange(length).to(centres) - centres[:, None]
    envelope = torch.softmax(-0.5 * (offsets / sigmas[:, None, None]) ** 2, -1)
    return torch.polar(envelope * (envelope > 1e-6), waves[:, None, None] * offsets)


class GaborJets(Stage):
    """The modulus of Σ f·g at a grid of points: ``(..., points, scales × orientations)``.

    f is the pure quaternion image and g = envelope · (exp(μ k·x) − its mean), with μ = (i+j+k)/√3.
    Wavelengths rise by √2 from ``wavelength`` pixels; the envelope's σ is ``spread`` wavelengths.

    Args:
        step: the pixels between points of the grid.
    """

    scales: Count = 5
    orientations: Count = 8
    wavelength: Positive = 4.0
    spread: Positive = 0.6
    step: Count = 6

    def forward(self, images: Tensor) -> Tensor:
        f = from_rgb(images)
        lengths = self.wavelength * 2 ** (torch.arange(self.scales).to(f) / 2)
        lengths = lengths.repeat_interleave(self.orientations)
        angles = (torch.arange(self.orientations).to(f) * math.pi / self.orientations).repeat(
            self.scales
        )
        down, across = (
            gabor_factors(
                n,
                torch.arange(self.step // 2, n, self.step).to(f),
                2 * math.pi * part / lengths,
                self.spread * lengths,
            )
            for n, part in zip(f.shape[-2:], (angles.sin(), angles.cos()), strict=True)
        )
        waves = _filtered(f.to(down.dtype), down, across)
        means = down.sum(-1)[..., :, None] * across.sum(-1)[..., None, :]
        waves = (waves - _filtered(f, down.abs(), across.abs()) * means).flatten(-2)
        grey_axis = f.new_tensor([0, 1, 1, 1])[:, None, None] / math.sqrt(3)
        return modulus(waves.real + multiply(waves.imag, grey_axis)).mT


def _filtered(f: Tensor, down: Tensor, across: Tensor) -> Tensor:
    return torch.einsum("kyh,...hkx->...kyx", down, torch.einsum("...hw,kxw->...hkx", f, across))
