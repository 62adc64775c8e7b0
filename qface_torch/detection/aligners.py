"""From a picture and a face in it to the crop that a model sees."""

from dataclasses import field
from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor

from ..data.images import frame
from ..nn.stage import Part, Positive, Stage
from .exposure import brightened, brightness
from .faces import Face
from .landmarks import TEMPLATE, TEMPLATE_SIDE, average_landmarks, tight_face
from .warps import Similarity
from .yunet import YuNet

Size = tuple[int, int]

ABOVE_CENTRE = 0.54  # the share of a head's crop above the box's centre: more hair than neck


class Aligner(Stage):
    """The stage that cuts a face out of ``(H, W, 3)`` uint8 RGB pixels, as ``(3, *size)`` uint8."""

    sharp: ClassVar[float]  # pixels across a face, below which its crop loses detail

    def forward(self, pixels: np.ndarray, face: Face, size: Size) -> Tensor:
        """The crop of a ``face`` that a detector found."""
        raise NotImplementedError

    def ready_made(self, pixels: np.ndarray, size: Size) -> Tensor:
        """The crop of a picture that is all one face."""
        return frame(pixels, size)


class HeadAligner(Aligner):
    """The upright head, ``margin`` boxes wide: its outline identifies too.

    A box that is not square counts as the square of its area, or of its ``longer_side``.
    """

    margin: Positive = 1.3
    longer_side: bool = False

    sharp = 60

    def forward(self, pixels: np.ndarray, face: Face, size: Size) -> Tensor:
        side = max(face.width, face.height) if self.longer_side else face.size
        width = max(1, round(self.margin * side))
        height = max(1, round(width * size[0] / size[1]))
        head = Similarity.around(face.centre, 1, face.tilt, (width / 2, ABOVE_CENTRE * height))
        return frame(head.view(pixels, (height, width), cv2.BORDER_REPLICATE), size)


class LandmarkAligner(Aligner):
    """The face, with its five landmarks brought to ArcFace's template by a similarity transform.

    A dark face is brightened. What lies outside the picture is black, as in the networks' training:
    any other fill is a feature that all tightly cropped faces would share.

    Args:
        landmarker: finds the landmarks of a face that came without any. With none, or where it
            fails, they are taken to lie where an average face has them.
    """

    landmarker: Part | None = field(default_factory=YuNet)

    sharp = 70

    def forward(self, pixels: np.ndarray, face: Face, size: Size) -> Tensor:
        if face.landmarks is None and self.landmarker is not None:
            face = self.landmarker.refine(pixels, face) or face
        zoom = min(size) / TEMPLATE_SIDE
        left, top = ((side - min(size)) / 2 for side in size[::-1])
        template = [(left + zoom * x, top + zoom * y) for x, y in TEMPLATE]
        to_picture = Similarity.between(template, face.landmarks or average_landmarks(face))
        view = to_picture.view(pixels, size, cv2.BORDER_CONSTANT)
        not_black = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
        return torch.from_numpy(brightened(view, brightness(view, not_black))).permute(2, 0, 1)

    def ready_made(self, pixels: np.ndarray, size: Size) -> Tensor:
        face = self.landmarker and self.landmarker.in_crop(pixels)
        return self(pixels, face or tight_face(*pixels.shape[:2]), size)
