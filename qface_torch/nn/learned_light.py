"""A worked learned module for the system of Bozorgtabar et al.: its illumination stage."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .features import relative_log
from .illumination import PIXELS
from .resample import blur
from .stage import Count, Positive, Stage

WIDTHS = (0.6, 1.0, 2.0, 4.0)  # σ, in pixels, of the blurs whose differences are the bands
FLAT = 1e-4  # a contrast that is too low to be stretched


class LearnedIllumination(Stage):
    """A learned ``homomorphic`` for ``model=flda_ffnn``: ``(N, 1, H, W)`` to the same, in [−1, 1].

    Like the homomorphic filter, it splits the log of the image by frequency. But a small network
    weighs the bands at each pixel, knowing how bright it is there, so it can tell a shadow's edge
    and the noise within from the face. Untrained, it passes the middle band.

    Args:
        channels: of the network's hidden layer.
        floor: is added to the relative brightness, to keep the log of black finite.

    >>> LearnedIllumination()(torch.rand(2, 1, 112, 96)).shape
    torch.Size([2, 1, 112, 96])
    """

    channels: Count = 8
    floor: Positive = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        first = nn.Conv2d(len(WIDTHS), self.channels, 3, padding=1)
        last = nn.Conv2d(self.channels, 1, 3, padding=1)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.correction = nn.Sequential(first, nn.SiLU(), last)

    def forward(self, images: Tensor) -> Tensor:
        logs = relative_log(images, self.floor)
        blurs = [blur(logs, width) for width in WIDTHS]
        bands = torch.cat([fine - coarse for fine, coarse in pairwise(blurs)], 1)
        bands = bands / (bands.abs().mean(PIXELS, keepdim=True) + FLAT)
        # The divisors keep most pixels clear of the flat ends of each tanh.
        seen = torch.cat([torch.tanh(bands / 2), blurs[2] / 2], 1)
        return torch.tanh(bands[:, 1:2] / 4 + self.correction(seen))
