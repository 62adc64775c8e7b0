"""Fixed features of ``(..., C, H, W)`` images: they depend on no gallery and no training."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .resample import blur, constant, resample, to_grey
from .stage import Count, Fraction, Positive, Stage

PIXELS = (-2, -1)
PROFILE_ROWS, PROFILE_QUANTILES = 14, 6


def sides_of(maps: Tensor, features: nn.Module, mirrored: bool) -> list[Tensor]:
    """``maps`` and, if ``mirrored`` and ``features`` knows how, their mirror images."""
    mirror = getattr(features, "mirror", None) if mirrored else None
    return [maps, mirror(maps)] if mirror else [maps]


def relative_log(images: Tensor, floor: float) -> Tensor:
    """The log of brightness relative to the image's mean. Signed input is first lifted to 0."""
    lifted = images - images.amin((-3, -2, -1), keepdim=True).clamp_max(0)
    return (lifted / (lifted.mean((-3, -2, -1), keepdim=True) + 1e-6) + floor).log()


def oriented_energy(image: Tensor, sigma: float, cell: int) -> tuple[Tensor, Tensor]:
    """The gradient of ``(N, 1, H, W)`` in six directions, and its length, pooled into cells."""
    padded = F.pad(image, (1, 1, 1, 1), mode="replicate")
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    squared = torch.addcmul(across * across + 1e-10, down, down)
    # 60°, 0° and −60°, then their opposites: in this order, a mirror just reverses the channels.
    cos, sin = _directions(image.dtype, image.device)
    along = torch.addcmul(across * cos, down, sin)
    # |g|·cos³ tunes each channel more sharply than the projection |g|·cos does.
    tuned = along**3 / squared
    return blur(torch.cat([tuned, -tuned], 1).relu_(), sigma, cell), blur(
        squared.sqrt(), 2 * sigma, cell
    )


@constant
def _directions(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    angles = torch.tensor([math.pi / 3, 0, -math.pi / 3], dtype=dtype, device=device)[:, None, None]
    return angles.cos(), angles.sin()


def evenness(light: Tensor) -> Tensor:
    """Near 1 where the log brightness of the middle of the face is level; near 0 in harsh light."""
    height, width = light.shape[-2:]
    middle = light[..., height // 5 : -height // 5 : 4, width // 4 : -width // 4 : 4]
    return torch.exp(-((middle.var(PIXELS, keepdim=True) / 0.25) ** 2))


class OrientedGradients(Stage):
    """Texture that survives a change of light: ``(..., 6, H / cell, W / cell)``.

    A band-pass of the log image (``inner`` and ``outer`` are its widths in pixels) takes out all
    but ``shading`` of the illumination. Its gradients are split by direction, pooled, divided by
    the local contrast, square-rooted and centred.

    Args:
        pooling: the σ, in pixels, over which gradients are pooled.
        floor: is added to the relative brightness, to keep the log of black finite.
        noise: is added to the contrast, so that flat parts stay flat.
        centring: how much of the mean that is subtracted is local, and not the whole map's.

    >>> OrientedGradients()(torch.rand(2, 3, 112, 96)).shape
    torch.Size([2, 6, 28, 24])
    """

    inner: Positive = 0.7
    outer: Positive = 2.2
    shading: Fraction = 0.18
    pooling: Positive = 1.8
    cell: Count = 4
    floor: Positive = 0.07
    noise: Positive = 0.01
    centring: Fraction = 0.5

    def forward(self, images: Tensor) -> Tensor:
        logs = relative_log(to_grey(images), self.floor).reshape(-1, 1, *images.shape[-2:])
        light = blur(logs, self.outer)
        band = torch.addcmul(blur(logs, self.inner), light, self.shading * evenness(light) - 1)
        energy, contrast = oriented_energy(band, self.pooling, self.cell)
        # The flattest cells show the sensor's noise, which must not be stretched into texture.
        some = contrast[..., 1::4, :].flatten(2)
        grain = some.topk(1 + some.shape[-1] // 20, largest=False).values[..., -1:, None]
        cells = (energy / (contrast + grain + self.noise) + 1e-4).sqrt()
        level = torch.lerp(cells.mean(PIXELS, keepdim=True), blur(cells, 3.0), self.centring)
        return (cells - level).reshape(*images.shape[:-3], *cells.shape[1:])

    def mirror(self, maps: Tensor) -> Tensor:
        """The features of the mirrored image, from those of the image itself."""
        return maps.flip(-3, -1)


class ColourProfile(Stage):
    """Shade and colour from crown to chin, whichever way the head is turned: ``(..., 252)``.

    Turning moves things along a row but keeps their height, so each row is sorted.

    Args:
        chroma: the weight of colour, against that of shade.

    >>> ColourProfile()(torch.rand(2, 3, 112, 96)).shape
    torch.Size([2, 252])
    """

    chroma: Positive = 4.0

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = 2 * PROFILE_ROWS, 4 * PROFILE_QUANTILES
        small = resample(images, (rows, columns), 0.4 * images.shape[-2] / rows)
        logs = relative_log(small.expand(*small.shape[:-3], 3, -1, -1), 0.1)
        red, green, blue = logs.unbind(-3)
        shade = logs.mean(-3) - logs.mean((-3, -2, -1))[..., None, None]
        opponents = torch.stack(
            [shade, self.chroma * (red - green), self.chroma * (green - blue)], -3
        )
        return row_profile(opponents)


def row_profile(maps: Tensor) -> Tensor:
    """Quantiles of each band of rows in ``(..., C, H, W)``, flattened to ``(..., 84 C)``."""
    ordered = maps.sort(-1).values.reshape(-1, *maps.shape[-3:])
    pooled = F.adaptive_avg_pool2d(ordered, (PROFILE_ROWS, PROFILE_QUANTILES))
    return pooled.reshape(*maps.shape[:-3], -1)


class Pixels(Stage):
    """The image itself, averaged over squares of ``cell`` pixels."""

    cell: Count = 2

    def forward(self, images: Tensor) -> Tensor:
        pooled = F.avg_pool2d(images.reshape(-1, *images.shape[-3:]), self.cell)
        return pooled.reshape(*images.shape[:-2], *pooled.shape[-2:])

    def mirror(self, maps: Tensor) -> Tensor:
        """The features of the mirrored image."""
        return maps.flip(-1)
