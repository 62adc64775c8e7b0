"""Which of many templates are of one person."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..basics.runtime import Progress, inference, no_progress
from .cohorts import CohortNormalisation
from .linkage import VectorLinks, agglomerate
from .pairs import PairScorer
from .scored_groups import groups_by_scores

FIRST_BAR = 0.9  # the cosine at which joining starts
COLLAGE = 1.0  # above the threshold, the score at which two faces of one photo are still one person


def cluster(
    scorer: PairScorer,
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
            found = _groups(scorer, some, threshold, progress)
            intruders = _intruders(scorer, some, found, photos[left], threshold)
            # A group is named after a face that stays in it, so no later group takes its number.
            _, first, number = np.unique(found[~intruders], return_index=True, return_inverse=True)
            groups[left[~intruders]] = left[~intruders][first][number]
            left = left[intruders]
    return groups


def _groups(
    scorer: PairScorer, templates: Tensor, threshold: float, progress: Progress
) -> np.ndarray:
    model = scorer.model
    if not model.scores_by_cosine:
        return groups_by_scores(scorer, templates, threshold, progress)
    vectors = model.search_vectors(templates)
    offsets = torch.zeros(len(vectors))
    if scorer.calibration:
        norm, cosine = CohortNormalisation(), scorer.calibration.raw_score
        cohort, people = norm.cohort(vectors, cosine(threshold))
        offsets = norm.offsets(vectors, cohort, cosine(norm.usual_level))
        threshold = cosine(norm.threshold_among(people, threshold))
    links = VectorLinks(vectors, model.crowding(templates).cpu(), offsets)
    return agglomerate(links, len(vectors), FIRST_BAR, threshold)


def _intruders(
    scorer: PairScorer, templates: Tensor, groups: np.ndarray, photos: np.ndarray, threshold: float
) -> np.ndarray:
    """Which faces share a group with a face of their own photo that fits it better."""
    _, place, counts = np.unique(
        groups * (photos.max() + 1) + photos, return_inverse=True, return_counts=True
    )
    intruders = np.zeros(len(groups), bool)
    shared = np.flatnonzero(counts[place] > 1)
    if not len(shared):
        return intruders
    vectors = scorer.model.search_vectors(templates)
    sums = torch.zeros_like(vectors).index_add_(0, torch.from_numpy(groups), vectors)
    fit = F.cosine_similarity(vectors[shared], sums[groups[shared]]).numpy()
    shared = shared[np.lexsort((-fit, place[shared]))]
    sure = threshold + COLLAGE if scorer.calibration else math.inf
    for faces in np.split(shared, np.flatnonzero(np.diff(place[shared])) + 1):
        scores = scorer.against(templates[faces[0]], templates[faces[1:]])
        intruders[faces[1:]] = (scores <= sure).numpy()
    return intruders
