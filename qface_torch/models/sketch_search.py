"""Searching all of ``model=qface``'s references by their sketches, which are cheap to compare."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..nn.resample import project
from .templates import Layout

POOL = 256  # references of a large gallery that get a second look
CHUNK = 4096  # references turned into floats at a time


class Shortlist(NamedTuple):
    """K references for each of B probes. Both fields are ``(B, K)``."""

    rows: Tensor
    mirrored: Tensor

    def at(self, places: Tensor) -> "Shortlist":
        """The references at ``(B, n)`` places in each probe's list."""
        return Shortlist(self.rows.gather(1, places), self.mirrored.gather(1, places))


class SketchSearch(NamedTuple):
    """The sketches within a gallery's ``templates``."""

    layout: Layout
    templates: Tensor

    def nearest(self, sketches: Tensor, bonus: Tensor, count: int) -> Shortlist:
        """Up to ``count`` references for each probe, the best first.

        Args:
            sketches: ``(B, variants, sides, D)``, of which the best variant counts. The first two
                variants are the probe as given and as posed. A second side is the mirror image.
            bonus: ``(B, references)``, added to the cosines.
        """
        pool_size = max(POOL, count)
        if len(self.templates) <= pool_size:
            pool = torch.arange(len(self.templates), device=bonus.device).expand_as(bonus)
            cosines = self._cosines(sketches, slice(None))
        else:
            pool = self._pool(sketches[:, :2].mean(1), bonus, pool_size)
            bonus = bonus.gather(1, pool)
            pairs = zip(sketches, pool, strict=True)
            cosines = torch.stack([self._cosines(probe, rows) for probe, rows in pairs])
        merits = (cosines.amax(1) + bonus[:, None]).flatten(1)  # the plain pool, then the mirrored
        places = merits.topk(min(count, merits.shape[1])).indices
        return Shortlist(pool.gather(1, places % pool.shape[1]), places >= pool.shape[1])

    def _pool(self, sketches: Tensor, bonus: Tensor, count: int) -> Tensor:
        """``(B, count)`` rows, found in one pass with one ``(B, sides, D)`` sketch a probe."""
        cosines = torch.cat([self._cosines(sketches, c).amax(1) for c in self._chunks()], 1)
        return cosines.add_(bonus).topk(count, sorted=False).indices

    def _cosines(self, sketches: Tensor, rows: Tensor | slice) -> Tensor:
        return project(sketches, self.layout.sketches(self.templates, rows))

    def _chunks(self) -> list[slice]:
        return [slice(start, start + CHUNK) for start in range(0, len(self.templates), CHUNK)]
