"""Whether pictures are whole photos or ready-made crops, and which face a photo is of."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

from ..basics.errors import require
from .faces import Face

Detect = Literal["auto", "always", "never"]
Kind = Literal["photos", "crops"]
Size = tuple[int, int]  # height and width

SURELY_CROP = 128  # pixels on the longer side; too few to hold more than a head
LARGEST_CROP = 400
FACELESS_CROP = 200  # pixels across; a tight or dark crop this small often defeats a detector
LANDSCAPE = 1.1  # width over height
FILLED = 0.62  # the share of a crop's width that its face takes, at least
DISTANT = 0.45  # below this share, a face is too small in its picture to match as a crop
ABOUT_ONE_SIZE = 0.7  # a face this large, against the largest, is as likely to be the subject
CENTRALITY = 0.8  # what standing in a corner costs such a face, in the log of its size


def kind_for(detect: Detect) -> Kind | None:
    """The kind of gallery that ``detect`` asks for; None leaves it to the first enrolment."""
    kinds: dict[str, Kind | None] = {"auto": None, "always": "photos", "never": "crops"}
    require(detect in kinds, f"detect must be auto, always or never, not {detect!r}")
    return kinds[detect]


def shaped_like_crop(size: Size) -> bool:
    """Whether a picture is small, and not landscape."""
    return max(size) <= LARGEST_CROP and size[1] <= LANDSCAPE * size[0]


def is_crop(size: Size, find_faces: Callable[[], Sequence[Face]]) -> bool:
    """Whether a picture is a ready-made crop: small, and filled by a face if any is found."""
    if not shaped_like_crop(size):
        return False
    if max(size) <= SURELY_CROP:
        return True
    faces = find_faces()
    return faces[0].width > FILLED * size[1] if faces else size[1] < FACELESS_CROP


def is_scene(size: Size, faces: Sequence[Face]) -> bool:
    """Whether the ``faces`` are too small, or too far off centre, for the picture to be a crop."""
    if not faces:
        return False
    off_centre = _from_centre(faces[0], size) > faces[0].width / 2
    return off_centre or faces[0].width < DISTANT * min(size)


def subject(faces: Sequence[Face], size: Size) -> Face:
    """The face that a photo is of: the largest or, of several about that size, the most central."""
    largest = max(face.size for face in faces)
    rivals = [face for face in faces if face.size >= ABOUT_ONE_SIZE * largest]
    reach = math.hypot(*size) / 2
    return max(rivals, key=lambda f: math.log(f.size) - CENTRALITY * _from_centre(f, size) / reach)


def _from_centre(face: Face, size: Size) -> float:
    return math.dist(face.centre, (size[1] / 2, size[0] / 2))
