"""Stages that take the lighting out of ``(..., C, H, W)`` images, each channel on its own."""

from typing import Annotated

import torch
from torch import Tensor

from .resample import blur
from .stage import NonNegative, Positive, Rule, Stage

PIXELS = (-2, -1)
TINY = 1e-6


def truncate_histogram(images: Tensor, percent: float) -> Tensor:
    """Clip ``percent`` of the pixels at each end of the histogram, and stretch to [0, 1]."""
    pixels = images.flatten(-2)
    count = round(percent / 100 * (pixels.shape[-1] - 1)) + 1
    low = pixels.topk(count, largest=False, sorted=False).values.amax(-1)[..., None, None]
    high = pixels.topk(count, sorted=False).values.amin(-1)[..., None, None]
    return ((images - low) / (high - low).clamp_min(TINY)).clamp(0, 1)


def homomorphic_gain(distance: Tensor, low: float, high: float, cutoff: float) -> Tensor:
    """H = γL + (γH − γL)(1 − exp(−D²/D₀²)).

    This Gaussian form is our choice: Eq. 3 of Bozorgtabar et al. only multiplies by some H.
    """
    return low + (high - low) * (1 - torch.exp(-((distance / cutoff) ** 2)))


def log_reflectance(images: Tensor, low: float, high: float, cutoff: float, floor: float) -> Tensor:
    """Log, FFT, gain, inverse FFT (Bozorgtabar et al., Eq. 2–4), less the mean.

    ``cutoff`` is in cycles an image, and ``floor`` keeps the log of black finite.
    """
    height, width = images.shape[-2:]
    rows = torch.fft.fftfreq(height, 1 / height).to(images)
    columns = torch.fft.rfftfreq(width, 1 / width).to(images)
    gain = homomorphic_gain(torch.hypot(rows[:, None], columns), low, high, cutoff)
    logs = torch.log(images.clamp_min(0) + floor)
    spectrum = torch.fft.rfft2(logs - logs.mean(PIXELS, keepdim=True))
    return torch.fft.irfft2(spectrum * gain, s=(height, width))


def equalize(images: Tensor) -> Tensor:
    """Replace each pixel by the share of pixels that are no brighter. It has no gradient."""
    pixels = images.detach().flatten(-2).contiguous()
    ranks = torch.searchsorted(pixels.sort().values, pixels, right=True)
    return ranks.to(images.dtype).reshape(images.shape) / pixels.shape[-1]


def tan_triggs(images: Tensor, gamma: float, inner: float, outer: float, limit: float) -> Tensor:
    """Gamma, difference of Gaussians and two rounds of contrast equalisation, in [−1, 1]."""
    power = 0.1
    lifted = (images.clamp_min(0) + TINY) ** gamma
    band = blur(lifted, inner) - blur(lifted, outer)
    for cap in (None, limit):
        contrast = band.abs().clamp(TINY, cap).pow(power).mean(PIXELS, keepdim=True)
        band = band / contrast ** (1 / power)
    return torch.tanh(band / limit)


class HistogramTruncation(Stage):
    """Clip the ends of the histogram of ``(..., C, H, W)`` images, and stretch them to [0, 1].

    Args:
        percent: of the pixels, which are clipped at each end.

    >>> HistogramTruncation(percent=0)(torch.tensor([[[0.25, 0.5, 0.75]]])).tolist()
    [[[0.0, 0.5, 1.0]]]
    """

    percent: Annotated[float, Rule("a number from 0 to below 50", lambda x: 0 <= x < 50)] = 0.5

    def forward(self, images: Tensor) -> Tensor:
        return truncate_histogram(images, self.percent)


class Homomorphic(Stage):
    """The homomorphic filter: the exponential of :func:`log_reflectance` (Eq. 5).

    ``squash`` ends on a ``tanh`` instead, whose signed output no shadow edge can dominate.

    Args:
        low, high: the gains of low frequencies, which are mostly light, and of high ones.
        cutoff: where they part, in cycles an image.
        floor: is added to each pixel, to keep the log of black finite.

    >>> Homomorphic()(torch.rand(2, 3, 16, 16)).shape
    torch.Size([2, 3, 16, 16])
    """

    low: NonNegative = 0.7
    high: Positive = 1.0
    cutoff: Positive = 2.0
    floor: Positive = 0.1
    squash: bool = False

    def forward(self, images: Tensor) -> Tensor:
        logs = log_reflectance(images, self.low, self.high, self.cutoff, self.floor)
        if self.squash:
            return torch.tanh(logs / (logs.abs().mean(PIXELS, keepdim=True) + TINY))
        return torch.exp(logs) / 2  # the mean pixel becomes mid-grey


class Equalize(Stage):
    """See :func:`equalize`."""

    def forward(self, images: Tensor) -> Tensor:
        return equalize(images)


class TanTriggs(Stage):
    """Tan and Triggs's chain: ``(..., C, H, W)`` images to the same shape, in [−1, 1].

    Args:
        gamma: the power that each pixel is first raised to.
        inner, outer: the σ of each Gaussian, in pixels.
        limit: the contrast above which values are squashed.
    """

    gamma: Positive = 0.2
    inner: Positive = 1.0
    outer: Positive = 2.0
    limit: Positive = 10.0

    def forward(self, images: Tensor) -> Tensor:
        return tan_triggs(images, self.gamma, self.inner, self.outer, self.limit)
