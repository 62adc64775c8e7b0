"""Showing a protocol's probes to a gallery."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torch import Tensor

from ...basics.errors import QFaceError, ignoring
from ...data.samples import Sample
from ...gallery import Gallery
from ...recognition import Crop, Snapshot
from ...recognition.pipeline import Encoded
from ...store.faces import FaceRecord, NewFace, by_digest, require_held_out, require_one_owner
from .scores import Outcome


class Scored(NamedTuple):
    """One probe against everyone. Ranks go by ``raw``, since calibration rounds tiny ones alike."""

    raw: Tensor
    scores: Tensor
    name: str | None


def probe(
    gallery: Gallery, batches: Iterable[Sequence[Sample]], repeat: int, holdout: bool
) -> tuple[list[list[Outcome]], float]:
    """The outcomes of each batch, and the seconds spent between decoded pixels and answers.

    Under ``holdout``, a face that is enrolled, or is also a probe of someone else, is refused.
    """
    snapshot = gallery.snapshot()
    index, threshold = snapshot.index, snapshot.threshold
    enrolled = by_digest(gallery.photos if holdout else ())
    probed: dict[str, list[FaceRecord]] = defaultdict(list)
    outcomes: list[list[Outcome]] = []
    seconds = 0.0
    for batch in batches:
        answers, spent = _answered(snapshot, batch, holdout)
        seconds += spent
        outcomes.append([])
        for sample, crops, _, results in answers:
            if face := next((crop.new for crop in crops), None):
                require_held_out(face.record, face.copies(enrolled))
                require_one_owner(face.record, face.copies(probed))
                probed[face.record.digest].append(face.record)
            label, found = index.label_of(sample.person), next(iter(results), None)
            outcomes[-1].append(_outcome(sample, repeat, threshold, index.people, label, found))
    return outcomes, seconds


def _answered(
    snapshot: Snapshot, batch: Sequence[Sample], recorded: bool
) -> tuple[list[Encoded], float]:
    """Each probe's face, if it shows one, with its scores and its name; and the seconds taken."""
    pipeline, index, aliases = snapshot.pipeline, snapshot.index, snapshot.records.lacks_boxes
    read = {}
    for sample in batch:
        with ignoring("blank_image"):
            picture = pipeline.read(sample)
            read[id(sample)] = picture, sample.digests(picture, aliases) if recorded else ()

    def subject(sample: Sample) -> list[Crop]:
        picture, digests = read.get(id(sample), (None, ()))
        crop, others = pipeline.subject(sample, picture) if picture else (None, [])
        if crop and digests:
            crop = crop._replace(
                new=NewFace.of(sample, digests, crop.face, others, crop.picture_size)
            )
        return [crop] if crop else []

    def scored(crops: list[Crop], templates: Tensor) -> list[Scored]:
        raw = index.match(templates)
        scores = index.calibrate(raw)
        return list(map(Scored, raw, scores, index.decide(scores, snapshot.threshold)))

    start, answers = time.perf_counter(), []
    for answer in pipeline.encode_many(batch, subject, scored):
        if isinstance(answer, QFaceError):
            raise answer
        answers.append(answer)
    return answers, time.perf_counter() - start


def _outcome(
    sample: Sample,
    repeat: int,
    threshold: float,
    people: Sequence[str],
    label: int | None,
    found: Scored | None,
) -> Outcome:
    probe = (repeat, sample.name, sample.person, sample.view, label is not None)
    if found is None:
        return Outcome(*probe, "no_face", threshold, extras=sample.extras)
    raw, scores, name = found.raw.tolist(), found.scores.tolist(), found.name
    best = raw.index(max(raw))
    score, rank, own = scores[best], None, None
    if label is not None:
        own = scores.pop(label)
        rank = 1 if best == label else sum(other >= raw[label] for other in raw)
    status = "unknown" if name is None else "match"
    other = max(scores, default=None)
    return Outcome(
        *probe, status, threshold, name, people[best], score, rank, own, other, sample.extras
    )
