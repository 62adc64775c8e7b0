"""Who is in some photos, as the rows that ``qface identify --format json`` prints."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from ..basics.errors import QFaceError
from ..data.samples import Sample
from ..gallery import Gallery
from ..recognition import Match
from ..recognition.answers import Row, rows_for
from ..recognition.pipeline import Crop, Pipeline, Then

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


class _Crash(QFaceError):
    """Carries any exception past the other photos of its batch."""


def answer(gallery: Gallery, question: Question, samples: Iterable[Sample]) -> list[Answer]:
    """For each sample, its rows or why it failed. A sample is drawn once the last has its crops."""
    claim = None if question.claim is None else gallery.records.enrolled(question.claim)
    pipeline = replace(gallery.pipeline.looking_for(question.min_face), threaded=False)
    matches: Then = _strangers
    threshold, unknown = 0.0, NOBODY_TO_COMPARE
    if len(gallery.records):
        snapshot = gallery.snapshot(fpir=question.fpir, threshold=question.threshold)
        matches = partial(snapshot.matches, top=question.top, claim=claim)
        threshold, unknown = snapshot.threshold, {}
    answers: list[Answer] = []
    for one in pipeline.encode_many(samples, partial(_crops, pipeline), matches):
        if isinstance(one, QFaceError):
            answers.append(one.args[0] if isinstance(one, _Crash) else one)
        else:
            rows = rows_for(one.sample.name, list(one.results), threshold, question.top, claim)
            answers.append([row | unknown for row in rows])
    return answers


def _strangers(crops: list[Crop], _: Tensor) -> list[Match]:
    """To an empty gallery every face is unknown, and has a box by which it can be enrolled."""
    return [
        Match(None, "", 0, 0, c.box, (), "", c.face.confidence, c.face.landmarks, frame=c.frame)
        for c in crops
    ]


def _crops(pipeline: Pipeline, sample: Sample) -> list[Crop]:
    """However one client's photo fails, the others in its batch must not."""
    try:
        return (pipeline if pipeline.kind else pipeline.settled_by([sample])).crops(sample)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # which would keep its pixels alive
        raise _Crash(error) from None  # type: ignore[arg-type]
