"""A cheap first look at every reference, scale and shift, from the lowest frequencies alone."""

import math

import torch
from torch import Tensor

from ..quaternion.correlation import Size, as_vectors
from .resample import constant, gaussian_matrix, project

SHIFTS = (-0.55, 0.0, 0.55)  # of the reach: no shift within it is far from one of these


def low_band(spectra: Tensor, band: int) -> Tensor:
    """The lowest frequencies of ``(..., H, W // 2 + 1)``: rows −band to band, ``band`` columns."""
    return spectra[..., :band].index_select(-2, _rows(band, spectra.shape[-2], spectra.device))


def zoomed_low_bands(
    images: Tensor, size: Size, sigma: float, scales: tuple[float, ...], band: int
) -> Tensor:
    """:func:`low_band` of the spectra of ``(B, C, H, W)`` images: ``(B, scales, C, rows, band)``.

    Each is as if the image were resampled to ``size`` at that scale, and lost its mean. Resampling
    and the transform are both linear, so one small matrix on each side does the two.
    """
    down, across = (
        _zoomed_transforms(old, new, sigma, scales, images.dtype, images.device)
        for old, new in zip(images.shape[-2:], size, strict=True)
    )
    rows = _rows(band, size[0], images.device)
    down = down.index_select(1, rows)
    across = across[:, : min(band, size[1] // 2 + 1)]
    half = project(images, torch.view_as_real(across).transpose(2, 3).flatten(0, 2))
    half = torch.view_as_complex(half.unflatten(-1, (len(scales), -1, 2)).contiguous())
    bands = torch.einsum("srh,bchsk->bscrk", down, half)
    bands[..., 0] -= bands[..., 0].mean(2, keepdim=True) * (rows == 0)  # each zoom has its own mean
    return bands


def shifted(bands: Tensor, size: Size, reach: int) -> Tensor:
    """``(..., C, rows, columns)`` low bands at nine shifts, as real vectors ``(..., 9, D)``."""
    device = bands.device
    steps = torch.tensor(SHIFTS, device=device) * reach
    rows = torch.fft.fftfreq(size[0], device=device)[_rows(bands.shape[-2] // 2, size[0], device)]
    columns = torch.arange(bands.shape[-1], device=device) / size[1]
    turns = rows[:, None] * steps[:, None, None, None] + columns * steps[:, None, None]
    phases = torch.exp(2j * math.pi * turns).flatten(0, 1)[:, None].to(bands)
    return as_vectors(bands.unsqueeze(-4) * phases).flatten(-2)


def summit(cosines: Tensor) -> tuple[Tensor, Tensor]:
    """Where ``(..., S)`` cosines peak between their samples, and how high, by a parabola.

    No cosine passes 1, so a sample of 1 is its own summit.

    >>> [round(float(x), 2) for x in summit(torch.tensor([0.5, 0.8, 0.8, 0.5]))]
    [1.5, 0.84]
    """
    best, index = cosines.max(-1)
    if cosines.shape[-1] < 3:
        return index.to(best), best
    middle = index.clamp(1, cosines.shape[-1] - 2)
    around = middle[..., None] + torch.arange(-1, 2, device=cosines.device)
    before, centre, after = cosines.gather(-1, around).unbind(-1)
    bend = (centre - (before + after) / 2).clamp_min(1e-6)
    limit = ((1 - best).clamp_min(0) / bend).sqrt().clamp_max(0.5)
    offset = (middle - index + (after - before) / (4 * bend)).clamp(-limit, limit)
    place = (index + offset).clamp(0, cosines.shape[-1] - 1)
    return place, best + bend * (place - index).square()


def _rows(band: int, height: int, device: torch.device) -> Tensor:
    return torch.arange(-band, band + 1, device=device) % height


@constant
def _zoomed_transforms(
    old: int,
    new: int,
    sigma: float,
    scales: tuple[float, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    """``(scales, new, old)``: resampling along one axis, and then its Fourier transform."""
    matrices = [gaussian_matrix(old, new, sigma, scale, dtype, device) for scale in scales]
    return torch.fft.fft(torch.stack(matrices), dim=1)
