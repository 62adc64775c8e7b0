"""One face in one frame, encoded: how good a shot it is, and whether two show the same person."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from ..detection import Face
from ..models import Recogniser
from ..recognition import Crop, Pipeline
from ..store.roster import Roster

QUALITY_SIDE = 64  # pixels across a crop while its sharpness is measured
NOISE = 0.8  # the blur, in those pixels, that keeps grain from passing for detail
LEAST_FRONTAL = 0.1  # so that profiles are still ranked by their sharpness
COHORT = 200  # enrolled photos that show how alike different people's templates are
RARE = 0.99  # the quantile of those likenesses that one face must exceed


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


class Continuity(NamedTuple):
    """The likenesses from which two shots of one video are taken for one person.

    Attributes:
        surely: to follow an unknown face.
        possibly: to doubt that they are two people.
        keeps_name: for shots to be pooled, or for one with no name to keep an earlier one's.
        backdates_name: for a new name to hold since the face's first shot.
        turned: to doubt that they are two people, when one takes the other's place.
    """

    surely: float
    possibly: float
    keeps_name: float
    backdates_name: float
    turned: float

    @classmethod
    def of(cls, pipeline: Pipeline, roster: Roster | None = None) -> "Continuity":
        """For this model. One whose templates are all much alike needs a ``roster`` to show it."""
        if pipeline.model.alignment == "landmarks":
            return DEEP
        if roster is None:
            return HANDCRAFTED
        rows = np.unique(np.linspace(0, len(roster) - 1, COHORT).astype(int))
        people = roster.people.numbers[rows]
        vectors = directions(roster.templates[torch.from_numpy(rows)])
        cosines = (vectors @ vectors.T)[people[:, None] != people]
        usual = float(np.quantile(cosines, RARE)) if len(cosines) else -1.0
        raised = cls(*(max(likeness, usual) for likeness in HANDCRAFTED))
        return raised._replace(possibly=HANDCRAFTED.possibly, turned=HANDCRAFTED.turned)


# Different people before one camera reach 0.35 with sface, and 0.55 with qface. Posed alike in
# a studio they pass 0.6 with qface, so there only a near copy may share a name. A turn of the head
# can leave its template like nobody's.
DEEP = Continuity(surely=0.45, possibly=0.33, keeps_name=0.45, backdates_name=0.33, turned=0.33)
HANDCRAFTED = Continuity(surely=0.6, possibly=0.4, keeps_name=0.88, backdates_name=0.88, turned=-1)


def shots_of(model: Recogniser, crops: Sequence[Crop], templates: Tensor) -> list[Shot]:
    """A shot for each of ``crops``, given what ``model`` encoded them as."""
    columns = crops, directions(templates), model.crowding(templates).tolist()
    return [
        Shot(crop, direction, crowding, sharpness(crop) * frontality(crop.face))
        for crop, direction, crowding in zip(*columns, strict=True)
    ]


def directions(templates: Tensor) -> np.ndarray:
    """Templates of any shape as unit vectors ``(N, D)``."""
    numbers = torch.view_as_real(templates) if templates.is_complex() else templates
    return torch.nn.functional.normalize(numbers.flatten(1).float()).cpu().numpy()


def sharpness(crop: Crop) -> float:
    """Fine detail over contrast, in the middle of a crop. A small face has little, too."""
    grey = cv2.cvtColor(crop.pixels.permute(1, 2, 0).contiguous().numpy(), cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (QUALITY_SIDE, QUALITY_SIDE), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), NOISE)
    middle = (slice(QUALITY_SIDE // 4, -QUALITY_SIDE // 4),) * 2
    return float(cv2.Laplacian(smooth, cv2.CV_32F)[middle].std() / (smooth[middle].std() + 1))


def frontality(face: Face) -> float:
    """1 where the nose is midway between the eyes, and near 0 in profile. 1 without landmarks."""
    if not face.landmarks:
        return 1.0
    left, right, nose = (complex(*point) for point in face.landmarks[:3])
    along = ((nose - left) / (right - left)).real if right != left else 0.0
    return max(LEAST_FRONTAL, 1 - (2 * along - 1) ** 2)
