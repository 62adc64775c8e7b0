"""Blurring and zooming as two small matrix products, which beat convolutions at these sizes."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

LUMA = (0.299, 0.587, 0.114)
CACHED_CONSTANTS = 256
LARGE_PRODUCT = 20_000_000  # multiplications, from which oneDNN repays its slower start


def constant(function: Callable[..., T]) -> Callable[..., T]:
    """Cache tensors that depend only on sizes, and on nothing about the call that came first."""

    @functools.lru_cache(CACHED_CONSTANTS)
    def cached(default_dtype: torch.dtype, *arguments: Hashable) -> T:
        with torch.inference_mode(False), torch.device("cpu"), torch.autocast("cpu", enabled=False):
            return function(*arguments)

    @functools.wraps(function)
    def lookup(*arguments: Hashable) -> T:
        return function(*arguments) if tracing() else cached(torch.get_default_dtype(), *arguments)

    return lookup


def tracing() -> bool:
    """Whether new tensors are stand-ins without values, as under ``torch.export``."""
    return torch.compiler.is_compiling() or type(torch.empty(0)) is not Tensor


def to_grey(images: Tensor) -> Tensor:
    """``(..., C, H, W)`` to ``(..., 1, H, W)``: luma for RGB, otherwise the mean channel."""
    if images.shape[-3] != 3:
        return images.mean(-3, keepdim=True)
    red, green, blue = images.split(1, -3)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def blur(images: Tensor, sigma: float, stride: int = 1) -> Tensor:
    """A Gaussian blur of ``(..., H, W)``, sampled at the centre of every ``stride`` square."""
    height, width = images.shape[-2:]
    return resample(images, (height // stride, width // stride), sigma)


def resample(images: Tensor, size: tuple[int, int], sigma: float, zoom: float = 1.0) -> Tensor:
    """``(..., H, W)`` at ``size``, blurred by ``sigma`` input pixels and zoomed about the centre.

    Beyond the image, the edge continues.
    """
    rows, columns = (
        gaussian_matrix(old, new, sigma, zoom, images.dtype, images.device)
        for old, new in zip(images.shape[-2:], size, strict=True)
    )
    return rows @ (images @ columns.T)


@constant
def gaussian_matrix(
    old: int, new: int, sigma: float, zoom: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """The ``(new, old)`` weights of one axis of :func:`resample`."""
    centres = (torch.arange(new).double() - (new - 1) / 2) * old / (new * zoom) + (old - 1) / 2
    distance = torch.arange(old) - centres.clamp(0, old - 1)[:, None]
    weights = torch.softmax(-0.5 * (distance / sigma) ** 2, 1)
    # Denormal numbers would slow every product that uses this matrix.
    return torch.where(weights > 1e-6, weights, 0).to(device, dtype)


def project(vectors: Tensor, basis: Tensor) -> Tensor:
    """``vectors @ basis.T``, for ``(..., D)`` and ``(N, D)``.

    A large one is written as a 1×1 convolution, which goes to oneDNN. A matrix product goes to
    MKL, which starts sooner but runs at half the speed on AMD processors.
    """
    if tracing() or not vectors.is_cpu or vectors.numel() * len(basis) < LARGE_PRODUCT:
        return vectors @ basis.T
    pixels = vectors.reshape(1, -1, 1, vectors.shape[-1]).permute(0, 3, 1, 2)
    products = torch.conv2d(pixels, basis[:, :, None, None])
    return products.permute(0, 2, 3, 1).reshape(*vectors.shape[:-1], len(basis))
