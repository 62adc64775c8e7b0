"""The answer for one face, with the values that led to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..basics.runtime import inference
from ..basics.text import counted
from ..data.samples import Sample
from ..detection import framing
from ..matching.calibration import Calibration, as_impostors, impostor_rows
from ..matching.index import Index
from ..store.faces import FaceRecord
from ..store.records import FaceList
from .matches import Match
from .pipeline import Crop, Cut, Encoded, as_images
from .snapshot import Snapshot

CLOSEST_PEOPLE = 5


class Closest(NamedTuple):
    """The enrolled ``face`` of one person that is most like the probe, and that person's score."""

    face: FaceRecord
    score: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """How one face got its answer. ``explanation[name]`` is short for ``tensors[name]``.

    Attributes:
        match: the answer, as ``identify`` gives it.
        tensors: the intermediate values by name, on the CPU. Every model gives ``crop``,
            ``preprocessed``, ``template``, ``raw_scores`` and ``scores``, and may add its own.
        stages: the class of each of the model's stages, by the stage's name.
        people: the enrolled names, in the order of the scores. A label is a place in it.
        rival: whom the best match is compared with; None in a gallery of one.
        closest: a face of each of the best few people, best first, and of the rival.
        face, faces: which face of the picture this is, from 0, and how many it has.
        raw_threshold: the threshold on the model's own scale; infinite if nobody can be named.
        calibration: the tail of strangers' raw scores, if one was fitted.
    """

    match: Match
    tensors: dict[str, Tensor] = field(repr=False)
    stages: dict[str, str] = field(repr=False)
    people: tuple[str, ...] = field(repr=False)
    rival: str | None
    closest: tuple[Closest, ...] = field(repr=False)
    face: int
    faces: int
    raw_threshold: float
    calibration: Calibration | None

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tensors


def explain(
    snapshot: Snapshot,
    sample: Sample,
    face: int | None = None,
    rival: str | None = None,
    top: int = 1,
    cut: Cut | None = None,
) -> Explanation:
    """Explain the main face of ``sample``, or that one of those which ``cut`` gives.

    The ``rival`` is the runner-up, unless somebody else who is not the best match is named.
    """
    index, records = snapshot.index, snapshot.records
    asked = None if rival is None else index.label_of(records.enrolled(rival))
    (picture,) = snapshot.pipeline.encode_many([sample], cut, partial(snapshot.matches, top=top))
    if isinstance(picture, QFaceError):
        raise picture
    face = _chosen(picture, face)
    match, template = snapshot.with_warnings(picture)[face], picture.templates[face]
    raw = index.match(picture.templates)  # of the same batch as the match, to the last digit
    scores = index.calibrate(raw)[face]
    best = index.people.index(match.best_match)
    # By the raw scores, since calibration can round very small ones to a tie.
    ranked = raw[face].topk(min(CLOSEST_PEOPLE, len(scores))).indices.tolist()
    compared = list(dict.fromkeys([best, best if asked is None else asked, *ranked]))[:2]
    tensors = _model_values(index, picture.crops[face], template, compared)
    tensors |= {"raw_scores": raw[face], "scores": scores}
    probe = template.cpu().numpy()
    calibration = index.calibration if index.calibration and index.calibration.evidence else None
    return Explanation(
        match=match,
        # Copies, so that a caller who changes one cannot reach the gallery's own.
        tensors={name: value.detach().to("cpu", copy=True) for name, value in tensors.items()},
        stages={name: type(stage).__name__ for name, stage in index.model.named_children()},
        people=index.people,
        rival=index.people[compared[1]] if len(compared) > 1 else None,
        closest=tuple(
            Closest(FaceList(records)[int(index.closest_row(probe, label))], float(scores[label]))
            for label in dict.fromkeys([best, *ranked, *compared])
        ),
        face=face,
        faces=len(picture.crops),
        raw_threshold=_raw_threshold(index, snapshot.threshold),
        calibration=calibration,
    )


def with_impostors(explanation: Explanation, index: Index) -> Explanation:
    """With ``impostors``: the raw scores that calibration saw, if they need no refitting."""
    model = index.model
    with inference():
        rows = impostor_rows(model)
        if model.people < 2 or model.score_without(rows[:1], model.labels) is None:
            return explanation
        scores = torch.from_numpy(as_impostors(model, rows).scores).float()
    return replace(explanation, tensors=explanation.tensors | {"impostors": scores})


def _chosen(picture: Encoded, face: int | None) -> int:
    name, faces = picture.sample.name, [crop.face for crop in picture.crops]
    require(faces, f"{name}: no face was found", "no_face")
    if face is None:
        return faces.index(framing.subject(faces, picture.crops[0].picture_size))
    require(
        isinstance(face, Integral) and 0 <= face < len(faces),
        f"{name}: has no face {face!r}; it shows {counted(len(faces), 'face')}, numbered from 0",
    )
    return int(face)


def _model_values(
    index: Index, crop: Crop, template: Tensor, people: Sequence[int]
) -> dict[str, Tensor]:
    with inference():
        images = as_images([crop], template.device)
        preprocessed = index.model.preprocess(images.clone())[0]
        values = {"crop": images[0], "preprocessed": preprocessed, "template": template}
        return values | index.model.explain(preprocessed.clone(), template, people)


def _raw_threshold(index: Index, threshold: float) -> float:
    if index.raw or not index.calibration:
        return threshold if threshold < torch.finfo(torch.float32).max else math.inf
    return index.calibration.raw_score(threshold)
