"""A coarse search for the tilt, size and position that bring a probe into line with references."""

import functools
import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .resample import blur, project, resample
from .stage import Natural, NonNegative, Positive, Stage

Grid = tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
STILL: Grid = ((0.0,), (1.0,), (0.0,))

ROUGH_STEP, FINE_STEP = 4.0, 2.6  # cells between the points of a sketch
ROUGH_FADE, FINE_FADE = 0.8, 1.5  # σ of a sketch's fade, in half widths
RELUCTANCE = 0.01  # the cosine that a pose gives up for each setting at its extreme
SOFTNESS = 0.03  # in cosine


class PoseSearch(Stage):
    """Turn, zoom and shift each ``(B, C, h, w)`` feature map to suit the references.

    Every pose on the grid (``angles`` in degrees, ``shifts`` in cells along each axis) is tried
    on rough sketches of the maps. The ``tries`` best references each propose a pose, and finer
    sketches pick one of those, or no change unless it loses by ``margin``.
    """

    angles: tuple[float, ...] = (-11.0, 0.0, 11.0)
    zooms: tuple[Positive, ...] = (0.85, 1.0, 1.17)
    shifts: tuple[float, ...] = (-2.0, 0.0, 2.0)
    tries: Natural = 2
    margin: NonNegative = 0.02
    fine: float = 2.6

    def sketch(self, maps: Tensor) -> Tensor:
        """Each map blurred, sampled sparsely and faded toward its edges: unit length, still a map."""
        size = _sketch_size(maps, self.fine)
        small = resample(maps, size, 0.38 * self.fine) * _fade(size, FINE_FADE).to(maps)
        return F.normalize(small.flatten(1)).view_as(small)

    def anchors(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """What ``forward`` needs of the references: their rough and their fine sketches."""
        return _rough_sketches(maps, STILL)[:, 0], self.sketch(maps).flatten(1)

    def forward(self, maps: Tensor, rough: Tensor, fine: Tensor, barred: Tensor | None = None) -> Tensor:
        """The maps, posed. ``barred`` is a ``(B, references)`` mask of those a map may not use."""
        if not self.tries:
            return maps
        count = len(maps)
        bar = maps.new_zeros(1, 1, 1) if barred is None else -9.0 * barred[:, None]
        grid = (tuple(self.angles), tuple(self.zooms), tuple(self.shifts))
        transforms, departure = (t.to(maps) for t in poses(grid, maps.shape[-2:]))
        with torch.no_grad():
            matches = project(_rough_sketches(maps, grid), rough).sub_(RELUCTANCE * departure[:, None])
            best = (matches.amax(1, keepdim=True) + bar).topk(min(self.tries, len(rough))).indices
            # A soft choice lands between the points of the grid.
            votes = (matches.take_along_dim(best, 2) / SOFTNESS).softmax(1)
            proposed = (votes.mT @ transforms.flatten(1)).view(count, -1, 2, 3)
        tries = proposed.shape[1]
        points = F.affine_grid(proposed.flatten(0, 1), [count * tries, *maps.shape[1:]], False)
        posed = F.grid_sample(maps, points.view(count, -1, *points.shape[2:]), align_corners=False)
        options = torch.cat([maps[:, None], posed.unflatten(2, (tries, -1)).transpose(1, 2)], 1)
        with torch.no_grad():
            sketches = self.sketch(options.flatten(0, 1)).view(count, tries + 1, -1)
            merit = (sketches @ fine.T + bar).amax(2)
            merit[:, 0] += self.margin
        return options[torch.arange(count), merit.argmax(1)]


def _sketch_size(maps: Tensor, step: float) -> tuple[int, int]:
    return max(1, round(maps.shape[-2] / step)), max(1, round(maps.shape[-1] / step))


def _fade(size: tuple[int, int], width: float) -> Tensor:
    radius = torch.linspace(-1, 1, size[0])[:, None] ** 2 + torch.linspace(-1, 1, size[1]) ** 2
    return torch.exp(-radius / (2 * width**2))


def _rough_sketches(maps: Tensor, grid: Grid) -> Tensor:
    """``(B, poses, D)`` unit vectors. All maps share the sampling, so it is one sparse product."""
    count, channels, height, width = maps.shape
    size = _sketch_size(maps, ROUGH_STEP)
    smooth = blur(maps, 0.35 * ROUGH_STEP).reshape(count * channels, -1).T.contiguous()
    cells, weights = sampling(grid, (height, width), size)
    samples = F.embedding_bag(cells.to(maps.device), smooth, per_sample_weights=weights.to(maps), mode="sum")
    posed = samples.T.reshape(count, channels, -1, size[0] * size[1]).transpose(1, 2)
    return F.normalize(posed.flatten(2), dim=2)


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)
def poses(grid: Grid, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Each pose as an ``affine_grid`` matrix for a map of ``size``, and how far it departs."""
    angles, zooms, shifts = grid
    table = torch.tensor(
        list(itertools.product(angles, map(math.log, zooms), shifts, shifts)), dtype=torch.float64
    )
    angle, zoom = table[:, 0].deg2rad(), table[:, 1].exp()
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    in_cells = torch.stack([cos, -sin, table[:, 2], sin, cos, table[:, 3]], 1).view(-1, 2, 3)
    half = torch.tensor([size[1] / 2, size[0] / 2, 1])
    departure = (table / table.abs().amax(0).clamp_min(1e-9)).square()
    return in_cells * half / half[:2, None], departure @ table.new_tensor([1, 1, 0.3, 0.3])


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)
def sampling(grid: Grid, size: tuple[int, int], sketch: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """The four cells, and their bilinear weights, behind each point of each pose's sketch."""
    transforms = poses(grid, size)[0]
    points = F.affine_grid(transforms, [len(transforms), 1, *sketch], align_corners=False)
    extent = torch.tensor([size[1], size[0]])
    position = ((points + 1) * extent - 1)[..., None, :] / 2
    corners = position.floor() + torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
    inside = ((corners >= 0) & (corners < extent)).all(-1)
    weights = (1 - (position - corners).abs()).prod(-1) * inside * _fade(sketch, ROUGH_FADE)[..., None]
    cells = (corners[..., 1] * size[1] + corners[..., 0]).long() * inside
    return cells.reshape(-1, 4), weights.reshape(-1, 4)
