"""Where the five landmarks lie on an average face."""

from .faces import Face, Point
from .warps import Similarity

# ArcFace's template (Deng et al., 2019), in a square of this side.
TEMPLATE_SIDE = 112
TEMPLATE: tuple[Point, ...] = (
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
)
# A box from brow to chin, in the template.
BOX_CENTRE: Point = (56.0, 61.0)
BOX_SIDE = 90.0
# The centre and the width of a tight crop, in the template.
TIGHT_CENTRE: Point = (56.0, 70.5)
CHEEKS = 67.0


def average_landmarks(face: Face) -> tuple[Point, ...]:
    """The landmarks of an average face in this box."""
    to_picture = Similarity.around(face.centre, face.size / BOX_SIDE, face.tilt, BOX_CENTRE)
    return tuple(map(to_picture, TEMPLATE))


def tight_face(height: int, width: int) -> Face:
    """The face of a crop that runs from cheek to cheek, with an average face's landmarks."""
    centre = (width / 2, height / 2)
    to_picture = Similarity.around(centre, width / CHEEKS, 0, TIGHT_CENTRE)
    return Face(0, 0, width, height, landmarks=tuple(map(to_picture, TEMPLATE)))
