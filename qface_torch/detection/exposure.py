"""Dark pictures, which the networks saw few of in their training."""

import math

import cv2
import numpy as np

DIM = 100  # a mean brightness, of 255, below which a picture is brightened
LEVELS = np.linspace(0, 1, 256)


def brightness(pixels: np.ndarray, mask: np.ndarray | None = None) -> float:
    """The mean of ``(H, W, 3)`` uint8 pixels, or of those where ``mask`` is not 0."""
    return sum(cv2.mean(pixels, mask)) / 3


def brightened(pixels: np.ndarray, mean: float | None = None) -> np.ndarray:
    """``pixels`` under the gamma that takes their brightness, or a part's ``mean``, to ``DIM``."""
    mean = max(brightness(pixels) if mean is None else mean, 1)
    if mean >= DIM:
        return pixels
    gamma = math.log(DIM / 255) / math.log(mean / 255)
    return cv2.LUT(pixels, np.rint(255 * LEVELS**gamma).astype(np.uint8))
