"""The one face that a photo is of, with its record: for enrolment, training and evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from ..basics.errors import Code, QFaceError, require
from ..data.images import Picture
from ..data.samples import Sample
from ..detection import Face, quality
from ..store.faces import FaceRecord, NewFace, PhotoFile, by_digest, require_held_out, thumbnail_of
from .pipeline import Crop, Pipeline

NO_SINGLE_FACE: tuple[Code, ...] = ("no_face", "empty_box", "several_faces")  # in a sound photo
COMPARABLE = 0.6  # a second face this large, against the first, could be the person meant


def subject_of(
    pipeline: Pipeline, sample: Sample, picture: Picture | None = None
) -> tuple[Crop, list[Face]]:
    """``pipeline.subject``, for a job that cannot do without a face."""
    crop, others = pipeline.subject(sample, picture)
    if crop is None and sample.box:
        box = " ".join(map(str, sample.box))
        raise QFaceError(f"{sample.name}: no face was found in the box {box}", "empty_box")
    if crop is None:
        raise QFaceError(f"{sample.name}: no face was found", "no_face")
    return crop, others


def rivals_of(sample: Sample, crop: Crop, others: Iterable[Face]) -> int:
    """How many ``others`` in its photo could be the face that was meant."""
    return 0 if sample.box else sum(face.size >= COMPARABLE * crop.face.size for face in others)


def encode_subjects(
    pipeline: Pipeline, samples: Iterable[Sample], largest: bool, aliases: bool, thumbnails: bool
) -> tuple[list[NewFace], Tensor, list[QFaceError]]:
    """The face of each usable sample; their templates, as stored; and why the rest were refused."""
    faces, templates, refused = [], [], []
    for encoded in pipeline.encode_many(
        samples,
        lambda sample: [recorded_subject(pipeline, sample, largest, aliases)],
        lambda crops, rows: list(
            zip(ready_to_store(crops, thumbnails), pipeline.model.compact(rows), strict=True)
        ),
    ):
        if isinstance(encoded, QFaceError):
            refused.append(encoded)
        else:
            ((face, template),) = encoded.results
            faces.append(face)
            templates.append(template)
    return faces, torch.stack(templates) if templates else pipeline.encode([]), refused


def training_rows(samples: Sequence[Sample]) -> list[Sample]:
    """Those that are not marked for testing. A manifest may not mark one face as both."""
    enrolled = [sample for sample in samples if sample.split != "test"]
    if len(enrolled) < len(samples):
        known = by_digest(face.record for face in _as_listed(enrolled))
        for probe in _as_listed(sample for sample in samples if sample.split == "test"):
            # Where only one of two rows has a box, it takes a detector to tell.
            alike = [c for c in probe.copies(known) if bool(c.box) == bool(probe.record.box)]
            require_held_out(probe.record, alike)
    return enrolled


def recorded_subject(
    pipeline: Pipeline, sample: Sample, largest: bool = True, aliases: bool = True
) -> Crop:
    """The crop of ``sample``'s face, with ``new`` set.

    Args:
        largest: of several faces, take the subject rather than refuse the photo.
        aliases: it will be compared with faces from a file before format 3.
    """
    picture = pipeline.read(sample)
    digests = sample.digests(picture, aliases)
    crop, others = subject_of(pipeline, sample, picture)
    rivals = 0 if largest else rivals_of(sample, crop, others)
    require(not rivals, f"{sample.name}: shows {rivals + 1} faces; crop it", "several_faces")
    new = NewFace.of(sample, digests, crop.face, others, crop.picture_size)
    dark = "dark" if quality.is_dark(picture, crop.face) else ""
    record = new.record._replace(flaws=dark, file=PhotoFile.of(sample, picture))
    return crop._replace(new=new._replace(record=record))


def ready_to_store(crops: Sequence[Crop], thumbnails: bool) -> list[NewFace]:
    """The faces of ``recorded_subject``'s crops, with their flaws. A batch is judged at once."""
    faces = []
    for crop, sharp in zip(crops, quality.sharpness([crop.pixels for crop in crops]), strict=True):
        assert crop.new
        record = crop.new.record
        flaws = quality.flaws_of(crop.face, bool(record.flaws), sharp, posed=bool(record.view))
        thumbnail = thumbnail_of(crop.pixels) if thumbnails else b""
        faces.append(crop.new._replace(record=record._replace(flaws=flaws), thumbnail=thumbnail))
    return faces


def _as_listed(samples: Iterable[Sample]) -> Iterator[NewFace]:
    for sample in samples:
        with suppress(QFaceError):  # whoever uses the photo will say what is wrong with it
            (digest,) = sample.digests(aliases=False)
            yield NewFace(FaceRecord(sample.person, sample.name, digest, box=sample.box))
