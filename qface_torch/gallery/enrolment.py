"""From the photos offered for enrolment to templates, with a reason for each one refused."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..basics.runtime import batches
from ..data.images import Source
from ..data.samples import Sample
from ..data.sources import each_sample
from ..detection import Face
from ..detection.quality import flaws_in, flaws_of, together
from ..recognition.pipeline import Crop, Pipeline, by_picture
from ..store.roster import Photo, Roster

COMPARABLE = 0.6  # a second face this large, against the first, could be the person meant


class NoSingleFace(QFaceError):
    """The photo is sound, but shows no face, or several."""


class Offer(NamedTuple):
    """A photo that is ready to be enrolled, and every digest that it may be known by."""

    photo: Photo
    digests: tuple[str, ...]

    def having(self, flaws: str) -> "Offer":
        if not flaws:
            return self
        return Offer(self.photo._replace(flaws=together(self.photo.flaws, flaws)), self.digests)


@dataclass
class Enrolment:
    """What came of offering photos to a gallery.

    Attributes:
        added: the new photos.
        already: how many were in the gallery, or were offered twice.
        refused: why each of the others could not be used.
    """

    added: list[Photo] = field(default_factory=list)
    already: int = 0
    refused: list[QFaceError] = field(default_factory=list)


def rivals_of(crop: Crop, others: Iterable[Face]) -> int:
    """How many ``others`` in its photo could be the face that was meant."""
    return sum(face.size >= COMPARABLE * crop.face.size for face in others)


def enrolment_crop(pipeline: Pipeline, sample: Sample, largest: bool) -> tuple[Offer, Crop]:
    """The record and the crop of the one face in ``sample``."""
    picture = pipeline.read(sample)
    crop, others = pipeline.subject(sample, picture)
    if crop is None:
        raise NoSingleFace(f"{sample.name}: no face was found")
    rivals = rivals_of(crop, others)
    if rivals and not (largest or sample.box):
        raise NoSingleFace(f"{sample.name}: shows {rivals + 1} faces; crop it, or use --largest")
    digests = sample.digests(picture)
    if sample.box and others:  # each face of a group photo may be someone else's
        digests = (hashlib.sha256(f"{digests[0]} {crop.box}".encode()).hexdigest()[:24],)
    offer = Offer(Photo(sample.person, sample.name, digests[0], sample.view), digests)
    return offer.having(flaws_in(picture, crop.face)), crop


def encode_offers(
    pipeline: Pipeline, samples: Iterable[Sample], largest: bool, result: Enrolment
) -> tuple[list[Offer], Tensor]:
    """The usable ``samples`` and their templates, as stored. The rest go into ``result``."""
    offers: list[Offer] = []
    templates = []
    for batch in batches(samples, pipeline.model.batch_size):
        read = pipeline.map(partial(enrolment_crop, pipeline, largest=largest), batch)
        found = [pair if isinstance(pair, QFaceError) else [pair[1]] for pair in read]
        usable = []
        for pair, template in zip(read, by_picture(pipeline.encode, batch, found), strict=True):
            if isinstance(template, QFaceError):
                result.refused.append(template)
            else:
                assert isinstance(pair, tuple)
                usable.append((*pair, template))
        if usable:
            made, crops, encoded = zip(*usable, strict=True)
            flaws = flaws_of(crops, [offer.photo.view for offer in made])
            offers += map(Offer.having, made, flaws)
            templates.append(pipeline.model.compact(torch.cat(encoded)))
    return offers, torch.cat(templates) if templates else pipeline.encode([])


def sift(offers: Sequence[Offer], roster: Roster, result: Enrolment) -> list[int]:
    """Which ``offers`` are new, and claimed by one person only. The rest go into ``result``."""
    claims: dict[str, list[Photo]] = defaultdict(list)
    enrolled = roster.holding(digest for offer in offers for digest in offer.digests)
    for photo in [*enrolled, *(offer.photo for offer in offers)]:
        claims[photo.digest].append(photo)
    new = []
    for index, (photo, digests) in enumerate(offers):
        copies = [copy for digest in reversed(digests) for copy in claims[digest]]
        try:
            require_one_owner(photo, copies)
        except QFaceError as error:
            result.refused.append(error)
            continue
        if copies[0] is photo:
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


def same_photo(pipeline: Pipeline, photos: list[Photo], photo: Source) -> int:
    """Which of ``photos`` has the pixels of ``photo``, or else has it as its name or id."""
    sample = next(each_sample(photo, several=False))
    name, is_path = sample.name, isinstance(photo, str | os.PathLike)
    if is_path and not os.path.exists(name):
        same = [p for p in photos if name in (p.name, Path(p.name).name, p.digest)]
    else:  # a file that is there speaks for itself, whatever other photo shares its base name
        same = [p for p in photos if is_path and p.name == name]
        with suppress(QFaceError):
            digests = sample.digests(pipeline.read(sample))
            same = [p for p in photos if p.digest in digests] or same
    require(same, f"{name} is not one of {photos[0].person}'s photos")
    require(
        len(same) == 1,
        f"{name} names {len(same)} photos; give the id that `qface list --photos` shows",
    )
    return photos.index(same[0])
