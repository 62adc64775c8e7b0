"""Correlation by parts: each patch of a face finds its own peak."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import require
from .resample import blur
from .stage import Count, Natural, Positive, Stage


MAP_RMS = 20.0  # the scale of the maps, chosen so that they round to 8 bits


class Comparison(NamedTuple):
    """A batch of probes, each against its own K references. All values are mean cosines."""

    peaks: Tensor  # (B, K): each patch at its own best shift
    aligned: Tensor  # (B, K): the probe against each reference bent to fit it
    gram: Tensor  # (B, K, K): those bent references against each other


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
        count, _, height, width = probes.shape
        require(
            self.patch <= min(height, width),
            f"a patch of {self.patch} cells does not fit a {height}×{width} feature map",
        )
        places = self._places(height, width, probes.device)  # (parts, shifts)
        parts, shifts = places.shape
        probe, reference = self._padded(probes), self._padded(references)
        area = probe.shape[1] * probe.shape[2]
        first = chosen[:, None] * area
        starts = torch.arange(count, device=probes.device)[:, None, None] * area + places

        moved, moved_gain = self._patches(probe, starts, probes.dtype)
        fixed, fixed_gain = self._patches(reference, first + places[:, shifts // 2, None], probes.dtype)
        peaks, best = ((fixed @ moved.mT) * moved_gain.mT).max(3)  # (B, parts, K)

        # Where a reference's patch found the probe at +d, the probe's patch finds it near −d.
        opposite = places.flip(1).expand(count, -1, -1).gather(2, best)
        bent, bent_gain = self._patches(reference, (first + opposite).mT, probes.dtype)
        bent = (bent * bent_gain if bent.requires_grad else bent.mul_(bent_gain)).flatten(2)
        still = (moved[:, :, shifts // 2] * moved_gain[:, :, shifts // 2]).view(count, 1, -1)
        return Comparison(
            (peaks * fixed_gain[..., 0]).mean(1), (still @ bent.mT)[:, 0] / parts, bent @ bent.mT / parts
        )

    def _padded(self, maps: Tensor) -> Tensor:
        """Channels last, so that each row of a patch is one run of memory."""
        margins = (0, 0, self.reach_across, self.reach_across, self.reach_down, self.reach_down)
        return F.pad(maps.permute(0, 2, 3, 1), margins).contiguous()

    def _places(self, height: int, width: int, device: torch.device) -> Tensor:
        """The first cell of each patch at each shift, in a flattened padded map."""
        row = width + 2 * self.reach_across
        cells = torch.arange((height + 2 * self.reach_down) * row, device=device).view(-1, row)
        windows = cells[: -self.patch + 1 or None, : -self.patch + 1 or None]
        windows = windows.unfold(0, 2 * self.reach_down + 1, self.patch)
        return windows.unfold(1, 2 * self.reach_across + 1, self.patch).flatten(2).flatten(0, 1)

    def _patches(self, padded: Tensor, starts: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The patch that begins at each cell in ``starts``, and the gain that normalises it."""
        _, _, row, channels = padded.shape
        runs = padded.flatten().unfold(0, self.patch * channels, channels)
        lines = starts[..., None] + row * torch.arange(self.patch, device=starts.device)
        patches = runs.index_select(0, lines.flatten()).view(*starts.shape, -1).to(dtype)
        energy = torch.linalg.vector_norm(patches, dim=-1, keepdim=True).square()
        return patches, (energy + self.damping * MAP_RMS**2 * patches.shape[-1]).rsqrt()
