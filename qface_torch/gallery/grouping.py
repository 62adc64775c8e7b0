"""Sorting a pile of unlabelled photos by person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require, warn
from ..basics.runtime import Progress, no_progress
from ..data.samples import Sample, unnamed_group
from ..data.sources import Images, samples_of
from ..detection import Detect
from ..detection.faces import Box
from ..matching.thresholds import OperatingPoint
from ..recognition import Pipeline, Snapshot
from ..recognition.choices import DetectorChoice, ModelChoice
from .comparer import Comparer, GalleryChoice, comparer_for, open_gallery
from .gallery import Gallery

MAX_FACES = 200_000
NAMED_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class Member:
    """One face of a pile.

    Attributes:
        photo: its photo's place in the pile, from 0, once folders are opened.
        box: x, y, width and height, within the upright photo.
        frame: which picture of an animation it is in, from 0.
    """

    photo: int
    box: Box
    sample: Sample = field(repr=False, compare=False)
    frame: int = 0

    @property
    def path(self) -> str:
        """The photo's path or, if it came with none, a name such as ``<image 3>``."""
        return self.sample.name


@dataclass(frozen=True)
class Group:
    """The faces of one person.

    Attributes:
        person: their name in the gallery, or else ``group-001``, ``group-002``, … by size.
        known: whether the gallery named them.
    """

    person: str
    known: bool
    faces: tuple[Member, ...]

    def __len__(self) -> int:
        return len(self.faces)

    def __iter__(self) -> Iterator[Member]:
        return iter(self.faces)


@dataclass
class Pile:
    """The ``groups``, the photos that show no face, and why each of the rest could not be read."""

    groups: list[Group] = field(default_factory=list)
    faceless: list[Sample] = field(default_factory=list)
    refused: list[QFaceError] = field(default_factory=list)


def group(
    images: Images,
    gallery: GalleryChoice = None,
    *,
    model: ModelChoice = None,
    fpir: float | None = None,
    threshold: float | None = None,
    detect: Detect = "auto",
    detector: DetectorChoice = None,
    min_face: int | None = None,
    progress: Progress = no_progress,
) -> list[Group]:
    """Sort every face in ``images`` by person: known people first, then the largest groups.

    A photo that cannot be read is left out, with a warning.

    Args:
        images: folders, paths, bytes, open files, PIL images, RGB arrays or tensors.
        gallery: a gallery, or its file, that names the people whom it knows, at its own threshold.
        model, detect, detector, min_face: as for :class:`~qface_torch.Gallery`.
        fpir, threshold: how alike two groups must be to join, on the scale of :func:`same`. A
            lower ``fpir`` gives more groups, and purer ones.
        progress: wraps each long loop; :func:`qface_torch.console.track` shows a bar.

    Example:
        >>> from qface_torch.data.orl import orl_faces
        >>> pile = orl_faces()[[1, 5, 1, 5, 1], [0, 3, 2, 4, 5]]
        >>> [(one.person, [face.photo for face in one]) for one in group(pile, model="qface")]
        [('group-001', [0, 2, 4]), ('group-002', [1, 3])]
    """
    known = open_gallery(gallery)
    comparer = comparer_for(model, known, detect, detector, min_face)
    pile = sort_pile(samples_of(images), comparer, known, OperatingPoint(fpir, threshold), progress)
    for error in pile.refused:
        warn(str(error))
    return pile.groups


def sort_pile(
    samples: Sequence[Sample],
    comparer: Comparer,
    gallery: Gallery | None,
    asked: OperatingPoint,
    progress: Progress,
) -> Pile:
    """Group the faces of ``samples``. Those whom ``gallery`` can name take no part in that."""
    from ..matching.clustering import cluster

    require(len(samples), "no photos were given to group")
    require(len(samples) <= MAX_FACES, f"at most {MAX_FACES:,} photos are grouped at once")
    pipeline, scorer = comparer
    limit = scorer.threshold(asked, pipeline.model.group_threshold)
    known = gallery and gallery.snapshot()
    if known and pipeline.kind is None:  # faces must be cut out as the enrolled ones were
        pipeline = replace(pipeline, kind=known.pipeline.kind, guessed=known.pipeline.guessed)
    else:
        pipeline = pipeline.settled_by(samples)
    pile = Pile()
    faces, templates = _read(pipeline, samples, pile, progress)
    if not faces:
        return pile

    names = _names(known, templates) if known else [None] * len(faces)
    rest = np.flatnonzero([name is None for name in names])
    photos = np.array([face.photo for face in faces])[rest]
    numbers = cluster(scorer, templates[rest] if known else templates, photos, limit, progress)

    named: dict[str, list[Member]] = defaultdict(list)
    for face, name in zip(faces, names, strict=True):
        if name is not None:
            named[name].append(face)
    unnamed: dict[int, list[Member]] = defaultdict(list)
    for row, number in zip(rest.tolist(), numbers.tolist(), strict=True):
        unnamed[number].append(faces[row])
    pile.groups = [Group(name, True, tuple(named[name])) for name in sorted(named)]
    pile.groups += _numbered(list(unnamed.values()), set(known.index.people if known else ()))
    return pile


def _read(
    pipeline: Pipeline, samples: Sequence[Sample], pile: Pile, progress: Progress
) -> tuple[list[Member], Tensor]:
    """Every face and its template. No pixels are kept."""
    faces: list[Member] = []
    templates = []
    found = progress(pipeline.encode_many(samples), "reading", len(samples))
    for photo, encoded in enumerate(found):
        if isinstance(encoded, QFaceError):
            pile.refused.append(encoded)
        elif not encoded.crops:
            pile.faceless.append(encoded.sample)
        else:
            faces += [Member(photo, c.box, encoded.sample, c.frame) for c in encoded.crops]
            templates.append(pipeline.model.compact(encoded.templates))
            require(len(faces) <= MAX_FACES, f"at most {MAX_FACES:,} faces are grouped at once")
    return faces, torch.cat(templates) if templates else pipeline.encode([])


def _names(known: Snapshot, templates: Tensor) -> list[str | None]:
    index = known.index
    return [
        name
        for some in templates.split(NAMED_AT_ONCE)
        for name in index.decide(index.scores(some), known.threshold)
    ]


def _numbered(groups: list[list[Member]], taken: set[str]) -> list[Group]:
    """The largest first, under names that nobody enrolled has."""
    names = (name for n in count(1) if (name := unnamed_group(n, len(groups))) not in taken)
    by_size = sorted(groups, key=len, reverse=True)
    return [Group(name, False, tuple(faces)) for faces, name in zip(by_size, names, strict=False)]
