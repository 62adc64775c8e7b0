"""Quaternion arithmetic along one axis of a tensor, by default the channel axis of an image."""

import torch
from torch import Tensor

from ..basics.errors import require


def parts(q: Tensor, dim: int = -3) -> tuple[Tensor, ...]:
    """The 1, i, j and k parts of ``q``."""
    require(
        -q.ndim <= dim < q.ndim and q.shape[dim] == 4,
        f"a quaternion needs 4 parts along axis {dim}, but the shape is {tuple(q.shape)}",
    )
    return q.unbind(dim)


def from_rgb(images: Tensor) -> Tensor:
    """R·i + G·j + B·k (Eq. 1, 13): ``(..., 3 or 1, H, W)`` to ``(..., 4, H, W)``."""
    require(
        images.ndim >= 3 and images.shape[-3] in (1, 3),
        f"images need the shape (..., 3 or 1, H, W), not {tuple(images.shape)}",
    )
    rgb = images.expand(*images.shape[:-3], 3, -1, -1)
    return torch.cat([torch.zeros_like(rgb[..., :1, :, :]), rgb], -3)


def multiply(p: Tensor, q: Tensor, dim: int = -3) -> Tensor:
    """The Hamilton product p·q. Other axes broadcast, and the parts may be complex."""
    a, b, c, d = parts(p, dim)
    w, x, y, z = parts(q, dim)
    product = [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]
    return torch.stack(product, dim)


def conjugate(q: Tensor, dim: int = -3) -> Tensor:
    """``q`` with its i, j and k parts negated."""
    a, b, c, d = parts(q, dim)
    return torch.stack([a, -b, -c, -d], dim)


def modulus(q: Tensor, dim: int = -3) -> Tensor:
    """|q|, with ``dim`` removed."""
    return torch.linalg.vector_norm(q, dim=dim)
