"""Grouping for a model whose score is no product of vectors, such as ``qface``.

The surest pairs make the first groups. Those are then enrolled as people, which lets the model
measure a face against everyone else, and groups whose faces name each other are joined.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..basics.runtime import Progress
from .calibration import Calibration
from .holdout import fitted_copy, scores_without
from .linkage import GraphLinks, Pairs, agglomerate, best_above, joined
from .neighbours import nearest
from .pairs import PairScorer
from .tails import prior_tail

NEIGHBOURS = 12  # of each face, by their sketches, that are scored in full
SURE_PAIR = 2.0  # above the threshold, since a lone pair also matches on hair and light
HIGHEST = 4.0  # above that, where joining starts
WITNESSES = 6  # faces that speak for a group
CANDIDATES = 5  # groups that each of them speaks of
NO_MATCH = -2.0  # the score for all the others
ROWS_AT_ONCE = 96


def groups_by_scores(
    scorer: PairScorer, templates: Tensor, threshold: float, progress: Progress
) -> np.ndarray:
    """The group of each template, as the number of its first face."""
    graph = _graph(scorer, templates, progress)
    if scorer.calibration is None:
        return agglomerate(graph, len(templates), 2 * threshold, threshold)
    sure = threshold + SURE_PAIR
    groups = agglomerate(graph, len(templates), sure + HIGHEST, sure)
    while groups.any():
        pairs = _named_by_each_other(scorer, templates, groups, threshold, progress)
        if not len(pairs[0]):
            break
        groups = joined(groups, pairs)
    return groups


def _graph(scorer: PairScorer, templates: Tensor, progress: Progress) -> GraphLinks:
    """Each face's scores with its closest few. A pair that was scored both ways takes the mean."""
    faces = len(templates)
    closest = nearest(scorer.model.search_vectors(templates), min(NEIGHBOURS, faces - 1))
    scores = [
        scorer.against(templates[face], templates[closest[face]])
        for face in progress(range(faces), "comparing", faces)
    ]
    rows = np.arange(faces).repeat(closest.shape[1])
    columns = closest.flatten().numpy()
    keys = np.concatenate([rows * faces + columns, columns * faces + rows])
    pairs, pair, times = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.bincount(pair, torch.cat(scores).clamp(0).repeat(2).numpy()) / times
    return GraphLinks(sparse.coo_array((means, np.divmod(pairs, faces))), NEIGHBOURS)


def _named_by_each_other(
    scorer: PairScorer, templates: Tensor, groups: np.ndarray, threshold: float, progress: Progress
) -> Pairs:
    """The groups whose faces, with their own left out, score above ``threshold`` for another."""
    firsts, people = np.unique(groups, return_inverse=True)
    labels = torch.from_numpy(people).to(templates.device)
    model = fitted_copy(scorer.model, templates, labels, torch.zeros_like(labels))
    # One person's groups would pass for strangers, so the pile cannot calibrate itself.
    prior = model.trusted_prior()
    calibrate = Calibration(*prior_tail(prior)) if prior else scorer.calibrate

    order = people.argsort(kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(people[order], people[order])
    witnesses = order[turns < WITNESSES]
    batches = torch.from_numpy(witnesses).to(labels.device).split(ROWS_AT_ONCE)
    best = [
        calibrate(scores_without(model, rows, labels).cpu()).topk(min(CANDIDATES, len(firsts)))
        for rows in progress(batches, "joining", len(batches))
    ]
    scores, others = (torch.cat(column) for column in zip(*best, strict=True))
    speakers = people[witnesses]
    votes = sparse.coo_array(
        (
            (scores - NO_MATCH).clamp(0).flatten().numpy(),
            (speakers.repeat(others.shape[1]), others.flatten().numpy()),
        ),
        (len(firsts), len(firsts)),
    )
    table = (votes + votes.T).tocoo()
    counts = np.bincount(speakers)
    means = table.data / (counts[table.row] + counts[table.col]) + NO_MATCH
    first, second = best_above(table, means, threshold)
    return firsts[first], firsts[second]
