"""How much alike strangers are in one pile of faces, judged from a sample of the pile itself."""

import math
from dataclasses import dataclass

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from ..models.references import sample_rows


@dataclass(frozen=True)
class CohortNormalisation:
    """Adaptive score normalisation: a face that is close to many people must score higher.

    The *cohort* is the people in a sample of the pile. A face's impostor level is its mean cosine
    with the closest of them. ``python -m benchmarks.everyday --only group`` measures the result.

    Args:
        sample: the faces that the cohort is found among.
        closest_share: the share of the cohort that counts as closest,
        closest_least: but at least this many people.
        own: the very closest are left out, since they may be the face's own person.
        smallest: a cohort of fewer people than this says nothing.
        usual_level: the impostor level of an ordinary face, as a pair's calibrated score.
        weight: the share of a face's excess over that which comes off its cosines.
        crowd: in a pile of more people than this, chance likenesses are closer,
        crowd_cost: so each tenfold adds this to the threshold.
    """

    sample: int = 2000
    closest_share: float = 1 / 30
    closest_least: int = 5
    own: int = 2
    smallest: int = 50
    usual_level: float = 0.9
    weight: float = 0.5
    crowd: int = 2000
    crowd_cost: float = 0.5

    def cohort(self, vectors: Tensor, cosine: float) -> tuple[Tensor, float]:
        """Each sampled person's mean vector, and about how many people all ``vectors`` are of."""
        sample = vectors[sample_rows(vectors, self.sample)]
        pairs = torch.ones(len(sample), len(sample), dtype=torch.bool).triu(1)
        tree = linkage((1 - sample @ sample.T)[pairs].clamp_min(0).numpy(), "average")
        people = torch.from_numpy(fcluster(tree, 1 - cosine, "distance")).long() - 1
        counts = people.bincount()
        sums = sample.new_zeros(len(counts), sample.shape[1]).index_add_(0, people, sample)
        # Those seen once stand for the people whom the sample missed.
        unseen = int((counts == 1).sum()) * (len(vectors) / len(sample) - 1)
        return sums / counts[:, None], len(counts) + unseen

    def offsets(self, vectors: Tensor, cohort: Tensor, usual_cosine: float) -> Tensor:
        """What to take from each face's cosines."""
        if len(cohort) < self.smallest:
            return torch.zeros(len(vectors))
        count = self.own + max(self.closest_least, round(self.closest_share * len(cohort)))
        closest = [(some @ cohort.T).topk(count).values for some in vectors.split(self.sample)]
        return self.weight * (torch.cat(closest)[:, self.own :].mean(1) - usual_cosine)

    def threshold_among(self, people: float, threshold: float) -> float:
        return threshold + self.crowd_cost * math.log10(max(people / self.crowd, 1))
