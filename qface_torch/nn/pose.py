"""A coarse search for the tilt, size and position that bring a probe into line with references."""

import itertools
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .resample import blur, constant, gaussian_matrix, project
from .stage import Natural, NonNegative, Positive, Stage

Size = tuple[int, int]
Grid = tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
STILL: Grid = ((0.0,), (1.0,), (0.0,))

ROUGH_STEP, FINE_STEP = 4.0, 2.6  # cells between the points of a sketch
ROUGH_FADE, FINE_FADE = 0.8, 1.5  # σ of a sketch's fade, in half widths
RELUCTANCE = 0.01  # the cosine that a pose gives up for each setting at its extreme
SOFTNESS = 0.03  # in cosine
CROWD = 24  # the rank of a reference that is surely someone else's
NUDGES = (0, -1, 1)  # cells


class Posed(NamedTuple):
    maps: Tensor  # (B, C, h, w)
    sketches: Tensor  # (B, 6, C, h', w'): as given; posed; posed and nudged up, down, left, right


class PoseSearch(Stage):
    """Turn, zoom and shift each ``(B, C, h, w)`` feature map to suit the references.

    Every pose on the grid (``angles`` in degrees, ``shifts`` in cells along each axis) is tried
    on rough sketches of the maps. The ``tries`` best references each propose a pose, and finer
    sketches pick one of those if it beats no change by ``margin``. A map that already suits one
    reference better than the crowd, by ``decisive``, is left alone.
    """

    angles: tuple[float, ...] = (-11.0, 0.0, 11.0)
    zooms: tuple[Positive, ...] = (0.85, 1.0, 1.17)
    shifts: tuple[float, ...] = (-2.0, 0.0, 2.0)
    tries: Natural = 2
    margin: NonNegative = 0.025
    decisive: Positive = 0.26

    def anchors(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """What ``forward`` needs of the references: their rough and their fine sketches."""
        return _rough_sketches(maps, STILL)[:, 0], sketch(maps).flatten(1)

    def forward(
        self, maps: Tensor, rough: Tensor, fine: Tensor, barred: Tensor | None = None
    ) -> Posed:
        """``barred`` is a ``(B, references)`` mask of those that a map may not use."""
        given = sketch(maps.detach(), NUDGES)  # (B, 9, C, h', w')
        cosines = _cosines(given[:, :1], fine, barred)[:, 0]
        ranked = cosines.topk(min(CROWD, len(fine))).values
        searched = (ranked[:, 0] - ranked[:, -1].clamp_min(0) < self.decisive).nonzero()[:, 0]
        posed = given
        if self.tries and len(searched):
            some, barred = maps[searched], None if barred is None else barred[searched]
            points = self._proposals(some.detach(), rough, barred)
            moved = F.grid_sample(some, points, align_corners=False).unflatten(3, maps.shape[2:])
            sketches = sketch(moved.detach().transpose(1, 2), NUDGES)  # (S, tries, 9, C, h', w')
            merit, best = _cosines(sketches[:, :, 0], fine, barred).amax(2).max(1)
            better = (merit > ranked[searched, 0] + self.margin).nonzero()[:, 0]
            maps = maps.index_copy(0, searched[better], moved[better, :, best[better]])
            posed = given.index_copy(0, searched[better], sketches[better, best[better]])
        return Posed(maps, torch.cat([given[:, :1], posed[:, :4], posed[:, 6:7]], 1))

    def _proposals(self, maps: Tensor, rough: Tensor, barred: Tensor | None) -> Tensor:
        """A sampling grid ``(B, tries, h × w, 2)`` for each proposed pose."""
        grid = (self.angles, self.zooms, self.shifts)
        transforms, departure = (t.to(maps) for t in poses(grid, maps.shape[-2:]))
        matches = project(_rough_sketches(maps, grid), rough).sub_(
            departure[:, None], alpha=RELUCTANCE
        )
        best = matches.amax(1)
        best = best if barred is None else best.masked_fill(barred, -1)
        best = best.topk(min(self.tries, len(rough))).indices
        # A soft choice lands between the points of the grid.
        votes = (matches.take_along_dim(best[:, None], 2) / SOFTNESS).softmax(1)
        proposed = (votes.mT @ transforms.flatten(1)).view(*best.shape, 2, 3)
        return (proposed @ _cell_centres(maps.shape[-2:], maps.dtype, maps.device)).mT


def _cosines(sketches: Tensor, fine: Tensor, barred: Tensor | None) -> Tensor:
    cosines = project(sketches.flatten(2), fine)
    return cosines if barred is None else cosines.masked_fill(barred[:, None], -1)


@constant
def _cell_centres(size: Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    """``(3, h × w)``: x, y and 1 for each cell, as ``grid_sample`` measures them."""
    points = F.affine_grid(torch.eye(2, 3)[None], [1, 1, *size], align_corners=False)
    return F.pad(points.view(-1, 2), (0, 1), value=1).T.contiguous().to(device, dtype)


def sketch(maps: Tensor, nudges: tuple[int, ...] = (0,)) -> Tensor:
    """``(..., C, h, w)`` maps blurred, sampled sparsely and faded toward their edges.

    There is one of unit length for each pair of ``nudges``: ``(..., nudges², C, h', w')``.
    """
    rows, columns = (_sketch_matrix(n, nudges, maps.dtype, maps.device) for n in maps.shape[-2:])
    small = (
        (rows @ (maps @ columns.T))
        .unflatten(-1, (len(nudges), -1))
        .unflatten(-3, (len(nudges), -1))
    )
    small = small.movedim((-4, -2), (-5, -4)).flatten(-5, -4)
    return small / (torch.linalg.vector_norm(small, dim=(-3, -2, -1), keepdim=True) + 1e-12)


@constant
def _sketch_matrix(
    length: int, nudges: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    points = max(1, round(length / FINE_STEP))
    weights = gaussian_matrix(length, points, 0.38 * FINE_STEP, 1.0, dtype, device)
    weights = weights * _fade(points, FINE_FADE).to(weights)[:, None]
    return torch.cat([weights.roll(nudge, 1) for nudge in nudges])


def _fade(points: int, width: float) -> Tensor:
    return torch.exp(-0.5 * (torch.linspace(-1, 1, points) / width) ** 2)


def _rough_sketches(maps: Tensor, grid: Grid) -> Tensor:
    """``(B, poses, D)`` unit vectors. All maps share the sampling, so it is one sparse product."""
    count, channels, height, width = maps.shape
    smooth = blur(maps, 0.35 * ROUGH_STEP).reshape(count * channels, -1).T.contiguous()
    cells, weights = _sampling(grid, (height, width), maps.dtype, maps.device)
    samples = F.embedding_bag(cells.flatten(0, 1), smooth, per_sample_weights=weights, mode="sum")
    posed = samples.view(*cells.shape[:2], count, channels).permute(2, 0, 1, 3).flatten(2)
    return F.normalize(posed, dim=2)


@constant
def poses(grid: Grid, size: Size) -> tuple[Tensor, Tensor]:
    """Each pose as an ``affine_grid`` matrix for a map of ``size``, and how far it departs."""
    angles, zooms, shifts = grid
    table = torch.tensor(list(itertools.product(angles, map(math.log, zooms), shifts, shifts)))
    angle, zoom = table[:, 0].deg2rad(), table[:, 1].exp()
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    in_cells = torch.stack([cos, -sin, table[:, 2], sin, cos, table[:, 3]], 1).view(-1, 2, 3)
    half = torch.tensor([size[1] / 2, size[0] / 2, 1])
    departure = (table / table.abs().amax(0).clamp_min(1e-9)).square()
    return in_cells * half / half[:2, None], departure @ table.new_tensor([1, 1, 0.3, 0.3])


@constant
def _sampling(
    grid: Grid, size: Size, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The four cells, and their bilinear weights, behind each point of each pose's rough sketch."""
    transforms = poses(grid, size)[0]
    rows, columns = (max(1, round(n / ROUGH_STEP)) for n in size)
    points = F.affine_grid(transforms, [len(transforms), 1, rows, columns], align_corners=False)
    extent = torch.tensor([size[1], size[0]])
    position = ((points + 1) * extent - 1)[..., None, :] / 2
    corners = position.floor() + torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    inside = ((corners >= 0) & (corners < extent)).all(-1)
    fade = _fade(rows, ROUGH_FADE)[:, None, None] * _fade(columns, ROUGH_FADE)[:, None]
    weights = (1 - (position - corners).abs()).prod(-1) * inside * fade
    cells = (corners[..., 1] * size[1] + corners[..., 0]).long() * inside
    return cells.flatten(1, 2).to(device), weights.view(-1, 4).to(device, dtype)
