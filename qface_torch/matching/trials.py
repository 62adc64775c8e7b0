"""Trying a gallery on its own photos, each as if it had not been enrolled."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..basics.runtime import Progress, no_progress
from ..models import Recogniser
from ..models.references import sample_rows
from .calibration import as_impostors
from .holdout import scores_without
from .neighbours import closest_products, vectors_of
from .tails import Impostors

EVERY_PHOTO = 5000  # up to this many are all tried; of more, a sample and the suspects
SAMPLE = 500
SUSPECTS = 500  # of each of two kinds
SCORES_AT_ONCE = 25_000_000
CHUNK = 8192  # templates turned into vectors at a time


class Trials(NamedTuple):
    """One entry for each photo that was tried. Scores are raw."""

    rows: np.ndarray
    typical: np.ndarray  # whether it was chosen at random, rather than as a suspect
    own: np.ndarray  # its score against its person's other photos; −∞ if there are none
    best: np.ndarray  # the person who scored highest, which may be its own
    rivals: Impostors  # its best match once its person is left out


def try_photos(model: Recogniser, progress: Progress = no_progress) -> Trials:
    """Score a fitted model's own photos against the rest."""
    rows = typical = torch.arange(len(model.labels), device=model.labels.device)
    alone = rows
    if len(rows) > EVERY_PHOTO:
        typical = sample_rows(model.templates, SAMPLE)
        rows = torch.cat([typical, _suspects(model).to(typical.device)]).unique()
    own, best, rivals = [], [], []
    batches = rows.split(max(1, SCORES_AT_ONCE // len(alone)))
    for batch in progress(batches, "checking", len(batches)):
        scores = scores_without(model, batch, alone)
        own.append(scores.gather(1, model.labels[batch, None])[:, 0].cpu().numpy())
        best.append(scores.cpu().numpy().argmax(1))
        rivals.append(as_impostors(model, batch))
    return Trials(
        rows.cpu().numpy(),
        torch.isin(rows, typical).cpu().numpy(),
        np.concatenate(own),
        np.concatenate(best),
        Impostors(*map(np.concatenate, zip(*rivals, strict=True))),
    )


def _suspects(model: Recogniser) -> Tensor:
    """The photos least like their person's others, and one of each of the closest people."""
    labels = model.labels.cpu()
    vectors = torch.cat([vectors_of(model, some) for some in model.templates.split(CHUNK)])
    sums = vectors.new_zeros(model.people, vectors.shape[1]).index_add_(0, labels, vectors)
    chunks = zip(vectors.split(CHUNK), labels.split(CHUNK), strict=True)
    likeness = torch.cat([F.cosine_similarity(v, sums[people] - v) for v, people in chunks])
    comparable = (labels.bincount()[labels] > 1).nonzero()[:, 0]
    strays = comparable[likeness[comparable].argsort()[:SUSPECTS]]

    closest = closest_products(F.normalize(sums)).argsort(descending=True)[:SUSPECTS]
    first_rows = torch.from_numpy(np.unique(labels.numpy(), return_index=True)[1])
    return torch.cat([strays, first_rows[closest]])
