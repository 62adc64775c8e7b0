"""Pictures of enrolled faces, from a gallery's thumbnails or from the photos themselves."""

import io
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from ...basics.errors import QFaceError
from ...data.orl import read_orl
from ...data.samples import Sample
from ...gallery import FaceRecord, Gallery, Pipeline


def picture_of(gallery: Gallery, face: FaceRecord) -> np.ndarray | None:
    """``(H, W, 3)`` pixels of ``face``; None if it has no thumbnail and its photo is gone."""
    if thumbnail := gallery.thumbnail(face.id):
        return np.asarray(Image.open(io.BytesIO(thumbnail)).convert("RGB"))
    sample = on_disk(face) or _bundled(face)
    return crop_of(gallery.pipeline, sample) if sample else None


def on_disk(face: FaceRecord) -> Sample | None:
    """The photo of ``face``, if it is still where, and what, it was when enrolled."""
    sample = Sample(Path(face.name), face.person, face.name, box=face.box)
    with suppress(QFaceError):
        if os.path.isfile(face.name) and face.digest in sample.digests():
            return sample
    return None


def crop_of(pipeline: Pipeline, sample: Sample) -> np.ndarray | None:
    """What the model saw of ``sample``, as ``(H, W, 3)`` pixels, if it shows a face."""
    crop = pipeline.subject(sample)[0]
    return None if crop is None else crop.pixels.permute(1, 2, 0).numpy()


def _bundled(face: FaceRecord) -> Sample | None:
    """The photo of ``face``, if it is one of ORL's, which have no file of their own."""
    return next((s for s in read_orl() if s.name == face.name and face.digest in s.digests()), None)
