"""What outside code and weights do to a test picture, so that a file can tell its own from others.

A function or a network that the file does not hold cannot be compared by name: two lambdas share
one. So the file keeps their answers for one of the bundled faces.
"""

import functools

import cv2
import numpy as np
import torch
from torch import Tensor

from ..basics.runtime import inference
from ..data.images import frame
from ..data.orl import orl_faces
from ..detection import Detector, Face
from ..models import Recogniser

TINT = (1.0, 0.8, 0.6)  # so that the order of the channels shows
TOLERANCE = 0.04  # of a template's length: well above the effect of another processor
SAME_BOX = 0.85  # overlap


@functools.cache
def _test_face() -> np.ndarray:
    return (orl_faces()[0, 0, :, :, None] * TINT).astype(np.uint8)


def test_template(model: Recogniser) -> Tensor:
    """The test face's template; empty if the model's outside code will not take that picture."""
    with inference():
        image = frame(_test_face(), model.size)[None].to(model.templates.device, torch.float32)
        try:
            return model.encode(image / 255).flatten().float().cpu()
        except Exception:  # a user's code may fail in any way on a picture that it did not expect
            return torch.empty(0, dtype=torch.float32)


def encodes_alike(model: Recogniser, recorded: Tensor) -> bool:
    """Whether ``model`` gives the ``recorded`` template, as nearly as it repeats itself."""
    first = test_template(model)
    if first.shape != recorded.shape:
        return False
    excess = (first - recorded).norm() - TOLERANCE * recorded.norm()
    return bool(excess <= 0 or excess <= 2 * (first - test_template(model)).norm())


def test_boxes(detector: Detector) -> list[list[float]]:
    """The boxes that ``detector`` finds in a photo of the test face."""
    head = cv2.resize(_test_face(), None, fx=2, fy=2)
    photo = np.pad(head, ((100, 156), (200, 256), (0, 0)), constant_values=45)
    try:
        return [list(face[:4]) for face in detector(photo)]
    except Exception:  # as above
        return []


def detects_alike(detector: Detector, recorded: list[list[float]]) -> bool:
    """Whether ``detector`` finds the ``recorded`` boxes."""
    found = test_boxes(detector)
    return len(found) == len(recorded) and all(
        Face(*a).overlap(Face(*b)) >= SAME_BOX  # type: ignore[arg-type]
        for a, b in zip(found, recorded, strict=True)
    )
