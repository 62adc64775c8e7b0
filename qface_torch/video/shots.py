"""One face in one frame, encoded: how good a shot it is, and whether two show the same person."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..detection.quality import frontality, sharpness
from ..models import Recogniser
from ..models.references import directions
from ..recognition import Crop


class Shot(NamedTuple):
    """An encoded face. ``direction`` is its template as a unit vector."""

    crop: Crop
    direction: np.ndarray
    crowding: float
    quality: float

    def likeness(self, others: Iterable["Shot"]) -> float:
        """The cosine with the closest of ``others``, less the pair's crowding."""
        return max(
            float(self.direction @ other.direction) - self.crowding * other.crowding
            for other in others
        )


def shots_of(model: Recogniser, crops: Sequence[Crop], templates: Tensor) -> list[Shot]:
    """A shot for each of ``crops``, given what ``model`` encoded them as."""
    sharp = sharpness([crop.pixels for crop in crops])
    qualities = [s * min(frontality(crop.face), 1) for s, crop in zip(sharp, crops, strict=True)]
    return list(
        map(Shot, crops, directions(templates), model.crowding(templates).tolist(), qualities)
    )
