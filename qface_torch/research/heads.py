"""Seeded, shaded, textured 3-D heads. They test speed and plumbing, never accuracy."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class Head:
    """A surface of radius r(height, angle) about a vertical axis, with a colour at each point.

    Lengths are in half image widths, and heights run from −1 at the top to 1.
    """

    def __init__(self, seed: int, size: int = 256) -> None:
        self.size = size
        self._random = np.random.default_rng([seed, 2013])
        self._height = torch.linspace(-1, 1, size)[:, None]
        self._angle = torch.arange(-size, size) * math.pi / size
        eyes, nose, mouth = self._near(-0.14, 0.04), self._near(0.12, 0.04), self._near(0.36, 0.04)
        self.radius = self._shape(eyes, nose, mouth)
        self.colour = self._skin(eyes, nose, mouth)

    def render(self, yaws: Sequence[float], light: float = 0.3) -> np.ndarray:
        """``(len(yaws), size, size, 3)`` uint8 views, lit from ``light`` radians to one side."""
        size, turns = self.size, torch.tensor(yaws, dtype=torch.float32).deg2rad()[:, None, None]
        # Walk each row of the surface from the camera's side outward. The first point to reach
        # a column is the one seen there.
        steps = torch.arange(round(0.62 * size))
        columns = torch.linspace(-1, 1, size)[size // 2 :].expand(len(yaws), size, -1).contiguous()
        front = size - (turns * size / math.pi).round().long()
        halves = []
        for side in (-1, 1):
            around = ((front + side * steps) % (2 * size)).expand(-1, size, -1)
            radius = self.radius.expand(len(yaws), -1, -1).gather(2, around)
            reach = (radius * torch.sin(steps * math.pi / size)).cummax(2).values
            step = torch.searchsorted(reach, columns + 1e-6)
            seen = around.gather(2, step.clamp_max(len(steps) - 1))
            halves.append(torch.where(step < len(steps), seen, -1))
        seen = torch.cat([halves[0].flip(2)[..., : size // 2], halves[1]], 2)
        points = (torch.arange(size)[:, None] * 2 * size + seen.clamp_min(0)).flatten()
        surface = self._surface().index_select(0, points).view(*seen.shape, 6)
        lamp = light - turns
        facing = surface[..., 3] * lamp.sin() + surface[..., 4] * lamp.cos() + 0.3 * surface[..., 5]
        shade = (0.3 + 0.7 * facing.clamp(0, 1)) * (seen >= 0)
        return (surface[..., :3] * shade[..., None] * 255).clamp(0, 255).byte().numpy()

    def _surface(self) -> Tensor:
        """Colour and unit normal (across, forward, up) at each point, ``(points, 6)``."""
        down, around = torch.gradient(self.radius, spacing=(2 / self.size, math.pi / self.size))
        lean, sin, cos = around / (self.radius + 0.01), self._angle.sin(), self._angle.cos()
        length = (1 + lean**2 + down**2).sqrt()
        normal = [(sin - lean * cos) / length, (cos + lean * sin) / length, down / length]
        return torch.stack([*self.colour, *normal], -1).view(-1, 6)

    def _shape(self, eyes: float, nose: float, mouth: float) -> Tensor:
        near, spot, y = self._near, self._spot, self._height
        skull = (1 - ((y + 0.08) / near(0.76, 0.05)).abs() ** near(2.6, 0.4)).clamp_min(0).sqrt()
        width = 1 / torch.hypot(
            self._angle.sin() / near(0.48, 0.05), self._angle.cos() / near(0.58, 0.04)
        )
        relief = (
            near(0.13, 0.04) * spot(nose - 0.03, 0, near(0.1, 0.025), near(0.15, 0.04))
            + near(0.03, 0.02) * spot(mouth, 0, 0.06, 0.3)
            + near(0.06, 0.04) * spot(mouth + 0.2, 0, 0.09, 0.45)
            + near(0.06, 0.03) * spot(eyes + 0.12, 1.6, near(0.11, 0.03), 0.1)
            - near(0.04, 0.02) * spot(eyes, 0.42, 0.07, 0.25)
        )
        head = skull * (width + relief + 0.012 * self._noise(1, 6)[0])
        return torch.maximum(head, near(0.27, 0.04) * (y > 0.2) * (1 - 0.25 * self._angle.cos()))

    def _skin(self, eyes: float, nose: float, mouth: float) -> Tensor:
        near, spot = self._near, self._spot
        tone = near(0.75, 0.2) * torch.tensor([1, near(0.76, 0.07), near(0.63, 0.1)])
        grain = 0.04 * self._noise(3, 5) + 0.06 * self._noise(1, 14) + 0.04 * self._noise(1, 40)
        colour = tone[:, None, None] * (1 + grain)
        apart, hair = near(0.42, 0.06), near(0.2, 0.15) * torch.tensor([1, 0.8, 0.6])
        iris = torch.tensor([near(0.2, 0.15) for _ in range(3)])
        for mark, paint in [
            (spot(eyes - near(0.11, 0.025), apart, near(0.02, 0.008), near(0.2, 0.05)), hair),
            (spot(eyes, apart, near(0.028, 0.008), near(0.14, 0.03)), torch.full((3,), 0.9)),
            (spot(eyes, apart, 0.028, 0.06), iris),
            (spot(nose + 0.06, 0.09, 0.015, 0.05), tone * 0.4),
            (
                spot(mouth, 0, near(0.03, 0.012), near(0.27, 0.07)),
                tone * torch.tensor([0.85, 0.5, 0.55]),
            ),
        ]:
            colour = torch.lerp(colour, paint[:, None, None], (1.6 * mark).clamp_max(1))
        return colour

    def _near(self, middle: float, spread: float) -> float:
        return float(self._random.uniform(middle - spread, middle + spread))

    def _spot(self, height: float, angle: float, tall: float, wide: float) -> Tensor:
        """A Gaussian spot at ±``angle``."""
        down, around = (self._height - height) / tall, (self._angle.abs() - angle) / wide
        return torch.exp(-down.square().clamp_max(30)) * torch.exp(-around.square().clamp_max(30))

    def _noise(self, channels: int, cells: int) -> Tensor:
        coarse = torch.from_numpy(
            self._random.standard_normal((1, channels, cells, 2 * cells), "f")
        )
        return F.interpolate(coarse, (self.size, 2 * self.size), mode="bilinear")[0]
