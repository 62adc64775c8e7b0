"""Small galleries from photos that are encoded only once, for the benchmarks of "unknown"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qface_torch import Gallery
from qface_torch.data.manifests import read_manifest
from qface_torch.data.orl import orl_faces
from qface_torch.data.samples import Sample
from qface_torch.matching.calibration import calibrate
from qface_torch.matching.holdout import fitted_copy
from qface_torch.matching.thresholds import OperatingPoint
from qface_torch.models import Recogniser
from qface_torch.recognition.pipeline import Encoded, Pipeline

NEAR_FRONTAL = 45  # degrees


class Person(NamedTuple):
    """RGB photos to enrol and to ask about. The first of each is the most frontal."""

    enrolled: list[np.ndarray]
    probes: list[np.ndarray]


class FaceSet(NamedTuple):
    people: list[Person]
    crops: bool  # ready-made, and not whole photos


def orl() -> FaceSet:
    """Alternate photos are enrolled."""
    faces = np.repeat(orl_faces()[..., None], 3, -1)
    return FaceSet([Person(list(photos[::2]), list(photos[1::2])) for photos in faces], True)


def from_manifest(path: Path, count: int) -> FaceSet:
    """The first ``count`` enrolled people, with up to three near-frontal photos of each kind."""
    splits: dict[str, dict[str, list[Sample]]] = {}
    for sample in read_manifest(path):
        level = not re.search(r"tilt[+-][1-9]", Path(sample.name).name)  # as Pointing'04 names it
        if level and abs(float(sample.view or 0)) <= NEAR_FRONTAL:
            splits.setdefault(sample.person, {"train": [], "test": []})[sample.split].append(sample)

    def nearest(samples: list[Sample]) -> list[np.ndarray]:
        ordered = sorted(samples, key=lambda sample: abs(float(sample.view or 0)))
        return [sample.read().pixels for sample in ordered[:3]]

    known = [photos for photos in splits.values() if all(photos.values())][:count]
    return FaceSet([Person(nearest(p["train"]), nearest(p["test"])) for p in known], False)


def face_sets(faces: Path | None) -> dict[str, FaceSet]:
    if faces is None:
        return {"ORL": orl()}
    return {
        "ORL": orl(),
        "London": from_manifest(faces / "london/expression.csv", 60),
        "Pointing'04": from_manifest(faces / "pointing04/pose.csv", 15),
    }


def default_limit(model: Recogniser) -> float:
    """The raw score above which a fitted model names a face, at the default threshold."""
    return calibrate(model)[0].raw_score(OperatingPoint().score())


@dataclass
class Encoder:
    """A model's pipeline, which remembers each array that it has been shown."""

    pipeline: Pipeline
    seen: dict[int, tuple[np.ndarray, Tensor | None]] = field(default_factory=dict)

    @classmethod
    def of(cls, model: str, crops: bool) -> "Encoder":
        gallery = Gallery(model, detect="never" if crops and model != "sface" else "always")
        return cls(gallery.pipeline)

    def __call__(self, photos: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The templates of the largest faces, and the places of the photos that show one."""
        new = list({id(photo): photo for photo in photos if id(photo) not in self.seen}.values())
        results = self.pipeline.encode_many(Sample(photo, "", "") for photo in new)
        for photo, result in zip(new, results, strict=True):
            found = result.templates if isinstance(result, Encoded) else ()
            self.seen[id(photo)] = photo, next(iter(found), None)
        templates = {n: t for n, p in enumerate(photos) if (t := self.seen[id(p)][1]) is not None}
        return torch.stack(list(templates.values())), torch.tensor(list(templates))

    def sees(self, *photos: np.ndarray) -> bool:
        """Whether a face was found in each of these, which it has been shown."""
        return all(self.seen[id(photo)][1] is not None for photo in photos)

    def fitted(self, people: Sequence[Person]) -> Recogniser:
        """The model, fitted to ``people``. Each one's label is their place in the list."""
        templates, places = self([photo for person in people for photo in person.enrolled])
        labels = torch.tensor([n for n, person in enumerate(people) for _ in person.enrolled])
        return fitted_copy(self.pipeline.model, templates, labels[places], 0 * places)

    def best(self, model: Recogniser, photos: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """Each photo's best raw score, which is −∞ if it shows no face, and whose it is."""
        templates, places = self(photos)
        scores = torch.full((len(photos), model.people), -torch.inf)
        scores[places] = torch.cat([model.score(t) for t in templates.split(model.batch_size)])
        return scores.amax(1), scores.argmax(1)

    def own(self, model: Recogniser, people: Sequence[Person]) -> Tensor:
        """The raw score of each of ``people``'s probes, or −∞ if it goes to someone else."""
        truth = torch.tensor([n for n, person in enumerate(people) for _ in person.probes])
        scores, matches = self.best(model, [photo for p in people for photo in p.probes])
        return scores.masked_fill(matches != truth, -torch.inf)
