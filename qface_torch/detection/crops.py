"""From a picture to the face crops that a model sees."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from ..data.images import DRAFT_SIDE, Picture, frame
from ..data.samples import Sample
from ..errors import QFaceError, require
from .cascades import Face, cascade_detector

T = TypeVar("T")
R = TypeVar("R")
Detect = Literal["auto", "always", "never"]
Kind = Literal["photos", "crops"]

CROP_WIDTH = 1.3  # in face boxes: the outline of the head identifies too
SHARP_FACE = 60  # pixels across a box below which a crop loses detail
LARGEST_CROP = 400
KIND_SAMPLE = 9


# Takes (H, W, 3) uint8 RGB pixels; gives a Face, or just (x, y, width, height), for each face.
Detector = Callable[[np.ndarray], Sequence[Sequence[float]]]


def each_photo(
    work: Callable[[T], R], batch: Sequence[T], kind: Kind | None, detector: Detector
) -> list[R | QFaceError]:
    """``work`` on each photo, or why it failed. Photos share the cores when our detector is in use.

    A user's detector may not be safe among threads, so it gets one photo at a time.
    """

    def attempt(photo: T) -> R | QFaceError:
        try:
            return work(photo)
        except QFaceError as error:
            return error.with_traceback(None)  # which would keep the photo's pixels alive

    threaded = len(batch) > 1 and kind == "photos" and detector is cascade_detector
    return list(_workers(os.getpid()).map(attempt, batch) if threaded else map(attempt, batch))


@functools.cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(min(8, torch.get_num_threads()))


def face_crops(
    sample: Sample, picture: Picture, kind: Kind, detector: Detector, size: tuple[int, int]
) -> list[tuple[Face, Tensor]]:
    """Each face in the ``picture`` read from ``sample``, largest first: its box and its crop.

    Boxes are in the pixels of the upright, full-size photo. A ready-made crop is one face.
    """
    if kind == "crops":
        height, width = picture.pixels.shape[:2]
        return [(Face(0, 0, width, height).scaled(1 / picture.scale), frame(picture.pixels, size))]
    faces = _detect(picture, detector)
    if picture.scale < 1 and (not faces or faces[-1].width < SHARP_FACE):
        picture = sample.read(4 * DRAFT_SIDE)  # small faces need more of a large photo's pixels
        faces = _detect(picture, detector)
    return [(face.scaled(1 / picture.scale), crop(picture.pixels, face, size)) for face in faces]


def _detect(picture: Picture, detector: Detector) -> list[Face]:
    faces = (
        box if isinstance(box, Face) else Face(*map(float, box)) for box in detector(picture.pixels)
    )
    return sorted(faces, key=lambda face: -face.width)


def crop(pixels: np.ndarray, face: Face, size: tuple[int, int]) -> Tensor:
    """The head around ``face``, upright, as ``(3, *size)`` uint8."""
    width = max(1, round(CROP_WIDTH * max(face.width, face.height)))
    height = max(1, round(width * size[0] / size[1]))
    cos, sin = math.cos(math.radians(face.tilt)), math.sin(math.radians(face.tilt))
    turn = np.array([[cos, -sin], [sin, cos]])
    centre = np.array([face.x + face.width / 2, face.y + face.height / 2])
    corner = centre - turn @ [width / 2, height * 0.54]  # more hair than neck
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = np.column_stack([turn, corner])
    upright = cv2.warpAffine(pixels, matrix, (width, height), None, flags, cv2.BORDER_REPLICATE)
    return frame(upright, size)


def kind_for(detect: Detect) -> Kind | None:
    """The kind of gallery that ``detect`` asks for; None leaves it to the first enrolment."""
    kinds: dict[str, Kind | None] = {"auto": None, "always": "photos", "never": "crops"}
    require(detect in kinds, f"detect must be auto, always or never, not {detect!r}")
    return kinds[detect]


def guess_kind(samples: Sequence[Sample], detector: Detector, tie: Kind = "photos") -> Kind:
    """Whether most ``samples`` are ready-made crops: small, and filled by a face if any is found.

    Finding nothing does not settle it, since a tight or dark crop often defeats a detector.
    """
    votes = []
    for sample in samples[:: math.ceil(len(samples) / KIND_SAMPLE)]:
        with suppress(QFaceError):  # enrolling it will say what is wrong
            votes.append(_is_crop(sample.read(), detector))
    if 2 * sum(votes) == len(votes):
        return tie
    return "crops" if 2 * sum(votes) > len(votes) else "photos"


def _is_crop(picture: Picture, detector: Detector) -> bool:
    height, width = picture.pixels.shape[:2]
    if max(height, width) > LARGEST_CROP * picture.scale or width > 1.1 * height:
        return False
    if max(height, width) <= 128:
        return True
    widths = [box[2] for box in detector(picture.pixels)]
    return max(widths) > 0.62 * width if widths else width < 200
