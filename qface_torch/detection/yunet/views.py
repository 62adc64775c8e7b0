"""Ways of showing YuNet a picture, so that a face in it looks as those that it learned from did."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..exposure import brightened, brightness
from ..faces import Face
from ..quality import frontality
from ..warps import Similarity
from .graph import SAME_FACE, scan

OVERVIEW = 80  # pixels on the shorter side of the pass for faces that fill the picture
OVERVIEW_MARGIN = 24  # pixels around it, since the network expects some space about a face
LEVEL = 15  # degrees; a face tilted by less is looked at as it is
TIGHT_WIDTH = 64  # pixels across a tight crop, as it is shown
HEAD_MARGINS = (16, 8, 4, 4)  # above, below, left and right of it: the rest of a head
GROUND = 24  # pixels of black around that head
TURNED = 0.7  # the span of the eyes below which one look places the landmarks poorly
SURE = 0.88  # a confidence that a face on its side does not reach
PROMISING = 0.4  # and one from which a face that falls short is worth a larger look
DETAILED = 36  # pixels across a face of which a larger look can show more
GLIMPSE = 0.2  # the confidence at which a further look at a known face still counts
MIRRORED_ORDER = (1, 0, 2, 4, 3)  # of the landmarks, once left and right have changed places


class Look(NamedTuple):
    """A close look: the ``side`` of a square view, and the size of the ``face`` in it."""

    side: int
    face: int
    mirrored: bool = False


USUAL = Look(128, 72)
LARGE = Look(192, 128)
FURTHER = (USUAL._replace(mirrored=True), LARGE, LARGE._replace(mirrored=True))


def plain(pixels: np.ndarray, threshold: float) -> list[Face]:
    """The faces in ``pixels``, at their own size."""
    return [_with_tilt(face) for face in scan(pixels, threshold)]


def overview(pixels: np.ndarray, threshold: float) -> list[Face]:
    """The faces that take up a third of the picture or more."""
    shorter, longer = sorted(pixels.shape[:2])
    zoom = min(OVERVIEW / shorter, 4 * OVERVIEW / longer)
    margins = (OVERVIEW_MARGIN,) * 4
    padded = cv2.copyMakeBorder(brightened(resized(pixels, zoom)), *margins, cv2.BORDER_CONSTANT)
    corner = -OVERVIEW_MARGIN / zoom
    faces = (face.scaled(1 / zoom, (corner, corner)) for face in plain(padded, threshold))
    return [face for face in faces if face.size > shorter / 3]


def as_head(pixels: np.ndarray, threshold: float) -> list[Face]:
    """The face of a crop so tight that it has no outline, which is therefore given an oval one."""
    zoom = TIGHT_WIDTH / pixels.shape[1]
    small = brightened(resized(pixels, zoom))
    head = cv2.copyMakeBorder(small, *HEAD_MARGINS, cv2.BORDER_REPLICATE)
    height, width = head.shape[:2]
    oval = np.zeros_like(head)
    cv2.ellipse(oval, ((width / 2, height / 2), (width, height), 0), (1, 1, 1), cv2.FILLED)
    shown = cv2.copyMakeBorder(head * oval, *(GROUND,) * 4, cv2.BORDER_CONSTANT)
    corner = (-(GROUND + HEAD_MARGINS[2]) / zoom, -(GROUND + HEAD_MARGINS[0]) / zoom)
    return [face.scaled(1 / zoom, corner) for face in plain(shown, threshold)[:1]]


def close_look(pixels: np.ndarray, face: Face, threshold: float, look: Look = USUAL) -> Face | None:
    """The face in about this box, seen upright and at the size that suits the network best."""
    tilt = face.tilt if abs(face.tilt) > LEVEL else 0.0
    centre = (look.side / 2, look.side / 2)
    to_picture = Similarity.around(face.centre, face.size / look.face, tilt, centre)
    margin = (look.side - look.face) // 2
    view = to_picture.view(pixels, (look.side, look.side), cv2.BORDER_CONSTANT)
    view = brightened(view, brightness(view[margin:-margin, margin:-margin]))
    expected = Face(margin, margin, look.face, look.face)
    found = _in_mirror(view, threshold) if look.mirrored else scan(view, threshold)
    seen = max(found, key=expected.overlap, default=None)
    if seen is None or not seen.landmarks or expected.overlap(seen) < SAME_FACE:
        return None
    width, height = (to_picture.zoom * side for side in (seen.width, seen.height))
    if round(tilt / 90) % 2:
        width, height = height, width
    x, y = to_picture(seen.centre)
    box = (x - width / 2, y - height / 2, width, height)
    return _with_tilt(Face(*box, 0.0, seen.confidence, tuple(map(to_picture, seen.landmarks))))


def look_twice(pixels: np.ndarray, proposal: Face, threshold: float) -> Face | None:
    """A close look and, if that falls short, a larger one: a face in a mask has only its eyes."""
    seen = close_look(pixels, proposal, min(GLIMPSE, threshold))
    confidence = seen.confidence or 0 if seen else 0
    if confidence >= threshold:
        return seen
    if max(confidence, proposal.confidence or 0) < PROMISING or proposal.size < DETAILED:
        return None
    seen = close_look(pixels, proposal, threshold, LARGE)
    # It has passed one look of two, so it is not sure enough to settle which way is up.
    return seen and seen._replace(confidence=(threshold + (seen.confidence or 0)) / 2)


def steadied(pixels: np.ndarray, face: Face) -> Face:
    """``face`` as it is or, if turned or unsure, with the mean of several looks' landmarks."""
    unsure = (face.confidence or 0) < SURE and face.size >= DETAILED
    if frontality(face) >= TURNED and not unsure:
        return face
    looks = [face, *(close_look(pixels, face, GLIMPSE, look) for look in FURTHER)]
    mean = np.mean(np.array([seen.landmarks for seen in looks if seen]), 0)
    return _with_tilt(face._replace(landmarks=tuple(map(tuple, mean.tolist()))))


def resized(pixels: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(1, round(zoom * side)) for side in pixels.shape[1::-1]]
    # Down to a half, a linear resize skips no pixel, and is several times the quicker.
    method = cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR
    return cv2.resize(pixels, size, interpolation=method)


def _in_mirror(view: np.ndarray, threshold: float) -> list[Face]:
    """The faces that the mirror image of ``view`` shows, placed in ``view`` itself."""
    width = view.shape[1]
    faces = []
    for face in scan(view[:, ::-1], threshold):
        assert face.landmarks
        points = [face.landmarks[n] for n in MIRRORED_ORDER]
        landmarks = tuple((width - 1 - x, y) for x, y in points)
        faces.append(face._replace(x=width - face.x - face.width, landmarks=landmarks))
    return faces


def _with_tilt(face: Face) -> Face:
    """``face`` with the tilt of the line from its mouth to its eyes, which a profile has too."""
    assert face.landmarks
    left_eye, right_eye, _, left_lip, right_lip = (complex(*point) for point in face.landmarks)
    down = left_lip + right_lip - left_eye - right_eye
    return face._replace(tilt=math.degrees(math.atan2(-down.real, down.imag)))
