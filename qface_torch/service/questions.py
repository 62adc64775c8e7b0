"""Who is in some photos, as the rows that ``qface identify --format json`` prints."""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ..basics.text import person_name
from ..data.samples import Sample
from ..gallery import Gallery
from ..recognition import Match
from ..recognition.answers import Row, rows_for
from ..recognition.pipeline import Pipeline, by_picture
from .refusals import Refusal

T = TypeVar("T")
Answer = list[Row] | Exception

NOBODY_TO_COMPARE = dict.fromkeys(("best_match", "score", "threshold", "closest_photo"))


@dataclass(frozen=True)
class Question:
    """The options of :meth:`Gallery.identify_many`. Photos with equal ones can share a batch."""

    top: int = 1
    fpir: float | None = None
    threshold: float | None = None
    min_face: int | None = None
    claim: str | None = None


def answer(gallery: Gallery, question: Question, samples: Iterable[Sample]) -> list[Answer]:
    """For each sample, its rows or why it failed. A sample is drawn once the last has its crops."""
    claim = None if question.claim is None else enrolled(gallery, question.claim)
    if not gallery.people:
        pipeline = gallery.pipeline.looking_for(question.min_face)
        return [_attempt(partial(_strangers, pipeline), sample) for sample in samples]
    snapshot = gallery.snapshot(
        fpir=question.fpir, threshold=question.threshold, min_face=question.min_face
    )
    drawn, found = [], []
    for sample in samples:
        drawn.append(sample)
        found.append(_attempt(snapshot.pipeline.crops, sample))
    each = by_picture(partial(snapshot.answer, top=question.top, claim=claim), drawn, found)
    return [
        rows_for(sample.name, matches, snapshot.threshold, question.top, claim)
        if isinstance(matches, list)
        else matches
        for sample, matches in zip(drawn, each, strict=True)
    ]


def enrolled(gallery: Gallery, person: str) -> str:
    """The stored spelling of ``person``, who must be enrolled."""
    name = person_name(person)
    if name not in gallery.people:
        raise Refusal("no_such_person", f"nobody called {name!r} is enrolled")
    return name


def _strangers(pipeline: Pipeline, sample: Sample) -> list[Row]:
    """To an empty gallery every face is unknown, and has a box by which it can be enrolled."""
    if pipeline.kind is None:
        pipeline = pipeline.settled_by([sample])
    matches = [
        Match(None, "", 0, 0, c.box, (), "", c.face.confidence, c.face.landmarks, frame=c.frame)
        for c in pipeline.crops(sample)
    ]
    return [row | NOBODY_TO_COMPARE for row in rows_for(sample.name, matches, 0)]


def _attempt(work: Callable[[Sample], T], sample: Sample) -> T | Exception:
    """However one client's photo fails, the others in its batch must not."""
    try:
        return work(sample)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # which would keep its pixels alive
        return error
