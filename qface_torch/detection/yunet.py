"""The learned detector: a coarse pass of YuNet, then a close look at each face that it proposes."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from .. import weights
from ..nn.stage import Fraction
from .faces import Detector, Face
from .warps import Similarity
from .yunet_graph import SAME_FACE, scan

SMALLEST = 24  # pixels, in a picture of up to
FULL_HD = 1920  # pixels on its longer side; in a larger one,
SMALLEST_SHARE = 1 / 50  # of that side
PROPOSAL = 0.4  # the confidence at which the coarse pass asks for a close look
SURE = 0.88  # a confidence that a face on its side does not reach
UPRIGHT_LEAD = 0.03  # what another way up must beat the given one by, in confidence
LARGEST = 260  # pixels across the largest face that the network finds
OVERVIEW = 80  # pixels on the shorter side of the pass for faces that fill the picture
OVERVIEW_MARGIN = 24  # pixels around it, since the network expects some space about a face
VIEW = 128  # the side of a close look
VIEW_FACE = 72  # the size of the face in it
LEVEL = 15  # degrees; a face tilted by less is looked at as it is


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

    resolution = 12.0

    def __post_init__(self) -> None:
        super().__post_init__()
        weights.require_pinned(self.sha256, weights.YUNET)
        weights.contents(weights.YUNET)  # so that their absence is known before any work

    def smallest(self, height: int, width: int) -> float:
        longer = max(height, width)
        return self.min_face or (SMALLEST if longer <= FULL_HD else SMALLEST_SHARE * longer)

    def forward(self, pixels: np.ndarray, smallest: float | None = None) -> list[Face]:
        smallest = smallest or self.smallest(*pixels.shape[:2])
        zoom = self.resolution / smallest
        small = _resized(pixels, zoom)
        faces = self._search(pixels, small, zoom, 0)
        if self.sideways and _typical_confidence(faces) < SURE:
            turned = [self._search(pixels, small, zoom, quarters) for quarters in (1, 2, 3)]
            best = max(turned, key=self._evidence)
            if self._evidence(best) > self._evidence(faces) + UPRIGHT_LEAD * len(faces):
                faces = best
        if self.min_face:
            faces = [face for face in faces if face.size >= smallest]
        return sorted(faces, key=lambda face: -face.size)

    def refine(self, pixels: np.ndarray, face: Face, threshold: float = PROPOSAL) -> Face | None:
        """The face in about this box, as a close and upright look finds it, if it finds one."""
        tilt = face.tilt if abs(face.tilt) > LEVEL else 0.0
        to_picture = Similarity.around(face.centre, face.size / VIEW_FACE, tilt, (VIEW / 2,) * 2)
        expected = Face(*[(VIEW - VIEW_FACE) / 2] * 2, VIEW_FACE, VIEW_FACE)
        view = to_picture.view(pixels, (VIEW, VIEW), cv2.BORDER_CONSTANT)
        seen = max(scan(view, threshold), key=expected.overlap, default=None)
        if seen is None or not seen.landmarks or expected.overlap(seen) < SAME_FACE:
            return None
        width, height = (to_picture.zoom * side for side in (seen.width, seen.height))
        if round(tilt / 90) % 2:
            width, height = height, width
        x, y = to_picture(seen.centre)
        landmarks = tuple(map(to_picture, seen.landmarks))
        box = (x - width / 2, y - height / 2, width, height)
        return _with_tilt(Face(*box, 0.0, seen.confidence, landmarks))

    def in_crop(self, pixels: np.ndarray) -> Face | None:
        """The face of a picture that is all one upright face."""
        proposals = _overview(pixels)
        return self.refine(pixels, max(proposals, key=lambda f: f.size)) if proposals else None

    def _search(
        self, pixels: np.ndarray, small: np.ndarray, zoom: float, quarters: int
    ) -> list[Face]:
        """The faces that are upright once the picture is turned by ``quarters``."""
        shown = np.rot90(small, quarters)

        def confirmed(proposals: Iterable[Face]) -> list[Face]:
            placed = (p.turned_back(quarters, small.shape).scaled(1 / zoom) for p in proposals)
            return [f for p in placed if (f := self.refine(pixels, p, self.threshold))]

        faces = confirmed(map(_with_tilt, scan(shown, PROPOSAL)))
        if not faces or min(shown.shape[:2]) > LARGEST:
            faces += confirmed(_overview(shown))
        return _distinct(faces)

    def _evidence(self, faces: list[Face]) -> float:
        return sum((face.confidence or 0) - self.threshold for face in faces)


def _overview(pixels: np.ndarray) -> list[Face]:
    """Proposals for the faces that are too large for the coarse pass, or fill the picture."""
    zoom = min(OVERVIEW / min(pixels.shape[:2]), 4 * OVERVIEW / max(pixels.shape[:2]))
    margins = (OVERVIEW_MARGIN,) * 4
    padded = cv2.copyMakeBorder(_resized(pixels, zoom), *margins, cv2.BORDER_CONSTANT)
    faces = (
        face.scaled(1 / zoom, (-OVERVIEW_MARGIN / zoom,) * 2) for face in scan(padded, PROPOSAL)
    )
    return [_with_tilt(face) for face in faces if face.size > min(pixels.shape[:2]) / 3]


def _resized(pixels: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(1, round(zoom * side)) for side in pixels.shape[1::-1]]
    # Down to a half, a linear resize skips no pixel, and is several times the quicker.
    return cv2.resize(
        pixels, size, interpolation=cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR
    )


def _with_tilt(face: Face) -> Face:
    """``face`` with the tilt of the line from its mouth to its eyes, which a profile has too."""
    assert face.landmarks
    left_eye, right_eye, _, left_lip, right_lip = (complex(*point) for point in face.landmarks)
    down = left_lip + right_lip - left_eye - right_eye
    return face._replace(tilt=math.degrees(math.atan2(-down.real, down.imag)))


def _typical_confidence(faces: list[Face]) -> float:
    """That of the middle face; of the better one, if there are two."""
    return sorted(face.confidence or 0 for face in faces)[len(faces) // 2] if faces else 0


def _distinct(faces: list[Face]) -> list[Face]:
    if len(faces) < 2:
        return faces
    boxes, scores = [face[:4] for face in faces], [face.confidence or 0 for face in faces]
    return [faces[i] for i in cv2.dnn.NMSBoxes(boxes, scores, 0, SAME_FACE)]  # type: ignore[arg-type]
