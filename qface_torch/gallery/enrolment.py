"""From the photos offered for enrolment to face crops, with a reason for each one refused."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.images import Source, source_name
from ..data.samples import Sample
from ..detection import Detector, Kind, face_crops
from ..errors import QFaceError, require

COMPARABLE = 0.6  # a second face this wide, against the first, could be the person meant


class Photo(NamedTuple):
    """What a gallery records of an enrolled photo, beside its template."""

    person: str
    name: str
    digest: str
    view: str = ""


class NoSingleFace(QFaceError):
    """The photo is sound, but shows no face, or several."""


@dataclass
class Enrolment:
    """What came of offering photos to a gallery."""

    added: list[Photo] = field(default_factory=list)
    already: int = 0  # photos that were in the gallery, or were offered twice
    refused: list[QFaceError] = field(default_factory=list)


def enrolment_crop(
    sample: Sample, kind: Kind, detector: Detector, size: tuple[int, int], largest: bool
) -> tuple[Photo, Tensor]:
    """The record and the crop of the one face in ``sample``."""
    picture = sample.read()
    faces = face_crops(sample, picture, kind, detector, size)
    if not faces:
        raise NoSingleFace(f"{sample.name}: no face was found")
    rivals = sum(face.width >= COMPARABLE * faces[0][0].width for face, _ in faces)
    if rivals > 1 and not largest:
        raise NoSingleFace(f"{sample.name}: shows {rivals} faces; crop it, or use --largest")
    return Photo(sample.person, sample.name, picture.digest(), sample.view), faces[0][1]


def sift(offered: Sequence[Photo], enrolled: Iterable[Photo], result: Enrolment) -> list[int]:
    """Which of ``offered`` are new, and claimed by one person only. The rest go into ``result``."""
    claims: dict[str, list[Photo]] = defaultdict(list)
    digests = {photo.digest for photo in offered}
    for photo in [*(p for p in enrolled if p.digest in digests), *offered]:
        claims[photo.digest].append(photo)
    new = []
    for index, photo in enumerate(offered):
        first = claims[photo.digest][0]
        try:
            require_one_owner(photo, claims[photo.digest])
        except QFaceError as error:
            result.refused.append(error)
            continue
        if first is photo:
            new.append(index)
        else:
            result.already += 1
    return new


def require_one_owner(photo: Photo, copies: Iterable[Photo]) -> None:
    """Refuse ``photo`` if any of its ``copies`` is filed under someone else."""
    for copy in copies:
        require(
            copy.person == photo.person,
            f"{photo.name} ({photo.person}) is the same photo as {copy.name} ({copy.person})",
        )


def same_photo(photos: list[Photo], photo: Source) -> list[Photo]:
    """The one of ``photos`` that has the pixels of ``photo``, or else has it as its name or id."""
    name, is_path = source_name(photo), isinstance(photo, str | os.PathLike)
    if is_path and not Path(name).exists():
        same = [p for p in photos if name in (p.name, Path(p.name).name, p.digest)]
    else:  # a file that is there speaks for itself, whatever other photo shares its base name
        same = [p for p in photos if is_path and p.name == name]
        with suppress(QFaceError):
            digest = Sample(photo, "", name).read().digest()
            same = [p for p in photos if p.digest == digest] or same
    require(same, f"{name} is not one of {photos[0].person}'s photos")
    require(
        len(same) == 1,
        f"{name} names {len(same)} photos; give the id that `qface list --photos` shows",
    )
    return same


def numbered(names: Sequence[str]) -> Tensor:
    """Each name's place among the distinct names, sorted."""
    number = {name: index for index, name in enumerate(sorted(set(names)))}
    return torch.tensor([number[name] for name in names])
