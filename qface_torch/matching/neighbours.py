"""Each face's closest others among very many, by the cosine of a short vector."""

import torch
from torch import Tensor

TILE = 1024  # vectors on each side of one product, which then stays in the cache


def nearest(vectors: Tensor, count: int) -> Tensor:
    """``(N, count)``: the rows of each vector's closest others."""
    found = []
    for start in range(0, len(vectors), TILE):
        products = vectors[start : start + TILE] @ vectors.T
        products.diagonal(start).fill_(-torch.inf)
        found.append(products.topk(count).indices)
    return torch.cat(found)


def closest_products(vectors: Tensor) -> Tensor:
    """``(N,)``: each vector's largest product with another. Each pair is multiplied once."""
    best = vectors.new_full((len(vectors),), -torch.inf)
    tiles = list(zip(vectors.split(TILE), best.split(TILE), strict=True))
    for number, (rows, best_of_rows) in enumerate(tiles):
        for columns, best_of_columns in tiles[number:]:
            products = rows @ columns.T
            if columns is rows:
                products.fill_diagonal_(-torch.inf)
            best_of_rows.clamp_(min=products.amax(1))
            best_of_columns.clamp_(min=products.amax(0))
    return best
