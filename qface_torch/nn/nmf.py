"""Non-negative matrix factorisation, by Lee and Seung's multiplicative updates."""

import torch
from torch import Tensor

TINY = 1e-9


def largest_rank(rows: int, columns: int) -> int:
    """The largest r < nm / (n + m) (Wong et al., Eq. 41): the factors hold fewer numbers than V.

    The paper takes 7 views and 180 people for n and m, which gives its rank of 6.

    >>> largest_rank(7, 180)
    6
    """
    return (rows * columns - 1) // (rows + columns)


def factorise(v: Tensor, rank: int, iterations: int) -> tuple[Tensor, Tensor]:
    """Codes ``(..., N, rank)`` and unit-length bases ``(..., rank, D)`` whose product nears ``v``.

    The start is fixed, and the same for every row of ``v``, so their order does not matter.
    """
    seeded = torch.Generator().manual_seed(0)
    bases = torch.rand(rank, v.shape[-1], generator=seeded, dtype=torch.float32).to(v)
    bases = bases.expand(*v.shape[:-2], -1, -1)
    codes = v.new_ones(*v.shape[:-1], rank)
    for _ in range(iterations):
        codes = multiplicative_update(codes, v @ bases.mT, bases @ bases.mT)
        bases = multiplicative_update(bases.mT, (codes.mT @ v).mT, codes.mT @ codes).mT
    lengths = bases.norm(dim=-1, keepdim=True).clamp_min(TINY)
    return codes * lengths.mT, bases / lengths


def multiplicative_update(factor: Tensor, target: Tensor, gram: Tensor) -> Tensor:
    """One step that cannot raise the squared error, and keeps ``factor`` positive."""
    return (factor * target / (factor @ gram + TINY)).clamp_min(TINY)


def code(v: Tensor, bases: Tensor, iterations: int) -> Tensor:
    """The non-negative codes of ``v`` against fixed ``bases``."""
    target, gram = v @ bases.mT, bases @ bases.mT
    codes = torch.ones_like(target)
    for _ in range(iterations):
        codes = multiplicative_update(codes, target, gram)
    return codes
