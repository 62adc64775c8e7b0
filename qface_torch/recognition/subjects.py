"""The one face that a photo is of, with its record: for enrolment, training and evaluation."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import cv2
import torch
from torch import Tensor

from ..basics.errors import Code, QFaceError, require
from ..data.images import DIGEST_LENGTH, Picture
from ..data.samples import Sample
from ..detection import Face, framing, quality
from ..store.faces import FaceRecord, NewFace, by_digest
from .pipeline import Crop, Pipeline

NO_SINGLE_FACE: tuple[Code, ...] = ("no_face", "empty_box", "several_faces")  # in a sound photo
COMPARABLE = 0.6  # a second face this large, against the first, could be the person meant
THUMBNAIL_SIDE = 96  # pixels
THUMBNAIL_QUALITY = 70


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


def require_held_out(probe: FaceRecord, enrolled_copies: Sequence[FaceRecord]) -> None:
    for copy in enrolled_copies:
        raise QFaceError(
            f"the probe {probe.name} is the same photo as the enrolled {copy.name}, "
            "and the same face in it, which holdout forbids"
        )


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
    new = new_face(sample, digests, crop, others)
    dark = "dark" if quality.is_dark(picture, crop.face) else ""
    record = new.record._replace(flaws=dark, file=sample.file(picture))
    return crop._replace(new=new._replace(record=record))


def new_face(sample: Sample, digests: Sequence[str], crop: Crop, others: Sequence[Face]) -> NewFace:
    """What tells ``crop``'s face from every other. ``digests`` are its photo's."""
    face, (digest, *aliases) = crop.face, digests
    record = FaceRecord(
        sample.person,
        sample.name,
        digest,
        sample.view,
        "",
        crop.box,
        face.confidence,
        face.landmarks,
    )
    bystander = bool(others) and framing.subject([face, *others], crop.picture_size) is not face
    if others:  # format 2 knew a face of a group photo by this
        boxed = hashlib.sha256(f"{digest} {crop.box}".encode()).hexdigest()[:DIGEST_LENGTH]
        aliases = [boxed] if bystander else [boxed, *aliases]
    return NewFace(record, aliases=tuple(aliases), bystander=bystander, pile=sample.pile)


def ready_to_store(crops: Sequence[Crop], thumbnails: bool) -> list[NewFace]:
    """The faces of ``recorded_subject``'s crops, with their flaws. A batch is judged at once."""
    faces = []
    for crop, sharp in zip(crops, quality.sharpness([crop.pixels for crop in crops]), strict=True):
        assert crop.new
        record = crop.new.record
        flaws = quality.flaws_of(crop.face, bool(record.flaws), sharp, posed=bool(record.view))
        thumbnail = _thumbnail(crop) if thumbnails else b""
        faces.append(crop.new._replace(record=record._replace(flaws=flaws), thumbnail=thumbnail))
    return faces


def _as_listed(samples: Iterable[Sample]) -> Iterator[NewFace]:
    for sample in samples:
        with suppress(QFaceError):  # whoever uses the photo will say what is wrong with it
            (digest,) = sample.digests(aliases=False)
            yield NewFace(FaceRecord(sample.person, sample.name, digest, box=sample.box))


def _thumbnail(crop: Crop) -> bytes:
    """The crop that the model saw, as a small JPEG."""
    pixels = cv2.cvtColor(crop.pixels.numpy().transpose(1, 2, 0), cv2.COLOR_RGB2BGR)
    if (zoom := THUMBNAIL_SIDE / max(pixels.shape)) < 1:
        pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, THUMBNAIL_QUALITY])[1].tobytes()
