"""Are these two photos of one person?"""

from dataclasses import dataclass
from functools import partial

import torch

from ..basics.errors import QFaceError, warn
from ..data.images import Source
from ..data.samples import Sample
from ..data.sources import each_sample
from ..detection import Detect
from ..detection.faces import Box
from ..matching.thresholds import OperatingPoint
from ..nn.fuzzy import UNKNOWN, decide
from ..recognition import Crop, Pipeline
from ..recognition.choices import DetectorChoice, ModelChoice
from ..recognition.pipeline import Encoded
from ..recognition.subjects import rivals_of, subject_of
from .comparer import GalleryChoice, comparer_for


@dataclass(frozen=True)
class Verdict:
    """Whether two photos show one person. It is true or false as ``same`` is.

    Attributes:
        score: s means that about one pair of strangers in 10^s would score as high.
        threshold: what the score had to exceed.
        boxes: x, y, width and height of the face that was compared in each photo.
    """

    same: bool
    score: float
    threshold: float
    boxes: tuple[Box, Box]

    def __bool__(self) -> bool:
        return self.same


def same(
    a: Source | Sample,
    b: Source | Sample,
    *,
    model: ModelChoice = None,
    like: GalleryChoice = None,
    fpir: float | None = None,
    threshold: float | None = None,
    detect: Detect = "auto",
    detector: DetectorChoice = None,
    min_face: int | None = None,
) -> Verdict:
    """Whether ``a`` and ``b`` show one person. Their order does not matter.

    Of several faces, the largest is compared, or the most central of about that size. A photo with
    no face raises :class:`~qface_torch.QFaceError`.

    Args:
        a, b: each a path, bytes, an open file, a PIL image, an RGB array or a tensor.
        model, detect, detector, min_face: as for :class:`~qface_torch.Gallery`.
        like: a gallery, or its file, whose model is used in place of ``model``.
        fpir: the share of pairs of strangers that may be taken for one person; 0.01 by default.
        threshold: the score to exceed, in place of ``fpir``.

    Example:
        >>> from qface_torch.data.orl import orl_faces
        >>> faces = orl_faces()
        >>> [bool(same(faces[1, 0], other, model="qface")) for other in (faces[1, 2], faces[2, 0])]
        [True, False]
    """
    pipeline, scorer = comparer_for(model, like, detect, detector, min_face)
    limit = scorer.threshold(OperatingPoint(fpir, threshold))
    samples = list(each_sample([a, b], several=True))
    pipeline = pipeline.settled_by(samples)
    # One at a time, since a face's place in a batch can change its template's last bits.
    first, second = (_encoded(pipeline, sample) for sample in samples)
    templates = torch.cat([first.templates, second.templates])
    score = scorer.between(*templates)
    accepted = _passes(score, limit)
    if not accepted and _passes(score + scorer.lost_to_crowding(templates), limit):
        names = " and ".join(sample.name for sample in samples)
        warn(f"{names}: the faces are alike, but too like many others to be sure of")
    return Verdict(accepted, score, limit, (first.crops[0].box, second.crops[0].box))


def _encoded(pipeline: Pipeline, sample: Sample) -> Encoded:
    (encoded,) = pipeline.encode_many([sample], partial(_subject, pipeline))
    if isinstance(encoded, QFaceError):
        raise encoded
    return encoded


def _subject(pipeline: Pipeline, sample: Sample) -> list[Crop]:
    crop, others = subject_of(pipeline, sample)
    if rivals := rivals_of(sample, crop, others):
        box = " ".join(map(str, crop.box))
        warn(f"{sample.name}: shows {rivals + 1} faces; the one at {box} was compared")
    return [crop]


def _passes(score: float, threshold: float) -> bool:
    return bool(decide(torch.tensor([score], dtype=torch.float64), threshold) != UNKNOWN)
