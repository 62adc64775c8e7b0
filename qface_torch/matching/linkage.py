"""Joining faces into groups, the most alike first, with no table of every pair.

This is agglomeration in rounds (Monath et al., KDD 2021). A bar is lowered step by step, and at
each step every group joins the one most like it, if that likeness is above the bar.
"""

from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

Pairs = tuple[np.ndarray, np.ndarray]

STEPS = 24  # by which the bar comes down
PRODUCTS_AT_ONCE = 4_000_000
# Dividing the mean cosine between two groups by their means' lengths would allow for all the
# variety within each. Their square roots keep large groups of look-alikes apart.
LENGTH_POWER = 0.5


class Links(Protocol):
    """The likeness between groups of faces. A group is known by the number of its first face."""

    def closest(self, groups: np.ndarray, bar: float) -> Pairs:
        """The groups that are above ``bar`` with another, and the best such other for each."""


def agglomerate(links: Links, faces: int, highest: float, threshold: float) -> np.ndarray:
    """The group of each face, once the bar has come down from ``highest`` to ``threshold``."""
    groups = np.arange(faces)
    # The steps shrink toward the threshold, where the order of joining matters most.
    for bar in threshold + max(highest - threshold, 0) * np.linspace(1, 0, STEPS) ** 2:
        while len((pairs := links.closest(groups, bar))[0]):
            groups = joined(groups, pairs)
    return groups


def joined(groups: np.ndarray, pairs: Pairs) -> np.ndarray:
    """The group of each face, once these ``pairs`` of groups are one."""
    graph = sparse.coo_array((np.ones(len(pairs[0])), pairs), (len(groups), len(groups)))
    component = connected_components(graph, directed=False)[1]
    return np.unique(component, return_index=True)[1][component[groups]]


def best_above(table: sparse.coo_array, likeness: np.ndarray, bar: float) -> Pairs:
    """The rows of ``table`` with a ``likeness`` above ``bar``, and each one's best column."""
    above = np.flatnonzero((likeness > bar) & (table.row != table.col))
    best_first = above[likeness[above].argsort()[::-1]]
    rows, first = np.unique(table.row[best_first], return_index=True)
    return rows, table.col[best_first[first]]


class VectorLinks:
    """The mean cosine between two groups' unit ``vectors``, less each group's mean ``offset``.

    Each pair's cosine loses the product of its ``crowdings``, as a model's score does. A group's
    best other is kept until either changes, so most pairs are multiplied only once.
    """

    def __init__(self, vectors: Tensor, crowdings: Tensor, offsets: Tensor) -> None:
        self._sums = torch.column_stack([vectors, crowdings, offsets])
        self._sizes = torch.ones(len(vectors))
        self._points = self._sums.clone()  # each group's scaled mean and crowding, and its offset
        self._groups = np.arange(len(vectors))
        self._likeness = np.full(len(vectors), np.inf, np.float32)
        self._other = self._groups.copy()
        self._stale = np.ones(len(vectors), bool)

    def closest(self, groups: np.ndarray, bar: float) -> Pairs:
        self._join(groups)
        alive = groups == np.arange(len(groups))
        self._search(np.flatnonzero(alive & self._stale & (self._likeness > bar)), alive)
        found = np.flatnonzero(alive & (self._likeness > bar))
        return found, self._other[found]

    def _join(self, groups: np.ndarray) -> None:
        numbers = np.arange(len(groups))
        gone = torch.from_numpy(np.flatnonzero((self._groups == numbers) & (groups != numbers)))
        into = torch.from_numpy(groups)[gone]
        self._groups = groups
        self._sums.index_add_(0, into, self._sums[gone])
        self._sizes.index_add_(0, into, self._sizes[gone])
        grown = into.unique()
        means = self._sums[grown] / self._sizes[grown, None]
        means[:, :-1] /= means[:, :-2].norm(dim=1, keepdim=True).clamp_min(1e-6) ** LENGTH_POWER
        self._points[grown] = means
        changed = np.zeros(len(groups), bool)
        changed[gone.numpy()] = changed[grown.numpy()] = True
        self._stale |= changed | changed[self._other]
        self._likeness[grown.numpy()] = np.inf

    def _search(self, rows: np.ndarray, alive: np.ndarray) -> None:
        if not len(rows):
            return
        columns = np.flatnonzero(alive)
        others = self._points[torch.from_numpy(columns)]
        for some in np.array_split(rows, 1 + len(rows) * len(columns) // PRODUCTS_AT_ONCE):
            points = self._points[torch.from_numpy(some)]
            offsets = points[:, -1].clone().numpy()
            points[:, -2] *= -1  # so that the product takes away the pair's crowding,
            points[:, -1] = -1  # and the other's offset
            likeness = (points @ others.T).numpy()
            each = np.arange(len(some))
            likeness[each, np.searchsorted(columns, some)] = -np.inf
            best = likeness.argmax(1)
            self._likeness[some] = likeness[each, best] - offsets
            self._other[some] = columns[best]
        self._stale[rows] = False


class GraphLinks:
    """The mean of the ``scores`` between two groups, where each face has only its ``neighbours``'.

    A pair that could have been scored, but was not, counts as 0.
    """

    def __init__(self, scores: sparse.coo_array, neighbours: int) -> None:
        self._scores = scores
        self._neighbours = neighbours

    def closest(self, groups: np.ndarray, bar: float) -> Pairs:
        scores = self._scores
        sums = sparse.coo_array((scores.data, (groups[scores.row], groups[scores.col])))
        sums.sum_duplicates()
        sizes = np.bincount(groups)
        smaller, larger = np.sort([sizes[sums.row], sizes[sums.col]], axis=0)
        likeness = sums.data / (smaller * np.minimum(larger, self._neighbours))
        return best_above(sums, likeness, bar)
