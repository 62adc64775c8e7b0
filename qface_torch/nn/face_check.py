"""A second test of the best match, on the face alone."""

import torch
from torch import Tensor

from .parts import MAP_RMS, patch_plainness
from .resample import constant
from .stage import Count, Fraction, NonNegative, Stage

# The oval from the brows to the lips, in shares of the crop's height and width.
OVAL_CENTRE = 0.61
OVAL_HALF_HEIGHT = 0.40
OVAL_HALF_WIDTH = 0.36
# Peaks this close to a person's best are averaged with it. Otherwise ten frames of one instant
# would give a stranger ten tries.
TEMPERATURE = 0.02


class FaceCheck(Stage):
    """How much better the face itself matches a person's than a stranger's face would.

    Hair, a cap or a room can win a wide margin over everyone else enrolled. This looks only at the
    patches inside the face, and predicts a stranger's peak from the two pictures themselves, so it
    holds when nobody else was photographed alike. ``python -m benchmarks.scenes`` measures it.

    Args:
        plainness, energy, symmetry: the weights of that prediction. Smooth shapes, strong edges
            and a full-face view all match anyone's.
        cohort: this many other people raise the prediction, if their faces match well too.
        slack: by how much another's peak may beat the prediction before it counts.
        rivalry: the share of the rest that is added to the prediction.
        margin: by how much one stranger in a hundred beats the prediction.
    """

    plainness: NonNegative = 0.61
    energy: NonNegative = 0.155
    symmetry: NonNegative = 0.1
    cohort: Count = 5
    slack: NonNegative = 0.17
    rivalry: Fraction = 0.7
    margin: float = 0.21

    def forward(
        self, parts: Tensor, labels: Tensor, person: Tensor, maps: Tensor, mirrored: Tensor
    ) -> Tensor:
        """``(B, 1)`` in cosine: above 0 if the face passes.

        Args:
            parts: the peaks ``(B, K, rows, columns)`` against each probe's shortlist.
            labels: whose those references are, ``(B, K)``.
            person: the best match, ``(B, 1)``.
            maps: ``(2 B, C, h, w)``: the probes, and then a reference of each one's best match.
            mirrored: the mirror images of ``maps``.
        """
        peaks = within_face(parts)
        theirs = labels == person
        own = peaks.masked_fill(~theirs, -1)
        peak = ((own / TEMPERATURE).softmax(1) * own).sum(1, keepdim=True)
        predicted = self._predicted(maps, mirrored).view(2, -1, 1).mean(0)
        excess = (self._rivals(peaks, labels, theirs) - predicted - self.slack).relu()
        predicted = predicted + excess.sum(1, keepdim=True) * (self.rivalry / self.cohort)
        return peak - predicted - self.margin

    def _predicted(self, maps: Tensor, mirrored: Tensor) -> Tensor:
        """``(N,)``: the peak that a stranger would reach against each map."""
        plainness, energy = map(within_face, patch_plainness(maps))
        symmetry = within_face((maps * mirrored).mean(1)) / (MAP_RMS**2 * energy + 1e-6)
        return self.plainness * plainness + self.energy * energy + self.symmetry * symmetry

    def _rivals(self, peaks: Tensor, labels: Tensor, theirs: Tensor) -> Tensor:
        """The highest peaks of other people, one each, or −1 where there are too few people."""
        outdone = (labels[:, :, None] == labels[:, None]) & (peaks[:, :, None] < peaks[:, None])
        rivals = peaks.masked_fill(theirs | outdone.any(2), -1)
        return rivals.topk(min(self.cohort, rivals.shape[1])).values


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
