"""The enrolled people, and the questions that can be asked of them."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from ..data.images import Picture, Source, source_name
from ..data.samples import Sample
from ..data.sources import each_image, samples_in, samples_of
from ..detection import (
    Detect,
    Detector,
    Face,
    Kind,
    cascade_detector,
    each_photo,
    face_crops,
    guess_kind,
    kind_for,
)
from ..errors import QFaceError, require, warn
from ..models import QFace, Recogniser
from ..text import person_name
from . import calibration, specs, storage
from .calibration import Calibration, threshold_for
from .enrolment import Enrolment, Photo, enrolment_crop, numbered, same_photo, sift
from .matches import Match, match
from .rows import Rows

T = TypeVar("T")
PathLike = str | os.PathLike[str]

MAX_PEOPLE = 50_000
SUSPECTS = 256  # new photos that are checked in full for a wrong name


class Gallery:
    """Enrol people from a few photos each, then name the faces in new ones.

    ``detect`` is ``always`` for photos, ``never`` for ready-made crops, or ``auto`` to let the
    first enrolment decide. ``fpir`` is the share of strangers that may be given a name.
    The model learns, and any warning about a misfiled photo is issued, when it is next needed.
    """

    def __init__(
        self,
        model: Recogniser | None = None,
        *,
        detect: Detect = "auto",
        detector: Detector = cascade_detector,
        fpir: float = 0.01,
        calibrate: bool = True,
    ) -> None:
        require(model is None or isinstance(model, Recogniser), f"{model!r} is not a model")
        # A copy, so that two galleries never learn into one model.
        self.model = (QFace() if model is None else model.spare()).eval()
        self.kind = kind_for(detect)
        self.detector = detector
        self._guessed = self.kind is None
        self.threshold = threshold_for(fpir)
        self.photos: list[Photo] = []
        self.origin: dict[str, Any] = {}  # the data set, protocol and seed of a training run
        self.progress: Callable[[Any, str, int], Iterable[Any]] = lambda items, *_: items
        self._calibration = Calibration()
        self.calibrated = calibrate
        self._templates = Rows()
        self._people: list[str] | None = None  # None until the model has learned the photos
        self._checked = 0  # photos already checked for a wrong name
        self._file: tuple[Path, str] | None = None  # where it was loaded from, and the checksum

    @property
    def people(self) -> list[str]:
        """The enrolled names, sorted."""
        return sorted({photo.person for photo in self.photos})

    def enroll(
        self, person: str, images: Source | Iterable[Source], *, largest: bool = False
    ) -> Enrolment:
        """Add photos of one person: paths, folders, PIL images, RGB arrays or tensors.

        If any cannot be used, none is added. ``largest`` takes the largest of several faces.
        """
        return self.enroll_samples(samples_of(images, person_name(person)), largest=largest)

    def enroll_all(self, path: PathLike, *, largest: bool = False) -> Enrolment:
        """Add a folder with a sub-folder for each person, or a manifest (less its test rows)."""
        return self.enroll_samples(samples_in(Path(path)), largest=largest)

    def enroll_samples(
        self, samples: Sequence[Sample], *, largest: bool = False, partly: bool = False
    ) -> Enrolment:
        """Add ``samples``. With ``partly``, the usable ones are kept even if others are refused."""
        self._require_room(samples)
        kind = self._kind_for(samples)
        crop = partial(
            enrolment_crop, kind=kind, detector=self.detector, size=self.model.size, largest=largest
        )
        result, offered, templates = Enrolment(), [], []
        for batch in batches(
            self.progress(samples, "enrolling", len(samples)), self.model.batch_size
        ):
            read = each_photo(crop, batch, kind, self.detector)
            result.refused += [error for error in read if isinstance(error, QFaceError)]
            if usable := [pair for pair in read if not isinstance(pair, QFaceError)]:
                offered += [photo for photo, _ in usable]
                templates.append(self.model.compact(self._encode([face for _, face in usable])))
        new = sift(offered, self.photos, result)
        if result.refused and not partly:
            raise result.refused[0]
        if new:
            self._changing()
            result.added = [offered[index] for index in new]
            self._templates.add(torch.cat(templates)[new])
            self.photos += result.added
            self.kind = kind
        return result

    def remove(self, person: str, photo: Source | None = None) -> int:
        """Forget ``person``, or one ``photo`` of theirs, and return how many photos went.

        A photo is given as the image itself, or by the name that it was enrolled under.
        """
        person = self.known(person)
        gone = [p for p in self.photos if p.person == person]
        if photo is not None:
            gone = same_photo(gone, photo)
        self._changing()
        digests = {p.digest for p in gone}
        kept = [row for row, p in enumerate(self.photos) if p.digest not in digests]
        self._checked = sum(row < self._checked for row in kept)
        self._templates = Rows(self._templates.all()[kept])
        self.photos = [self.photos[row] for row in kept]
        return len(gone)

    def identify(
        self,
        image: Source,
        *,
        top: int = 1,
        fpir: float | None = None,
        threshold: float | None = None,
    ) -> list[Match]:
        """A match for each face in ``image``, largest first; none if it shows no face."""
        return _unwrap(next(self.identify_many([image], top=top, fpir=fpir, threshold=threshold)))

    def verify(
        self,
        person: str,
        image: Source,
        *,
        fpir: float | None = None,
        threshold: float | None = None,
    ) -> bool:
        """Whether any face in ``image`` is identified as ``person``."""
        answers = self.identify_many([image], claim=person, fpir=fpir, threshold=threshold)
        return any(found.person is not None for found in _unwrap(next(answers)))

    def identify_many(
        self,
        images: Iterable[Source],
        *,
        top: int = 1,
        fpir: float | None = None,
        threshold: float | None = None,
        claim: str | None = None,
    ) -> Iterator[list[Match] | QFaceError]:
        """For each image in turn, its matches or why it could not be read. It works in batches."""
        require(
            isinstance(top, Integral) and top > 0,
            f"top must be a whole number above 0, not {top!r}",
        )
        limit, people = self.choose_threshold(fpir, threshold), self.fit()
        claim = None if claim is None else self.known(claim)
        for some in batches(
            (Sample(i, "", source_name(i)) for i in each_image(images)), self.model.batch_size
        ):
            batch = each_photo(lambda s: self.faces(s, s.read()), some, self.kind, self.detector)
            rows = iter(
                self.scores([c for faces in batch if isinstance(faces, list) for _, c in faces])
            )
            for faces in batch:
                if isinstance(faces, QFaceError):
                    yield faces
                else:
                    yield [match(next(rows), people, face, limit, top, claim) for face, _ in faces]

    def known(self, person: str) -> str:
        """The stored spelling of ``person``, who must be enrolled."""
        name = person_name(person)
        require(any(p.person == name for p in self.photos), f"nobody called {name!r} is enrolled")
        return name

    def choose_threshold(self, fpir: float | None = None, threshold: float | None = None) -> float:
        """The threshold that either argument asks for, or else the gallery's own."""
        require(fpir is None or threshold is None, "give fpir or threshold, not both")
        require(
            threshold is None or (isinstance(threshold, Real) and math.isfinite(threshold)),
            "the threshold must be a number",
        )
        if fpir is not None:
            require(self.calibrated, "fpir needs a calibrated gallery; give a threshold instead")
            return threshold_for(fpir)
        return self.threshold if threshold is None else threshold

    def faces(self, sample: Sample, picture: Picture) -> list[tuple[Face, Tensor]]:
        """The box and the crop of each face in the ``picture`` read from ``sample``."""
        return face_crops(sample, picture, self.kind or "photos", self.detector, self.model.size)

    def scores(self, crops: Sequence[Tensor]) -> Tensor:
        """Scores ``(crops, people)`` for uint8 crops of the model's size."""
        people = self.fit()
        with torch.inference_mode():
            raw = [self.model.score(self._encode(b)) for b in batches(crops, self.model.batch_size)]
            return self._calibration(torch.cat(raw).cpu()) if raw else torch.empty(0, len(people))

    def fit(self) -> list[str]:
        """Bring the model and the calibration up to date, and return the people in score order."""
        if self._people is None:
            require(self.photos, "the gallery is empty: enrol somebody first")
            people = self.people
            labels = numbered([photo.person for photo in self.photos])
            with torch.no_grad():
                self.model.fit(
                    self._templates.all(), labels, numbered([p.view for p in self.photos])
                )
                sampled = calibration.calibrate(self.model) if self.calibrated else None
                self._people = people
                if sampled:
                    self._calibration = sampled[0]
                    self._warn_of_misfiled(people, *sampled[1:])
        return self._people

    def to(self, device: torch.device | str) -> Self:
        """Move the model and its templates to ``device``."""
        self.model.to(device)
        self._templates = Rows(self._templates.all().to(device))
        return self

    def save(self, path: PathLike) -> None:
        """Write a ``.qface`` file. The old one stays whole until the new one is."""
        if self.photos:
            self.fit()
        state = (self.model if self.photos else self.model.forget()).state_dict()
        metadata = {
            "model": specs.describe(self.model),
            "kind": self.kind,
            "kind_was_guessed": self._guessed,
            "threshold": self.threshold,
            "calibration": asdict(self._calibration if self.photos else Calibration())
            if self.calibrated
            else None,
            "names": self.people,
            "photos": self.photos,
            "origin": self.origin,
        }
        target = Path(path).resolve()
        loaded = self._file[1] if self._file and self._file[0] == target else None
        self._file = target, storage.write(Path(path), metadata, state, loaded)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        stages: Iterable[specs.Supplied] = (),
        detector: Detector = cascade_detector,
    ) -> Self:
        """Open a ``.qface`` file. If it uses your own classes, supply them in ``stages``."""
        metadata, state, checksum = storage.read(Path(path))
        try:
            model: Any = specs.build(metadata["model"], specs.among(stages))
            self = cls(model, detector=detector, calibrate=metadata["calibration"] is not None)
            # Copies, so that nothing depends on the file staying as it is.
            self.model.load_state_dict({name: tensor.clone() for name, tensor in state.items()})
            self.kind, self.threshold, self.origin = (
                metadata[k] for k in ("kind", "threshold", "origin")
            )
            self._calibration = Calibration(**metadata["calibration"] or {})
            self._guessed = metadata["kind_was_guessed"]
            self.photos = [Photo(*photo) for photo in metadata["photos"]]
        except QFaceError as error:
            raise QFaceError(f"{path}: {error}") from error
        except (KeyError, TypeError, RuntimeError) as error:
            cause = " ".join(str(error).split())
            raise QFaceError(f"{path}: does not fit its model's classes: {cause}") from error
        if self.photos:
            with torch.no_grad():
                self.model.restore()
            self._templates, self._people = Rows(self.model.templates), metadata["names"]
        self._checked, self._file = len(self.photos), (Path(path).resolve(), checksum)
        return self

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike, new: Self | None = None, **options: Any) -> Iterator[Self]:
        """Load, change and save a file while other writers wait. ``options`` go to :meth:`load`.

        If there is no file yet, the gallery is ``new``. Nothing is written unless photos changed.
        """
        with storage.locked(Path(path)):
            gallery = cls.load(path, **options) if new is None or Path(path).exists() else new
            before = list(gallery.photos)
            yield gallery
            if gallery.photos != before:
                gallery.save(path)

    def _encode(self, crops: Sequence[Tensor]) -> Tensor:
        images = torch.stack(list(crops)).to(self.model.templates.device)
        with torch.no_grad():
            return self.model.encode(images.contiguous().div(255))

    def _kind_for(self, samples: Sequence[Sample]) -> Kind:
        if self.kind and not (self._guessed and self.kind == "crops"):
            return self.kind
        # A whole scene enrolled as a crop would match anyone in front of the same wall.
        kind = guess_kind(samples, self.detector, self.kind or "photos")
        require(
            self.kind in (None, kind),
            f"{samples[0].name}: looks like a photo, but this gallery holds ready-made crops; "
            "start a new one with --detect always, or never to take pictures as given",
        )
        return kind

    def _require_room(self, samples: Sequence[Sample]) -> None:
        require(len(samples), "no photos were given to enrol")
        self._require_trainer()
        limit = self.model.max_photos
        require(
            len(self.photos) + len(samples) <= limit,
            f"a {type(self.model).__name__} gallery holds at most {limit:,} photos",
        )
        if len(self.photos) + len(samples) > MAX_PEOPLE:
            people = {p.person for p in self.photos} | {s.person for s in samples}
            require(len(people) <= MAX_PEOPLE, f"a gallery holds at most {MAX_PEOPLE:,} people")

    def _require_trainer(self) -> None:
        require(
            not self.model.needs_trainer,
            "this model's network must be retrained whenever its people change: "
            "run `qface train` on all their photos, or use the qface model",
        )

    def _changing(self) -> None:
        self._require_trainer()
        self._people, self.origin = None, {}

    def _warn_of_misfiled(self, people: list[str], sampled: Tensor, strangers: Tensor) -> None:
        new = torch.arange(self._checked, len(self.photos), device=sampled.device)
        scored = sampled >= self._checked
        rest = self.model.suspects(new[~torch.isin(new, sampled)], SUSPECTS)
        rows, strangers = torch.cat([sampled[scored], rest]), strangers[scored]
        if len(rest):
            strangers = torch.cat([strangers, self.model.score_without(rest, self.model.labels)])
        for row, other in calibration.misfiled(self.model, self._calibration, rows, strangers):
            photo = self.photos[row]
            warn(f"{photo.name} is filed under {photo.person}, but looks more like {people[other]}")
        self._checked = len(self.photos)


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """``items`` in lists of ``size``; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def _unwrap(answer: list[Match] | QFaceError) -> list[Match]:
    if isinstance(answer, QFaceError):
        raise answer
    return answer
