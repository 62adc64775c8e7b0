"""Trying a gallery on its own photos, each as if it had not been enrolled."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..basics.runtime import Progress, no_progress
from ..models import Recogniser
from ..models.references import sample_rows
from .calibration import SCORES_AT_ONCE, as_impostors
from .holdout import scores_without
from .neighbours import closest_products
from .tails import Impostors

EVERY_PHOTO = 5000  # up to this many are all tried; of more, a sample and the suspects
SAMPLE = 500
SUSPECTS = 500  # of each of two kinds
CHUNK = 8192  # templates turned into vectors at a time


class Trial(NamedTuple):
    """One enrolled photo, scored as if it had not been enrolled. Scores are raw."""

    row: int
    person: int
    own_score: float  # against its person's other photos; −∞ if there are none
    best: int  # the person who scored highest, who may be its own
    rival: int  # its best match once its person is left out too
    rival_score: float
    typical: bool = False  # whether it was chosen at random, rather than as a suspect

    @property
    def tested(self) -> bool:
        """Whether its person has other photos to name it by."""
        return math.isfinite(self.own_score)

    @property
    def outscored(self) -> bool:
        return self.tested and self.best != self.person

    @property
    def pair(self) -> tuple[int, int]:
        return min(self.person, self.rival), max(self.person, self.rival)


def try_gallery(model: Recogniser, progress: Progress = no_progress) -> list[Trial]:
    """Try all of a fitted model's photos or, if they are very many, a sample and the suspects."""
    rows = sample = torch.arange(len(model.labels), device=model.labels.device)
    if len(rows) > EVERY_PHOTO:
        sample = sample_rows(model.templates, SAMPLE)
        rows = torch.cat(
            [sample, likeliest_misfiled(model, rows, SUSPECTS), _closest_people(model)]
        ).unique()
    typical = set(sample.tolist())
    batches = rows.split(max(1, SCORES_AT_ONCE // len(model.labels)))
    return [
        trial._replace(typical=trial.row in typical)
        for batch in progress(batches, "checking", len(batches))
        for trial in try_rows(model, batch, as_impostors(model, batch))
    ]


def try_rows(model: Recogniser, rows: Tensor, rivals: Impostors) -> list[Trial]:
    """A trial for each of ``rows``, given what ``as_impostors`` found for them."""
    if not len(rows):
        return []
    alone = torch.arange(len(model.labels), device=rows.device)
    scores = scores_without(model, rows, alone).cpu().numpy()
    own = scores[np.arange(len(rows)), rivals.people]
    columns = rows, rivals.people, own, scores.argmax(1), rivals.matches, rivals.scores
    return list(map(Trial, *(column.tolist() for column in columns)))


def likeliest_misfiled(model: Recogniser, rows: Tensor, count: int) -> Tensor:
    """Up to ``count`` of ``rows``: those least like their person's other photos."""
    if len(rows) <= count:
        return rows
    labels, chosen = model.labels.cpu(), rows.cpu()
    vectors, sums = _vectors(model)
    likeness = torch.cat(
        [
            F.cosine_similarity(vectors[some], sums[labels[some]] - vectors[some])
            for some in chosen.split(CHUNK)
        ]
    )
    likeness[labels.bincount()[labels[chosen]] == 1] = math.inf  # an only photo cannot stray
    return rows[likeness.argsort(stable=True)[:count]]


def _closest_people(model: Recogniser) -> Tensor:
    """A row of each of those who are most like somebody else."""
    closest = closest_products(F.normalize(_vectors(model)[1])).argsort(descending=True)[:SUSPECTS]
    first_rows = np.unique(model.labels.cpu().numpy(), return_index=True)[1]
    return torch.from_numpy(first_rows)[closest].to(model.labels.device)


def _vectors(model: Recogniser) -> tuple[Tensor, Tensor]:
    """The search vector of each photo, and the sum of each person's."""
    vectors = torch.cat([model.search_vectors(some) for some in model.templates.split(CHUNK)])
    sums = vectors.new_zeros(model.people, vectors.shape[1])
    return vectors, sums.index_add_(0, model.labels.cpu(), vectors)
