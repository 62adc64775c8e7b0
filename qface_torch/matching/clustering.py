"""Which of many templates are of one person."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from ..basics.runtime import Progress, inference, no_progress
from ..gallery.comparer import Comparer
from ..models import Embedding
from ..models.references import sample_rows
from .linkage import VectorLinks, agglomerate
from .neighbours import vectors_of
from .scored_groups import groups_by_scores

COHORT = 2000  # faces that say how common each face's looks are
COHORT_SHARE = 1 / 30  # of their people, the closest, whose mean cosine is that commonness
FEWEST_RIVALS = 5
OWN = 2  # the closest of all are left out, since they may be the face's own person
USUAL_COMMONNESS = 0.9  # as a pair's score
HANDICAP = 0.5  # the share of its unusual commonness that a face must make up
FEWEST_PEOPLE = 50  # in a cohort that is to say anything
CROWD = 2000  # people; among more, chance likenesses are closer,
CROWD_COST = 0.5  # so each tenfold adds this to the threshold
HIGHEST = 0.9  # the cosine at which joining starts
SURE = 1.0  # above the threshold, the score at which two faces of one photo are still one person


def cluster(
    comparer: Comparer,
    templates: Tensor,
    photos: np.ndarray,
    threshold: float,
    progress: Progress = no_progress,
) -> np.ndarray:
    """A group's number for each of ``templates``. ``photos`` numbers the photo that each is from.

    Two faces of one photo share a group only if they are plainly alike, as in a collage.
    """
    groups = np.arange(len(templates))
    left = groups.copy()
    with inference():
        while len(left) > 1:
            some = templates if len(left) == len(templates) else templates[torch.from_numpy(left)]
            found = _groups(comparer, some, threshold, progress)
            intruders = _intruders(comparer, some, found, photos[left], threshold)
            # A group is named after a face that stays in it, so no later group takes its number.
            _, first, number = np.unique(found[~intruders], return_index=True, return_inverse=True)
            groups[left[~intruders]] = left[~intruders][first][number]
            left = left[intruders]
    return groups


def _groups(
    comparer: Comparer, templates: Tensor, threshold: float, progress: Progress
) -> np.ndarray:
    model = comparer.pipeline.model
    if not isinstance(model, Embedding):
        return groups_by_scores(comparer, templates, threshold, progress)
    vectors = vectors_of(model, templates)
    crowdings = model.crowding(templates).cpu()
    if comparer.calibration is None:
        links = VectorLinks(vectors, crowdings, torch.zeros(len(vectors)))
        return agglomerate(links, len(vectors), HIGHEST, threshold)
    cosine = comparer.calibration.raw_score
    cohort, people = _cohort(vectors, cosine(threshold))
    threshold += CROWD_COST * math.log10(max(people / CROWD, 1))
    links = VectorLinks(vectors, crowdings, _handicaps(vectors, cohort, cosine(USUAL_COMMONNESS)))
    return agglomerate(links, len(vectors), HIGHEST, cosine(threshold))


def _cohort(vectors: Tensor, cosine: float) -> tuple[Tensor, float]:
    """The mean vector of each person in a sample of the faces, and about how many all hold."""
    sample = vectors[sample_rows(vectors, COHORT)]
    pairs = torch.ones(len(sample), len(sample), dtype=torch.bool).triu(1)
    tree = linkage((1 - sample @ sample.T)[pairs].clamp_min(0).numpy(), "average")
    people = torch.from_numpy(fcluster(tree, 1 - cosine, "distance")).long() - 1
    counts = people.bincount()
    sums = sample.new_zeros(len(counts), sample.shape[1]).index_add_(0, people, sample)
    # Those seen once stand for the people whom the sample missed.
    unseen = int((counts == 1).sum()) * (len(vectors) / len(sample) - 1)
    return sums / counts[:, None], len(counts) + unseen


def _handicaps(vectors: Tensor, cohort: Tensor, usual: float) -> Tensor:
    """What to take from each face's cosines, since some faces are a little like everyone."""
    rivals = max(FEWEST_RIVALS, round(COHORT_SHARE * len(cohort)))
    if len(cohort) < FEWEST_PEOPLE:
        return torch.zeros(len(vectors))
    closest = [(some @ cohort.T).topk(OWN + rivals).values for some in vectors.split(COHORT)]
    commonness = torch.cat(closest)[:, OWN:].mean(1)
    return HANDICAP * (commonness - usual)


def _intruders(
    comparer: Comparer, templates: Tensor, groups: np.ndarray, photos: np.ndarray, threshold: float
) -> np.ndarray:
    """Which faces share a group with a face of their own photo that fits it better."""
    _, place, counts = np.unique(
        groups * (photos.max() + 1) + photos, return_inverse=True, return_counts=True
    )
    intruders = np.zeros(len(groups), bool)
    shared = np.flatnonzero(counts[place] > 1)
    if not len(shared):
        return intruders
    vectors = vectors_of(comparer.pipeline.model, templates)
    sums = torch.zeros_like(vectors).index_add_(0, torch.from_numpy(groups), vectors)
    fit = F.cosine_similarity(vectors[shared], sums[groups[shared]]).numpy()
    shared = shared[np.lexsort((-fit, place[shared]))]
    sure = threshold + SURE if comparer.calibration else math.inf
    for faces in np.split(shared, np.flatnonzero(np.diff(place[shared])) + 1):
        scores = comparer.against(templates[faces[0]], templates[faces[1:]])
        intruders[faces[1:]] = (scores <= sure).numpy()
    return intruders
