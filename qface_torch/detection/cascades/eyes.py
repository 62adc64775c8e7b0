"""The tilt of a face, from the line between its eyes."""

import math

from .haar import WINDOW, Cascade
from .views import Pyramid
from .votes import Cluster

EYE_CASCADE = Cascade("eye")
FACE_WIDTH = 90  # pixels across a face while its eyes are sought
WIDEST_EYE = 30
UPPER_PART = 0.7  # of the box; below it, nostrils and the mouth pass for eyes
EYE_SPACING = (0.3, 0.55)  # in widths of the face
# A smaller slope is noise, and within the reach of the pose search. A greater is not of eyes.
EYE_SLOPE = (0.1, 0.6)


def levelled(picture: Pyramid, face: Cluster) -> Cluster:
    """``face`` with the tilt of its eyes, if a plausible pair is found."""
    view = picture.view((face.x, face.y), (face.size, face.size), FACE_WIDTH / face.size, face.tilt)
    upper = view.pixels[: round(UPPER_PART * FACE_WIDTH)]
    eyes = EYE_CASCADE.windows(upper, WINDOW, WIDEST_EYE, neighbours=2)
    if len(eyes) != 2:
        return face
    left, right = sorted(eyes[:, :2].tolist())
    across = (right[0] - left[0]) / FACE_WIDTH
    down = (right[1] - left[1]) / FACE_WIDTH
    spaced = EYE_SPACING[0] < math.hypot(across, down) < EYE_SPACING[1]
    sloping = EYE_SLOPE[0] * across < abs(down) < EYE_SLOPE[1] * across
    if not (spaced and sloping):
        return face
    return face._replace(tilt=face.tilt + math.degrees(math.atan2(down, across)))
