"""Quaternion convolutions, and two worked learned modules that are made of them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..quaternion import from_rgb, multiply
from .features import ColourProfile, relative_log, row_profile
from .resample import blur
from .stage import Count, Natural, Stage

IMAGINARY_PARTS = 3  # of a pure quaternion, which the correlator takes as red, green and blue


class QuaternionConv(Stage):
    """A convolution whose weights multiply quaternion channels by the Hamilton product.

    Maps are ``(N, 4 × channels, H, W)``: all real parts, then all i, j and k parts. It has a
    quarter of the weights of a real convolution of that size.

    Args:
        inputs: Quaternion channels in, so a colour image is 1.
        outputs: Quaternion channels out.
        kernel: The side of the square kernel.
        stride: The step between outputs.
        padding: Zeros added on every side. By default, half the kernel, rounded down.

    >>> QuaternionConv(1, 8, kernel=5, padding=0)(torch.rand(2, 4, 32, 32)).shape
    torch.Size([2, 32, 28, 28])
    """

    inputs: Count
    outputs: Count
    kernel: Count = 3
    stride: Count = 1
    padding: Natural | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        weight = torch.randn(4, self.outputs, self.inputs, self.kernel, self.kernel)
        self.weight = nn.Parameter(weight / (2 * self.inputs * self.kernel**2) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(4 * self.outputs))

    def forward(self, maps: Tensor) -> Tensor:
        units = torch.eye(4).to(self.weight)[:, None, None, :, None, None]
        real = multiply(
            self.weight[:, :, :, None], units, 0
        )  # (part, out, in, part, kernel, kernel)
        real = real.transpose(2, 3).flatten(0, 1).flatten(1, 2)
        padding = self.kernel // 2 if self.padding is None else self.padding
        return F.conv2d(maps, real, self.bias, self.stride, padding)


class QuaternionFrontEnd(Stage):
    """A learned ``appearance`` for ``model=qface``: profiles of colour and of learned maps.

    It takes ``(N, 3, H, W)`` images, and gives ``(N, D)`` vectors.

    Args:
        channels: the quaternion channels of its last two convolutions.
        maps: the real maps that it makes of them.
    """

    channels: Count = 8
    maps: Count = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self.colour = ColourProfile()
        self.layers = nn.Sequential(
            QuaternionConv(1, self.channels // 2 or 1, 3, 2),
            nn.SiLU(),
            QuaternionConv(self.channels // 2 or 1, self.channels),
            nn.SiLU(),
            QuaternionConv(self.channels, self.channels),
            nn.SiLU(),
            nn.Conv2d(4 * self.channels, self.maps, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        learned = self.layers(from_rgb(relative_log(blur(images, 0.8, 2), 0.1)))
        return torch.cat([self.colour(images), row_profile(learned)], 1)


class QuaternionViews(Stage):
    """A learned ``preprocess`` for ``model=quaternion_fuzzy``, which hides the turn of the head.

    Two quaternion convolutions make maps of pure quaternions. Turning moves things along a row but
    keeps their height, so each row of each map is sorted. The maps are then laid side by side, as
    one quaternion image of the input's shape ``(N, 3, H, W)``.

    Args:
        channels: the quaternion channels of its second convolution.
        maps: how many maps it lays side by side.
        quantiles: the columns that are kept of each.

    >>> QuaternionViews()(torch.rand(2, 3, 66, 55)).shape
    torch.Size([2, 3, 66, 55])
    """

    channels: Count = 8
    maps: Count = 5
    quantiles: Count = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.layers = nn.Sequential(
            QuaternionConv(1, self.channels // 2 or 1, 3, 2),
            nn.SiLU(),
            QuaternionConv(self.channels // 2 or 1, self.channels),
            nn.SiLU(),
            nn.Conv2d(4 * self.channels, IMAGINARY_PARTS * self.maps, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        ordered = self.layers(from_rgb(relative_log(images, 0.1))).sort(-1).values
        strips = F.adaptive_avg_pool2d(ordered, (ordered.shape[2], self.quantiles))
        image = strips.unflatten(1, (IMAGINARY_PARTS, self.maps)).transpose(2, 3).flatten(3)
        return F.interpolate(image, images.shape[2:], mode="bilinear")
