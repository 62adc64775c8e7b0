"""Showing a protocol's probes to a gallery."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from ...basics.errors import QFaceError
from ...data.images import BlankImage, Picture
from ...data.samples import Sample
from ...data.sources import require_not_enrolled
from ...gallery import Gallery
from ...gallery.enrolment import require_one_owner
from ...recognition import Crop, Pipeline
from ...store.roster import Photo
from .scores import Outcome


def probe(
    gallery: Gallery, batches: Iterable[Sequence[Sample]], repeat: int, holdout: bool
) -> tuple[list[list[Outcome]], float]:
    """The outcomes of each batch, and the seconds spent between decoded pixels and answers.

    Under ``holdout``, a probe that the gallery has enrolled is refused.
    """
    snapshot = gallery.snapshot()
    pipeline, index, threshold = snapshot.pipeline, snapshot.index, snapshot.threshold
    enrolled = {photo.digest: photo.name for photo in index.roster.photos}
    seen: dict[str, Photo] = {}
    outcomes, seconds = [], 0.0
    for batch in batches:
        pictures: dict[int, Picture] = {}
        for place, sample in enumerate(batch):
            with suppress(BlankImage):
                pictures[place] = pipeline.read(sample)
                if holdout:
                    _require_unseen(sample, pictures[place], enrolled, seen)
        start = time.perf_counter()
        crops = _subjects(pipeline, batch, pictures)
        with torch.inference_mode():
            scores = index.scores(pipeline.encode(list(crops.values())))
        answers = index.decide(scores, threshold)
        seconds += time.perf_counter() - start
        found = dict(zip(crops, zip(scores, answers, strict=True), strict=True))
        labels = [index.roster.people.find(sample.person) for sample in batch]
        outcomes.append(
            [
                _outcome(sample, repeat, threshold, index.people, labels[place], found.get(place))
                for place, sample in enumerate(batch)
            ]
        )
    return outcomes, seconds


def _subjects(
    pipeline: Pipeline, batch: Sequence[Sample], pictures: dict[int, Picture]
) -> dict[int, Crop]:
    """The crop of each probe that shows a face, by its place in the batch."""
    found = pipeline.map(lambda i: pipeline.subject(batch[i], pictures[i])[0], list(pictures))
    crops = {}
    for place, crop in zip(pictures, found, strict=True):
        if isinstance(crop, QFaceError):
            raise crop
        if crop is not None:
            crops[place] = crop
    return crops


def _require_unseen(
    sample: Sample, picture: Picture, enrolled: dict[str, str], seen: dict[str, Photo]
) -> None:
    digests = sample.digests(picture)
    require_not_enrolled(sample, digests, enrolled)
    if sample.box is None:  # a group photo may be a probe of each person in it
        photo = Photo(sample.person, sample.name, digests[0])
        require_one_owner(photo, [seen.setdefault(photo.digest, photo)])


def _outcome(
    sample: Sample,
    repeat: int,
    threshold: float,
    people: Sequence[str],
    label: int | None,
    found: tuple[Tensor, str | None] | None,
) -> Outcome:
    probe = (repeat, sample.name, sample.person, sample.view, label is not None)
    if found is None:
        return Outcome(*probe, "no_face", threshold, extras=sample.extras)
    scores, name = found[0].tolist(), found[1]
    best = scores.index(max(scores))
    score, rank, own = scores[best], None, None
    if label is not None:
        own = scores.pop(label)
        rank = 1 if best == label else 1 + sum(other >= own for other in scores)
    status = "unknown" if name is None else "match"
    other = max(scores, default=None)
    return Outcome(
        *probe, status, threshold, name, people[best], score, rank, own, other, sample.extras
    )
