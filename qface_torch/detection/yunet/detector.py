"""The learned detector: a coarse pass of YuNet, then a close look at each face that it proposes."""

from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from ...nn import weights
from ...nn.stage import Fraction
from ..exposure import brightened
from ..faces import SAME_FACE, Detector, Face
from . import views
from .views import SURE

SMALLEST = 24  # pixels, in a picture of up to
FULL_HD = 1920  # pixels on its longer side; in a larger one,
SMALLEST_SHARE = 1 / 50  # of that side, up to
CLEAR = 80  # pixels: a face of this size is clear, however large its picture
NEAR_LIMIT = 1.25  # times the smallest size: such a face probably has smaller neighbours
GREY_RESOLUTION = 24.0  # with no colour to go by, half of the faces at 16 pixels are missed
PROPOSAL = 0.2  # the confidence at which the coarse pass asks for a close look
EXPECTED = 0.4  # the confidence that is enough where a face is known to be
TIGHT_ALLOWANCE = 0.07  # off the threshold, for a tight crop, whose head is only drawn
CERTAIN = 0.92  # a confidence that a face upside down does not reach
UPRIGHT_LEAD = 0.02  # what another way up must beat the given one by, in confidence
LARGEST = 330  # pixels across the largest face that the network finds
WELL_SEEN = (48, 150)  # and the sizes at which its landmarks are at their best
CROP_SHAPES = (0.6, 1.25)  # the least and the most width over height of a crop of one face
CROP_FACES_ACROSS = 10  # the loosest picture that is still taken as one face
FAINT_COLOUR = 8  # levels between red and blue, as the scan of a grey print may have
FILLS = 0.8  # the share of its width that the face of a tight crop takes


class YuNet(Detector):
    """YuNet, which gives a confidence and five landmarks. It needs 0.1 MB of open weights.

    Args:
        threshold: the confidence that a face must reach, on its close look.
        sideways: where no upright face is sure, try the picture the other three ways up.
        sha256: of the published weights, which a gallery's file records.
    """

    threshold: Fraction = 0.75
    sideways: bool = True
    sha256: str = weights.YUNET.sha256

    resolution = 16.0  # at 12 it misses soft faces that fall between its cells
    upright_settings: ClassVar = {"sideways": False}

    def __post_init__(self) -> None:
        super().__post_init__()
        weights.require_pinned(self.sha256, weights.YUNET)
        weights.contents(weights.YUNET)  # so that their absence is known before any work

    def smallest(self, height: int, width: int) -> float:
        longer = max(height, width)
        usual = SMALLEST if longer <= FULL_HD else min(SMALLEST_SHARE * longer, CLEAR)
        return self.min_face or usual

    def smaller(self, faces: Sequence[Face], height: int, width: int) -> float | None:
        smallest = self.smallest(height, width)
        if self.min_face or smallest <= SMALLEST:
            return None
        near_limit = any(face.size < NEAR_LIMIT * smallest for face in faces)
        return max(SMALLEST, smallest / 2) if near_limit else None

    def forward(self, pixels: np.ndarray, smallest: float | None = None) -> list[Face]:
        smallest = smallest or self.smallest(*pixels.shape[:2])
        grey = not self.min_face and _is_grey(pixels)
        zoom = (GREY_RESOLUTION if grey else self.resolution) / smallest
        small = brightened(views.resized(pixels, zoom))
        faces = self._search(pixels, small, zoom, 0)
        if self.sideways and not self._surely_upright(pixels, faces):
            turned = [self._search(pixels, small, zoom, quarters) for quarters in (1, 2, 3)]
            best = max(turned, key=self._evidence)
            if best and self._evidence(best) > self._evidence(faces) + UPRIGHT_LEAD * len(faces):
                faces = best
        if self.min_face:
            faces = [face for face in faces if face.size >= smallest]
        return sorted((views.steadied(pixels, face) for face in faces), key=lambda face: -face.size)

    def refine(self, pixels: np.ndarray, face: Face, threshold: float = EXPECTED) -> Face | None:
        """The face in about this box, as a close and upright look finds it, if it finds one."""
        seen = views.close_look(pixels, face, threshold)
        return seen and views.steadied(pixels, seen)

    def in_crop(self, pixels: np.ndarray) -> Face | None:
        """The face of a picture that is all one upright face, loosely or tightly cut."""
        zoom = self.resolution / max(SMALLEST, min(pixels.shape[:2]) / CROP_FACES_ACROSS)
        faces = self._search(pixels, brightened(views.resized(pixels, zoom)), zoom, 0)
        faces = faces or _or_tight([], pixels, 0, EXPECTED)
        return views.steadied(pixels, max(faces, key=lambda face: face.size)) if faces else None

    def _search(
        self, pixels: np.ndarray, small: np.ndarray, zoom: float, quarters: int
    ) -> list[Face]:
        """The faces that are upright once the picture is turned by ``quarters``."""
        shown = np.rot90(small, quarters)

        def placed(faces: list[Face]) -> list[Face]:
            return [face.turned_back(quarters, small.shape).scaled(1 / zoom) for face in faces]

        proposals = views.plain(shown, PROPOSAL)
        faces = placed([face for face in proposals if self._seen_well(face)])
        doubtful = placed([face for face in proposals if not self._seen_well(face)])
        faces += self._confirmed(pixels, doubtful, quarters == 0)
        if not faces or min(shown.shape[:2]) > LARGEST:
            large = placed(views.overview(shown, PROPOSAL))
            new = [p for p in large if all(p.overlap(face) < SAME_FACE for face in faces)]
            faces += self._confirmed(pixels, new, quarters == 0)
        return _or_tight(_distinct(faces), pixels, quarters, self.threshold - TIGHT_ALLOWANCE)

    def _seen_well(self, face: Face) -> bool:
        """Whether the coarse pass saw the face as well as a close look would."""
        certain = (face.confidence or 0) >= max(CERTAIN, self.threshold)
        return (
            certain and WELL_SEEN[0] <= face.size <= WELL_SEEN[1] and abs(face.tilt) < views.LEVEL
        )

    def _confirmed(self, pixels: np.ndarray, proposals: list[Face], upright: bool) -> list[Face]:
        """A picture is rarely turned, so only upright proposals get a second chance."""
        look = views.look_twice if upright else views.close_look
        return [face for p in proposals if (face := look(pixels, p, self.threshold))]

    def _surely_upright(self, pixels: np.ndarray, faces: list[Face]) -> bool:
        if _typical_confidence(faces) < SURE:
            return False
        face = max(faces, key=lambda face: face.size)
        if (confidence := face.confidence or 0) >= CERTAIN:
            return True
        return not views.close_look(pixels, face._replace(tilt=face.tilt + 180), confidence)

    def _evidence(self, faces: list[Face]) -> float:
        return sum((face.confidence or 0) - self.threshold for face in faces)


def _or_tight(faces: list[Face], pixels: np.ndarray, quarters: int, threshold: float) -> list[Face]:
    """``faces`` or, if the picture is more surely a tight crop, the face of that."""
    shown = np.rot90(pixels, quarters)
    height, width = shown.shape[:2]
    confidence = _typical_confidence(faces)
    doubtful = confidence < SURE and all(face.size > FILLS * width for face in faces)
    if not doubtful or not CROP_SHAPES[0] <= width / height <= CROP_SHAPES[1]:
        return faces
    tight = views.as_head(shown, max(threshold, confidence))
    return [face.turned_back(quarters, pixels.shape) for face in tight] or faces


def _is_grey(pixels: np.ndarray) -> bool:
    """Judged on a grid of about a thousand pixels."""
    down, across = (max(1, side // 32) for side in pixels.shape[:2])
    grid = pixels[::down, ::across].astype(np.int16)
    return bool(np.abs(grid[..., 0] - grid[..., 2]).max() <= FAINT_COLOUR)


def _typical_confidence(faces: list[Face]) -> float:
    """That of the middle face; of the better one, if there are two."""
    return sorted(face.confidence or 0 for face in faces)[len(faces) // 2] if faces else 0


def _distinct(faces: list[Face]) -> list[Face]:
    if len(faces) < 2:
        return faces
    boxes, scores = [face[:4] for face in faces], [face.confidence or 0 for face in faces]
    return [faces[i] for i in cv2.dnn.NMSBoxes(boxes, scores, 0, SAME_FACE)]
