"""The two-sided discrete quaternion Fourier transform."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..basics.errors import require
from .algebra import parts

Axis = Sequence[float]
I_AXIS: Axis = (1.0, 0.0, 0.0)
J_AXIS: Axis = (0.0, 1.0, 0.0)


def qft2(q: Tensor, mu1: Axis = I_AXIS, mu2: Axis = J_AXIS) -> Tensor:
    """F(u,v) = Σ exp(−μ₁2πum/M) · f(m,n) · exp(−μ₂2πvn/N) (Eq. 14, 25), on ``(..., 4, M, N)``.

    The axes are the i, j and k parts of two orthogonal pure quaternions, of any length.
    """
    return _transform(q, mu1, mu2, torch.fft.fft2)


def iqft2(spectrum: Tensor, mu1: Axis = I_AXIS, mu2: Axis = J_AXIS) -> Tensor:
    """The inverse of :func:`qft2` (Eq. 20, 27)."""
    return _transform(spectrum, mu1, mu2, torch.fft.ifft2)


def axes_basis(mu1: Axis, mu2: Axis) -> Tensor:
    """The orthonormal rows 1, μ₁, μ₂ and μ₁μ₂ (Eq. 15–18)."""
    require(len(mu1) == len(mu2) == 3, "each transform axis needs three numbers: i, j and k")
    axes = torch.tensor([list(mu1), list(mu2)], dtype=torch.float64)
    first, second = axes / axes.norm(dim=1, keepdim=True)
    require(
        math.isclose(first @ second, 0, abs_tol=1e-6),
        f"the transform's axes must be orthogonal and not zero, unlike {mu1} and {mu2}",
    )
    vectors = torch.stack([first, second, torch.linalg.cross(first, second)])
    return torch.block_diag(vectors.new_ones(1, 1), vectors)


def _transform(q: Tensor, mu1: Axis, mu2: Axis, fft2: Callable[[Tensor], Tensor]) -> Tensor:
    # f splits into (f ± μ₁fμ₂)/2. On each half the right-hand exponential moves to the left as a
    # power of μ₁, which leaves a complex FFT; on the first half it changes sign as it moves.
    basis = axes_basis(mu1, mu2).to(q)
    a, b, c, d = torch.einsum("ij,j...->i...", basis, torch.stack(parts(q)))
    plus = fft2(torch.complex(a + d, b - c)).flip(-1).roll(1, -1)
    minus = fft2(torch.complex(a - d, b + c))
    total, difference = (plus + minus) / 2, (plus - minus) / 2
    joined = torch.stack([total.real, total.imag, -difference.imag, difference.real], -3)
    return torch.einsum("ij,...ihw->...jhw", basis, joined)
