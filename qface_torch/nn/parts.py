"""Correlation by parts: each patch of a face finds its own peak."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..basics.errors import require
from .resample import blur, constant
from .stage import Count, Natural, Positive, Stage

MAP_RMS = 20.0  # the scale of the maps, chosen so that they round to 8 bits
PATCH = 4  # cells: about the size of an eye
DAMPING = 0.02  # the share of the mean energy below which a patch is mostly noise
PLAIN_BLUR = 2.0  # cells: half a patch, which leaves its outline and none of its detail
PROBES_AT_ONCE = 8  # keeps their patches in the processor's cache


class Comparison(NamedTuple):
    """A batch of probes, each against its own K references. All values are cosines."""

    peaks: Tensor  # (B, K): the mean of ``parts``
    aligned: Tensor  # (B, K): the probe against each reference bent to fit it
    gram: Tensor  # (B, K, K): those bent references against each other
    parts: Tensor  # (B, K, rows, columns): each patch at its own best shift

    def only(self, usable: Tensor) -> "Comparison":
        """As if the references outside the ``(B, K)`` mask had not been compared."""
        least = self.peaks.masked_fill(~usable, 1).amin(1, keepdim=True)
        return Comparison(
            peaks=torch.where(usable, self.peaks, least),
            aligned=self.aligned * usable,
            gram=self.gram * (usable[:, :, None] & usable[:, None]),
            parts=self.parts.masked_fill(~usable[:, :, None, None], -1),
        )


def standardised(maps: Tensor) -> Tensor:
    """``(N, C, h, w)`` maps at the scale that the correlator expects."""
    return maps * (MAP_RMS * (maps.square().mean((1, 2, 3), keepdim=True) + 1e-12).rsqrt())


def patch_plainness(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Each patch's cosine with a blurred copy of its map, and its energy, where 1 is the average.

    Blurring leaves what any face in such a picture would share, so the cosine is close to the peak
    that a stranger reaches. ``(B, C, h, w)`` standardised maps give two ``(B, h / 4, w / 4)``.
    """
    smooth = blur(maps, PLAIN_BLUR)
    products = torch.stack([maps * smooth, maps * maps, smooth * smooth], 1).mean(2)
    shared, own, blurred = F.avg_pool2d(products, PATCH, ceil_mode=True).unbind(1)
    floor = DAMPING * MAP_RMS**2
    return shared * ((own + floor) * (blurred + floor)).rsqrt(), own / MAP_RMS**2


def plainness(maps: Tensor) -> Tensor:
    """The mean of :func:`patch_plainness`, ``(B, 1)``: high for a head on a plain wall."""
    return patch_plainness(maps)[0].mean((1, 2))[:, None]


class PartsCorrelator(Stage):
    """Normalised multi-channel correlation of ``patch``-cell squares.

    Each moves up to ``reach_down`` and ``reach_across`` cells; a head turns more than it nods.
    ``damping`` quietens patches with less than that share of the mean energy.
    """

    patch: Count = PATCH
    reach_down: Natural = 3
    reach_across: Natural = 3
    damping: Positive = DAMPING

    def forward(self, probes: Tensor, references: Tensor, chosen: Tensor) -> Comparison:
        """Compare ``(B, C, h, w)`` probes with the ``chosen`` ``(B, K)`` of ``references``.

        The references, ``(N, C, h, w)``, may be 8-bit.
        """
        require(
            self.patch <= min(probes.shape[2:]),
            f"a patch of {self.patch} cells does not fit a map of {tuple(probes.shape[2:])}",
        )
        probes = self._padded(probes)
        references = self._padded(references)
        patches = self._windows(references)[:, :, :, self.reach_down, self.reach_across].flatten(3)
        if len(probes) <= PROBES_AT_ONCE:
            return self._compare(probes, chosen, references, patches)
        batches = zip(probes.split(PROBES_AT_ONCE), chosen.split(PROBES_AT_ONCE), strict=True)
        results = [self._compare(some, theirs, references, patches) for some, theirs in batches]
        return Comparison(*map(torch.cat, zip(*results, strict=True)))

    def _compare(
        self, probes: Tensor, chosen: Tensor, references: Tensor, patches: Tensor
    ) -> Comparison:
        """``probes`` and ``references`` are padded. ``patches`` is ``(N, rows, columns, D)``."""
        count, choices = chosen.shape
        grid = patches.shape[1:3]
        parts = grid.numel()
        shifts = (2 * self.reach_down + 1) * (2 * self.reach_across + 1)

        moved = self._windows(probes).reshape(count, parts, shifts, -1)
        gains = self._gains(moved)
        wanted = chosen[:, None] * parts + torch.arange(parts, device=probes.device)[:, None]
        fixed = patches.flatten(0, 2).index_select(0, wanted.flatten())
        fixed = fixed.view(count, parts, choices, -1).to(probes.dtype)
        planes = (moved @ fixed.mT) * gains  # (B, parts, shifts, K)
        # Channels-last pooling finds each peak and its place five times sooner than max() does.
        peaks, places = F.max_pool2d(planes.permute(0, 3, 1, 2), (1, shifts), return_indices=True)
        peaks = peaks * self._gains(fixed).transpose(1, 2)  # (B, K, parts, 1)

        bent = self._bent(references, chosen, places[..., 0], probes.dtype)
        unshifted = shifts // 2
        still = (moved[:, :, unshifted] * gains[:, :, unshifted]).view(count, 1, -1)
        return Comparison(
            peaks=peaks.mean((2, 3)),
            aligned=(still @ bent.mT)[:, 0] / parts,
            gram=bent @ bent.mT / parts,
            parts=peaks.reshape(count, choices, *grid),
        )

    def _bent(
        self, references: Tensor, chosen: Tensor, places: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """``(B, K, parts × D)``: each reference's unit patches, moved to where the probe has them.

        Where a reference's patch found the probe at +d, the probe's patch finds it near −d.
        """
        _, height, width, channels = references.shape
        reach = (self.reach_down, self.reach_across)
        starts = F.embedding(places, _lines((height, width), self.patch, reach, places.device))
        starts += (chosen * (height * width))[:, :, None, None]
        lines = references.flatten().unfold(0, self.patch * channels, channels)
        bent = lines.index_select(0, starts.flatten()).view(*places.shape, -1).to(dtype)
        gains = self._gains(bent)
        return (bent * gains if bent.requires_grad else bent.mul_(gains)).flatten(2)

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
