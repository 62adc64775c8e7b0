"""How good a picture of a face is: for an enrolled photo's flaws, and a video's best frames.

``python -m benchmarks.everyday --only poor`` counts what it flags.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

from ..data.images import Picture
from .faces import Face

SMALLEST = 40  # pixels across a face
DARKEST = 60  # the level of a face's lighter parts, of 255; well-lit dark skin is above 70
SOFTEST = 0.85  # the sharpness after a blur of 2% of a face's width
LEAST_FRONTAL = 0.48  # below which a face is nearly in profile
PATCH_HEIGHT = 32  # pixels from the brows to the chin, few enough to average noise away
GREEN = 1  # the channel that is nearest to brightness


def flaws_of(face: Face, dark: bool, sharp: float, posed: bool = False) -> str:
    """Words between spaces. A face that is ``posed``, for a stated view, is turned on purpose."""
    small = face.size < SMALLEST
    flaws = {
        "small": small,
        "dark": dark,
        "blurred": sharp < SOFTEST and not (small or dark),  # which have no detail to judge
        "turned": frontality(face) < LEAST_FRONTAL and not posed,
    }
    return " ".join(flaw for flaw, found in flaws.items() if found)


def is_dark(picture: Picture, face: Face) -> bool:
    """Only the picture can tell, since an aligner may brighten the crop."""
    x, y, width, height = face.scaled(picture.scale).box_within(*picture.pixels.shape[:2])
    if not (width and height):  # a given box may be under a pixel of the picture as it was read
        return False
    mean, spread = cv2.meanStdDev(_middle(picture.pixels[y : y + height, x : x + width, GREEN]))
    return (mean + spread).item() < DARKEST


def sharpness(crops: Sequence[Tensor]) -> list[float]:
    """Curvature over slope in the middle of each ``(3, H, W)`` crop, whatever its contrast."""
    green = [_middle(crop.numpy()[GREEN]) for crop in crops]
    tall, wide = green[0].shape
    down = min(PATCH_HEIGHT, tall)
    across = max(3, round(wide * down / tall))
    strip = cv2.resize(
        np.concatenate(green), (across, down * len(crops)), interpolation=cv2.INTER_AREA
    ).astype(np.float32)

    def mean_square(values: np.ndarray) -> np.ndarray:
        return np.einsum("nij,nij->n", values, values) / values[0].size

    patches = strip.reshape(len(crops), down, across)
    slopes = mean_square(np.diff(patches, axis=1)) + mean_square(np.diff(patches, axis=2))
    curvatures = mean_square(cv2.Laplacian(strip, -1).reshape(patches.shape)[:, 1:-1, 1:-1])
    return np.sqrt(curvatures / np.maximum(slopes, 1e-6)).tolist()


def frontality(face: Face) -> float:
    """The eyes' distance over their height above the mouth: 1 from the front, under 0.5 in profile.

    It is 1 for a face with no landmarks.
    """
    if not face.landmarks:
        return 1.0
    left_eye, right_eye, _, left_lip, right_lip = (complex(*point) for point in face.landmarks)
    height = abs(left_lip + right_lip - left_eye - right_eye) / 2
    return abs(right_eye - left_eye) / height if height else 1.0


def _middle(plane: np.ndarray) -> np.ndarray:
    """The part of a face's ``(H, W)`` plane that has no hair and no background."""
    height, width = plane.shape
    return plane[round(height * 2 / 7) : round(height * 6 / 7), width // 4 : width - width // 4]
