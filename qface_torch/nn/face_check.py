"""A second test of the best match, on the face alone."""

from typing import NamedTuple

import torch
from torch import Tensor

from .parts import MAP_RMS, patch_plainness
from .resample import constant
from .stage import Count, Fraction, NonNegative, Stage

# The oval from the brows to the lips, in shares of the crop's height and width.
OVAL_CENTRE = 0.54
OVAL_HALF_HEIGHT = 0.32
OVAL_HALF_WIDTH = 0.33
# Peaks this close to a person's best are averaged with it. Otherwise ten frames of one instant
# would give a stranger ten tries.
TEMPERATURE = 0.02


class Evidence(NamedTuple):
    """What the check weighs, for each probe against its best person. Each is ``(B, 1)``."""

    face: Tensor  # the peak within the oval
    head: Tensor  # the peak of the whole crop
    plainness: Tensor  # these three are means over the two pictures
    energy: Tensor
    symmetry: Tensor
    rivals: Tensor  # (B, cohort): other people's face peaks
    best_rival: Tensor  # the highest mean of face and head among other people


class FaceCheck(Stage):
    """How much better a probe matches its best person than a stranger would, face first.

    Hair, a cap or a room can win a wide margin over everyone else enrolled. So a stranger's peaks
    are predicted here from the two pictures themselves, which holds when nobody else was
    photographed alike. The face must beat its prediction alone, and then with the whole head.

    Where nobody else comes near the prediction, the margin over them is no test at all, and this
    one stands alone. It is then stricter. ``python -m benchmarks.visitors`` fits by how much.

    Args:
        energy, symmetry: their weights in the prediction. Strong edges, and a full-face view,
            match anyone's.
        cohort: this many other people raise the face's prediction, if their faces match well too.
        slack: by how much another's peak may beat the prediction before it counts.
        rivalry: the share of the rest that is added to the prediction.
        face_margin, head_margin: by how much one stranger in a hundred beats each prediction.
        peer_margin: another person who beats the head's prediction by this was photographed alike.
        caution: the most that is asked in addition, as the best other person falls short of that.
            It is less while the cohort is not full, since the margin then has stand-ins.
    """

    energy: NonNegative = 0.28
    symmetry: NonNegative = 0.115
    cohort: Count = 5
    slack: NonNegative = 0.28
    rivalry: Fraction = 0.67
    face_margin: float = 0.346
    head_margin: float = 0.104
    peer_margin: float = 0.02
    caution: NonNegative = 0.06

    def forward(
        self, parts: Tensor, labels: Tensor, person: Tensor, maps: Tensor, mirrored: Tensor
    ) -> Tensor:
        """``(B, 1)`` in cosine: above 0 if the probe passes.

        Args:
            parts: the peaks ``(B, K, rows, columns)`` against each probe's shortlist.
            labels: whose those references are, ``(B, K)``.
            person: the best match, ``(B, 1)``.
            maps: ``(2 B, C, h, w)``: the probes, and then a reference of each one's best match.
            mirrored: the mirror images of ``maps``.
        """
        return self.surplus(self.evidence(parts, labels, person, maps, mirrored))

    def evidence(
        self, parts: Tensor, labels: Tensor, person: Tensor, maps: Tensor, mirrored: Tensor
    ) -> Evidence:
        faces, heads = within_face(parts), parts.mean((2, 3))
        theirs = labels == person
        weights = (faces.masked_fill(~theirs, -1) / TEMPERATURE).softmax(1)
        face = (weights * faces).sum(1, keepdim=True)
        head = (weights * heads).sum(1, keepdim=True)
        plainness, energy, symmetry = _traits(maps, mirrored).view(3, 2, -1, 1).mean(1)
        rivals = self._rivals(faces, labels, theirs)
        best_rival = (faces + heads).masked_fill(theirs, -2).amax(1, keepdim=True) / 2
        return Evidence(face, head, plainness, energy, symmetry, rivals, best_rival)

    def surplus(self, evidence: Evidence) -> Tensor:
        face, head, plainness, energy, symmetry, rivals, best_rival = evidence
        frontal = self.symmetry * symmetry

        predicted = self.energy * energy + frontal
        excess = (rivals - predicted - self.slack).relu()
        predicted = predicted + excess.sum(1, keepdim=True) * (self.rivalry / self.cohort)
        alone = face - predicted - self.face_margin
        together = face + head - 2 * (plainness + frontal + self.head_margin)
        shortfall = plainness + frontal + self.peer_margin - best_rival
        present = (rivals > -1).sum(1, keepdim=True) / self.cohort
        return torch.minimum(alone, together - present * shortfall.clamp(0, self.caution))

    def _rivals(self, peaks: Tensor, labels: Tensor, theirs: Tensor) -> Tensor:
        """The highest peaks of other people, one each, or −1 where there are too few people."""
        outdone = (labels[:, :, None] == labels[:, None]) & (peaks[:, :, None] < peaks[:, None])
        rivals = peaks.masked_fill(theirs | outdone.any(2), -1)
        return rivals.topk(min(self.cohort, rivals.shape[1])).values


def _traits(maps: Tensor, mirrored: Tensor) -> Tensor:
    """``(3, N)``: each map's plainness, its face's energy, and its face's cosine with a mirror."""
    plainness, energies = patch_plainness(maps)
    energy = within_face(energies)
    symmetry = within_face((maps * mirrored).mean(1)) / (MAP_RMS**2 * energy + 1e-6)
    return torch.stack([plainness.mean((1, 2)), energy, symmetry])


def within_face(values: Tensor) -> Tensor:
    """The weighted mean of ``(..., rows, columns)`` values over the oval of the face."""
    return values.flatten(-2) @ _oval(values.shape[-2:], values.dtype, values.device)


@constant
def _oval(grid: tuple[int, int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Weights that sum to 1, and fall from the nose to nothing at the oval's edge."""
    down, across = ((torch.arange(n, dtype=torch.float64) + 0.5) / n for n in grid)
    down = (down[:, None] - OVAL_CENTRE) / OVAL_HALF_HEIGHT
    across = (across - 0.5) / OVAL_HALF_WIDTH
    weights = (1 - down**2 - across**2).relu().flatten()
    return (weights / weights.sum()).to(device, dtype)
