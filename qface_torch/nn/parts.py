"""Correlation by parts: each patch of a face finds its own peak."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import require
from .resample import blur, constant
from .stage import Count, Natural, Positive, Stage

MAP_RMS = 20.0  # the scale of the maps, chosen so that they round to 8 bits
PROBES_AT_ONCE = 8  # keeps their patches in the processor's cache


class Comparison(NamedTuple):
    """A batch of probes, each against its own K references. All values are mean cosines."""

    peaks: Tensor  # (B, K): each patch at its own best shift
    aligned: Tensor  # (B, K): the probe against each reference bent to fit it
    gram: Tensor  # (B, K, K): those bent references against each other

    def only(self, usable: Tensor) -> "Comparison":
        """As if the references outside the ``(B, K)`` mask had not been compared."""
        least = self.peaks.masked_fill(~usable, 1).amin(1, keepdim=True)
        gram = self.gram * (usable[:, :, None] & usable[:, None])
        return Comparison(torch.where(usable, self.peaks, least), self.aligned * usable, gram)


def standardised(maps: Tensor) -> Tensor:
    """``(N, C, h, w)`` maps at the scale that the correlator expects."""
    return maps * (MAP_RMS * (maps.square().mean((1, 2, 3), keepdim=True) + 1e-12).rsqrt())


def plainness(maps: Tensor) -> Tensor:
    """How well the patches of each map match a blurred copy of it, ``(B, 1)``.

    Blurring leaves what any face in such a picture would share, so this is close to the peak that
    a stranger reaches: high for a head on a plain wall, low for a tight crop.
    """
    smooth = blur(maps, 2.0)
    products = torch.stack([maps * smooth, maps * maps, smooth * smooth], 1).mean(2)
    both, own, blurred = F.avg_pool2d(products, 4, ceil_mode=True).unbind(1)
    floor = 0.02 * MAP_RMS**2
    return (both * ((own + floor) * (blurred + floor)).rsqrt()).mean((1, 2))[:, None]


class PartsCorrelator(Stage):
    """Normalised multi-channel correlation of ``patch``-cell squares.

    Each moves up to ``reach_down`` and ``reach_across`` cells; a head turns more than it nods.
    ``damping`` quietens patches with less than that share of the mean energy.
    """

    patch: Count = 4
    reach_down: Natural = 3
    reach_across: Natural = 3
    damping: Positive = 0.02

    def forward(self, probes: Tensor, references: Tensor, chosen: Tensor) -> Comparison:
        """Compare ``(B, C, h, w)`` probes with the ``chosen`` ``(B, K)`` of ``references``.

        The references, ``(N, C, h, w)``, may be 8-bit.
        """
        require(
            self.patch <= min(probes.shape[2:]),
            f"a patch of {self.patch} cells does not fit a map of {tuple(probes.shape[2:])}",
        )
        probes, references = self._padded(probes), self._padded(references)
        fixed = self._windows(references)[:, :, :, self.reach_down, self.reach_across]
        fixed = fixed.flatten(3).flatten(1, 2)  # (N, parts, D)
        batches = zip(probes.split(PROBES_AT_ONCE), chosen.split(PROBES_AT_ONCE), strict=True)
        results = [self._compare(some, theirs, references, fixed) for some, theirs in batches]
        return Comparison(*map(torch.cat, zip(*results, strict=True)))

    def _compare(
        self, probes: Tensor, chosen: Tensor, references: Tensor, fixed: Tensor
    ) -> Comparison:
        lines = _lines(
            probes.shape[1:3], self.patch, (self.reach_down, self.reach_across), probes.device
        )
        (count, choices), shifts = (
            chosen.shape,
            (2 * self.reach_down + 1) * (2 * self.reach_across + 1),
        )
        parts = len(lines) // shifts
        moved = self._windows(probes).reshape(count, parts, shifts, -1)
        part = torch.arange(parts, device=probes.device)
        fixed = fixed.flatten(0, 1).index_select(
            0, (chosen[:, None] * parts + part[:, None]).flatten()
        )
        fixed = fixed.view(count, parts, choices, -1).to(probes.dtype)
        gains = self._gains(moved)
        planes = ((moved @ fixed.mT) * gains).view(count, parts, shifts, choices)
        # Channels-last pooling finds each peak and its place five times sooner than max() does.
        peaks, best = F.max_pool2d(planes.permute(0, 3, 1, 2), (1, shifts), return_indices=True)
        peaks = (peaks * self._gains(fixed).transpose(1, 2)).mean((2, 3))

        # Where a reference's patch found the probe at +d, the probe's patch finds it near −d.
        starts = F.embedding(best[..., 0], lines)
        starts += (chosen * references.shape[1] * references.shape[2])[:, :, None, None]
        runs = references.flatten().unfold(0, self.patch * probes.shape[3], probes.shape[3])
        bent = (
            runs.index_select(0, starts.flatten()).view(count, choices, parts, -1).to(probes.dtype)
        )
        bent = (
            bent * self._gains(bent) if bent.requires_grad else bent.mul_(self._gains(bent))
        ).flatten(2)
        still = (moved[:, :, shifts // 2] * gains[:, :, shifts // 2]).view(count, 1, -1)
        return Comparison(peaks, (still @ bent.mT)[:, 0] / parts, bent @ bent.mT / parts)

    def _padded(self, maps: Tensor) -> Tensor:
        """Channels last, so that each row of a patch is one run of memory."""
        margins = (0, 0, self.reach_across, self.reach_across, self.reach_down, self.reach_down)
        return F.pad(maps.permute(0, 2, 3, 1), margins).contiguous()

    def _windows(self, padded: Tensor) -> Tensor:
        return _windows(padded, self.patch, (self.reach_down, self.reach_across))

    def _gains(self, patches: Tensor) -> Tensor:
        """What brings each patch to about unit length."""
        energy = torch.linalg.vector_norm(patches, dim=-1, keepdim=True).square()
        return (energy + self.damping * MAP_RMS**2 * patches.shape[-1]).rsqrt()


def _windows(padded: Tensor, patch: int, reach: tuple[int, int]) -> Tensor:
    """``(N, H, W, C)`` viewed as (N, part y, part x, shift y, shift x, row, column, C)."""
    patches = padded.unfold(1, patch, 1).unfold(2, patch, 1)
    shifted = patches.unfold(1, 2 * reach[0] + 1, patch).unfold(2, 2 * reach[1] + 1, patch)
    return shifted.permute(0, 1, 2, 6, 7, 4, 5, 3)


@constant
def _lines(
    size: tuple[int, int], patch: int, reach: tuple[int, int], device: torch.device
) -> Tensor:
    """``(parts × shifts, patch)``: the cell at which each row of a patch begins, shifted back."""
    cells = torch.arange(size[0] * size[1], device=device).view(1, *size, 1)
    return _windows(cells, patch, reach)[0, ..., 0, 0].flip(2, 3).flatten(0, 3)
