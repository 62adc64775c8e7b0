"""A table of templates that grows at the cost of the new rows, not of all of them."""

import torch
from torch import Tensor


class Rows:
    """Rows are only ever added after the last, so a tensor from ``all`` never changes."""

    def __init__(self, rows: Tensor | None = None) -> None:
        self._store = torch.empty(0) if rows is None else rows
        self._count = len(self._store)

    def all(self) -> Tensor:
        return self._store[: self._count]

    def add(self, rows: Tensor) -> None:
        end = self._count + len(rows)
        if end > len(self._store):
            larger = rows.new_empty(end + end // 4, *rows.shape[1:])
            if self._count:
                larger[: self._count] = self.all()
            self._store = larger
        self._store[self._count : end] = rows
        self._count = end
