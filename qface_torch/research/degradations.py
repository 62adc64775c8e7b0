"""Noise and rescaling for ``(H, W, 3)`` uint8 pixels. The strengths are ours, not the paper's."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

Degradation = Callable[[np.ndarray, Generator], np.ndarray]


def salt_and_pepper(pixels: np.ndarray, random: Generator, density: float) -> np.ndarray:
    """Set a share ``density`` of the values to black or white."""
    draw = random.random(pixels.shape, np.float32)
    return np.where(draw < density, (draw < density / 2) * np.uint8(255), pixels)


def poisson(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """Treat each 8-bit value as the mean of a photon count."""
    return random.poisson(pixels).clip(0, 255).astype(np.uint8)


def speckle(pixels: np.ndarray, random: Generator, variance: float) -> np.ndarray:
    """Multiply by 1 plus uniform noise of this ``variance``."""
    noise = (random.random(pixels.shape, np.float32) - 0.5) * (12 * variance) ** 0.5
    return np.rint(pixels * (1 + noise)).clip(0, 255).astype(np.uint8)


def rescale(pixels: np.ndarray, random: Generator, scale: float) -> np.ndarray:
    """Shrink or dilate about the centre. Around a shrunk image, its edge continues."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, scale)
    return cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


NOISES: dict[str, Degradation] = {
    "salt and pepper 0.05": partial(salt_and_pepper, density=0.05),
    "salt and pepper 0.2": partial(salt_and_pepper, density=0.2),
    "poisson": poisson,
    "speckle 0.05": partial(speckle, variance=0.05),
}
SCALES: dict[str, Degradation] = {
    f"scale {scale}": partial(rescale, scale=scale) for scale in (0.8, 0.9, 1.1, 1.2)
}


def degrade(pixels: np.ndarray, kind: str, seed: tuple[int, ...]) -> np.ndarray:
    """``pixels`` under the degradation named ``kind``; the same ``seed`` gives the same result."""
    return (
        pixels if kind == "clean" else (NOISES | SCALES)[kind](pixels, np.random.default_rng(seed))
    )
