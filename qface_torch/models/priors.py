"""The numbers that a model knows of itself, before anybody is enrolled."""

import math
from typing import NamedTuple


class Prior(NamedTuple):
    """Where a stranger's best raw score lies, for galleries too small to measure it.

    P(best > x) = exp(−(x − location) / scale). Enrolled photos cannot show a stranger who was
    photographed like only one of them, so no gallery sets its 1% point below ``floor``.
    """

    location: float
    scale: float
    floor: float = -math.inf


class Continuity(NamedTuple):
    """The cosines from which two shots of one video are taken for one person.

    The defaults are for handcrafted features. Different people before one camera reach 0.55 with
    those, and posed alike in a studio they pass 0.6, so only a near copy may share a name. A turn
    of the head can leave its template like nobody's.

    Attributes:
        surely: to follow an unknown face.
        possibly: to doubt that they are two people.
        keeps_name: for shots to be pooled, or for one with no name to keep an earlier one's.
        backdates_name: for a new name to hold since the face's first shot.
        turned: to doubt that they are two people, when one takes the other's place.
    """

    surely: float = 0.6
    possibly: float = 0.4
    keeps_name: float = 0.88
    backdates_name: float = 0.88
    turned: float = -1.0

    def above(self, impostors: float) -> "Continuity":
        """With no two shots taken for one person at a cosine that ``impostors`` reach."""
        joining = ("surely", "keeps_name", "backdates_name")
        return self._replace(**{name: max(getattr(self, name), impostors) for name in joining})
