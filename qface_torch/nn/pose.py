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


class Grid(NamedTuple):
    """The poses to try: every mix of an angle, a zoom, a shift across and a shift down."""

    angles: tuple[float, ...] = (0.0,)
    zooms: tuple[float, ...] = (1.0,)
    shifts: tuple[float, ...] = (0.0,)


ROUGH_STEP = 4.0  # cells between the points of a rough sketch
ROUGH_BLUR = 0.35 * ROUGH_STEP  # σ in cells, so that neighbouring points just overlap
ROUGH_FADE = 0.8  # σ of its fade toward the edges, in half widths
FINE_STEP = 2.6  # the same three, for the sketch that a template stores
FINE_BLUR = 0.38 * FINE_STEP
FINE_FADE = 1.5
POSE_PENALTY = 0.01  # the cosine that a pose loses for an extreme angle, or an extreme zoom
SHIFT_PENALTY = 0.3  # the share of that which an extreme shift loses
TEMPERATURE = 0.03  # in cosine, of the soft choice among poses
IMPOSTOR_RANK = 24  # the rank of a reference that is surely someone else's
NUDGES = (0, -1, 1)  # cells, along each axis
# Of the nine pairs of nudges, those along one axis at most. The first is no nudge.
STRAIGHT = tuple(n for n, pair in enumerate(itertools.product(NUDGES, NUDGES)) if 0 in pair)


class Posed(NamedTuple):
    """Probes after the pose search."""

    maps: Tensor  # (B, C, h, w)
    sketches: Tensor  # (B, 6, C, h', w'): as given; posed; posed and nudged in four directions


class PoseSearch(Stage):
    """Turn, zoom and shift each ``(B, C, h, w)`` feature map to suit the references.

    Every pose on a grid is tried on rough sketches of the maps. The best references each propose
    a pose, and finer sketches choose among those.

    Args:
        angles, zooms, shifts: the grid, in degrees, factors, and cells along each axis.
        tries: how many references propose a pose. 0 turns the search off.
        margin: the cosine by which a pose must beat no change.
        decisive: a map that suits one reference better than an impostor by this is left alone.
    """

    angles: tuple[float, ...] = (-11.0, 0.0, 11.0)
    zooms: tuple[Positive, ...] = (0.85, 1.0, 1.17)
    shifts: tuple[float, ...] = (-2.0, 0.0, 2.0)
    tries: Natural = 2
    margin: NonNegative = 0.025
    decisive: Positive = 0.26

    def anchors(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """What ``forward`` needs of the references: their rough and their fine sketches."""
        return _rough_sketches(maps, Grid())[:, 0], sketch(maps).flatten(1)

    def forward(
        self, maps: Tensor, rough: Tensor, fine: Tensor, barred: Tensor | None = None
    ) -> Posed:
        """``barred`` is a ``(B, references)`` mask of those that a map may not use."""
        sketches = sketch(maps.detach(), NUDGES)  # (B, 9, C, h', w')
        given = sketches[:, :1]
        ranked = _cosines(given, fine, barred)[:, 0].topk(min(IMPOSTOR_RANK, len(fine))).values
        unposed = ranked[:, 0]
        impostor = ranked[:, -1].clamp_min(0)
        unsure = (unposed - impostor < self.decisive).nonzero()[:, 0]
        if self.tries and len(unsure):
            barred = None if barred is None else barred[unsure]
            proposals = self._proposals(maps[unsure], rough, barred)  # (S, tries, C, h, w)
            cosines = _cosines(sketch(proposals.detach()), fine, barred)
            posed, best = cosines.amax(2).max(1)
            improved = (posed > unposed[unsure] + self.margin).nonzero()[:, 0]
            if len(improved):
                winners = proposals[improved, best[improved]]
                maps = maps.index_copy(0, unsure[improved], winners)
                sketches = sketches.index_copy(
                    0, unsure[improved], sketch(winners.detach(), NUDGES)
                )
        return Posed(maps, torch.stack([given[:, 0], *(sketches[:, n] for n in STRAIGHT)], 1))

    def _proposals(self, maps: Tensor, rough: Tensor, barred: Tensor | None) -> Tensor:
        """``(B, tries, C, h, w)``: each map in the pose that each of its best references asks."""
        size = maps.shape[-2:]
        grid = Grid(self.angles, self.zooms, self.shifts)
        transforms, departures = (table.to(maps) for table in poses(grid, size))
        cosines = project(_rough_sketches(maps.detach(), grid), rough)  # (B, poses, references)
        cosines.sub_(departures[:, None], alpha=POSE_PENALTY)
        merits = cosines.amax(1)
        if barred is not None:
            merits = merits.masked_fill(barred, -1)
        proposers = merits.topk(min(self.tries, len(rough))).indices
        # A soft choice lands between the points of the grid.
        votes = (cosines.take_along_dim(proposers[:, None], 2) / TEMPERATURE).softmax(1)
        proposed = (votes.mT @ transforms.flatten(1)).view(*proposers.shape, 2, 3)
        points = (proposed @ _cell_centres(size, maps.dtype, maps.device)).mT
        return F.grid_sample(maps, points, align_corners=False).unflatten(3, size).transpose(1, 2)


def _cosines(sketches: Tensor, fine: Tensor, barred: Tensor | None) -> Tensor:
    """``(B, n, references)``, for ``n`` sketches of each probe."""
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
    small = rows @ (maps @ columns.T)
    small = small.unflatten(-1, (len(nudges), -1))
    small = small.unflatten(-3, (len(nudges), -1))  # (..., C, nudge down, h', nudge across, w')
    small = small.movedim((-4, -2), (-5, -4)).flatten(-5, -4)
    return small / (torch.linalg.vector_norm(small, dim=(-3, -2, -1), keepdim=True) + 1e-12)


@constant
def _sketch_matrix(
    length: int, nudges: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """``(nudges × points, length)``: one axis of :func:`sketch`."""
    points = max(1, round(length / FINE_STEP))
    weights = gaussian_matrix(length, points, FINE_BLUR, 1.0, dtype, device)
    weights = weights * _fade(points, FINE_FADE).to(weights)[:, None]
    return torch.cat([weights.roll(nudge, 1) for nudge in nudges])


def _fade(points: int, width: float) -> Tensor:
    return torch.exp(-0.5 * (torch.linspace(-1, 1, points) / width) ** 2)


def _rough_sketches(maps: Tensor, grid: Grid) -> Tensor:
    """``(B, poses, D)`` unit vectors. All maps share the sampling, so it is one sparse product."""
    count, channels, height, width = maps.shape
    smooth = blur(maps, ROUGH_BLUR).reshape(count * channels, -1).T.contiguous()
    cells, weights = _sampling(grid, (height, width), maps.dtype, maps.device)
    samples = F.embedding_bag(cells.flatten(0, 1), smooth, per_sample_weights=weights, mode="sum")
    posed = samples.view(*cells.shape[:2], count, channels).permute(2, 0, 1, 3).flatten(2)
    return F.normalize(posed, dim=2)


@constant
def poses(grid: Grid, size: Size) -> tuple[Tensor, Tensor]:
    """Each pose as an ``affine_grid`` matrix for a map of ``size``, and how far it departs."""
    mixes = itertools.product(grid.angles, map(math.log, grid.zooms), grid.shifts, grid.shifts)
    table = torch.tensor(list(mixes))
    degrees, log_zoom, across, down = table.T
    cos = log_zoom.exp() * degrees.deg2rad().cos()
    sin = log_zoom.exp() * degrees.deg2rad().sin()
    in_cells = torch.stack([cos, -sin, across, sin, cos, down], 1).view(-1, 2, 3)
    half = torch.tensor([size[1] / 2, size[0] / 2, 1])
    extremeness = (table / table.abs().amax(0).clamp_min(1e-9)).square()
    departures = extremeness @ table.new_tensor([1, 1, SHIFT_PENALTY, SHIFT_PENALTY])
    return in_cells * half / half[:2, None], departures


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
