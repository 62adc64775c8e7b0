"""What a correlation plane says: its peaks, their purity of colour and their sharpness."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..basics.errors import require
from .algebra import modulus, parts

TINY = 1e-12


def find_peak(plane: Tensor, reach: int | None = None) -> Tensor:
    """The signed (row, column) shift of the highest point of ``(..., H, W)``, within ±``reach``."""
    rows, columns = (_shifts(n, reach, plane.device) for n in plane.shape[-2:])
    best = plane[..., rows[:, None], columns].flatten(-2).argmax(-1)
    return torch.stack([rows[best // len(columns)], columns[best % len(columns)]], -1)


def local_peaks(plane: Tensor) -> Tensor:
    """Where ``(..., H, W)`` is at least as high as its eight neighbours, wrapping at the edges."""
    wrapped = F.pad(plane.reshape(-1, 1, *plane.shape[-2:]), (1, 1, 1, 1), mode="circular")
    return plane >= F.max_pool2d(wrapped, 3, stride=1).reshape(plane.shape)


def p_value(q: Tensor, dim: int = -3) -> Tensor:
    """|Pr| / (|Pr| + |Pi| + |Pj| + |Pk|) (Eq. 11): 1 where the colours agree."""
    return parts(q, dim)[0].abs() / q.abs().sum(dim).clamp_min(TINY)


def detect(plane: Tensor, d1: float = 0.9, c1: float = 0.9, c2: float = 1.1) -> Tensor:
    """The paper's detection rule on a normalised ``(..., 4, H, W)`` plane (Section 2, step 5).

    True at each local peak with p ≥ d₁ and c₁ < |P| < c₂.
    """
    height = modulus(plane)
    return local_peaks(parts(plane)[0]) & (p_value(plane) >= d1) & (c1 < height) & (height < c2)


def psr(plane: Tensor, peak: Tensor, window: int = 21, centre: int = 5) -> Tensor:
    """(peak − mean of the sidelobe) / its standard deviation (Eq. 12), for ``(..., H, W)``.

    The sidelobe is the ``window`` square around ``peak``, less its ``centre`` square.
    """
    height, width = plane.shape[-2:]
    require(
        0 < centre < window <= min(height, width) and window % 2 == centre % 2 == 1,
        f"PSR needs odd sizes with 0 < centre < window <= {min(height, width)}, "
        f"not centre={centre} and window={window}",
    )
    offsets = torch.arange(window, device=plane.device) - window // 2
    rows, columns = (peak[..., :1] + offsets) % height, (peak[..., 1:] + offsets) % width
    around = plane.flatten(-2).gather(
        -1, (rows[..., None] * width + columns[..., None, :]).flatten(-2)
    )
    outer = offsets.abs() > centre // 2
    weights = (outer[:, None] | outer).flatten().to(plane.dtype) / (window**2 - centre**2)
    centred = around - (around @ weights)[..., None]
    return centred[..., window**2 // 2] / (centred.square() @ weights + TINY**2).sqrt()


def _shifts(length: int, reach: int | None, device: torch.device) -> Tensor:
    shifts = torch.arange(length, device=device) - length // 2
    return shifts if reach is None else shifts[shifts.abs() <= reach]
