"""The enrolled people, and the questions that can be asked of them."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from ..basics.errors import PoorPhotoWarning, QFaceError, require, warn
from ..basics.runtime import Progress, no_progress
from ..basics.text import person_name
from ..data.images import Source
from ..data.samples import Sample
from ..data.sources import Images, each_sample, samples_in, samples_of
from ..data.videos import is_video
from ..detection import Aligner, Detect, Detector, Kind, quality
from ..matching.calibration import require_sound_choice, threshold_for
from ..matching.index import Index
from ..models import Recogniser
from ..nn.stage import clone
from ..recognition.choices import DetectorChoice, ModelChoice, choose_detector, new_pipeline
from ..recognition.matches import Match
from ..recognition.pipeline import Pipeline
from ..recognition.snapshot import Snapshot
from ..store import archive, storage
from ..store.roster import Photo
from ..store.sealing import Key, key_from
from ..store.specs import Supplied
from . import names
from .enrolment import Enrolment, Offer, encode_offers, same_photo, sift
from .state import Learned, State

if TYPE_CHECKING:
    from ..video import Appearance
    from .checking import Report

PathLike = str | os.PathLike[str]


class Gallery:
    """Enrol people from a few photos each, then name the faces in new ones.

    Any number of threads may share one gallery. Each answer comes from one consistent state, and a
    change that has returned is seen by every later question.

    Args:
        model: ``"sface"``, ``"qface"`` or another model's name, an ``.onnx`` file, or a
            :class:`~qface_torch.models.Recogniser`, which is copied. By default ``sface`` if its
            weights are at hand or can be fetched, and otherwise ``qface``.
        detect: ``always`` for photos, ``never`` for ready-made crops, or ``auto``.
        detector: ``"yunet"``, ``"cascades"``, a stage or a function. By default, the model's own.
        aligner: the stage that cuts faces out. By default, the one that the model needs.
        min_face: the width in pixels of the smallest face to look for.
        fpir: the share of strangers that may be given a name.
        calibrate: if false, scores and thresholds are on the model's raw scale.
        key: seals the gallery's file. By default ``QFACE_KEY``, if that is set.

    Example:
        >>> from qface_torch.data.orl import orl_faces
        >>> faces, gallery = orl_faces(), Gallery("qface")
        >>> len(gallery.enroll("s2", faces[1, :5]).added)
        5
        >>> [gallery.identify(face)[0].person for face in (faces[1, 6], faces[3, 6])]
        ['s2', None]
    """

    def __init__(
        self,
        model: ModelChoice = None,
        *,
        detect: Detect = "auto",
        detector: DetectorChoice = None,
        aligner: Aligner | None = None,
        min_face: int | None = None,
        fpir: float = 0.01,
        calibrate: bool = True,
        key: Key | None = None,
    ) -> None:
        threshold_for(fpir)
        secret = storage.new_key_from(key)
        pipeline = new_pipeline(model, detect, detector, aligner).looking_for(min_face)
        self._begin(State(pipeline, calibrated=calibrate, fpir=fpir), secret)

    def _begin(self, state: State, key: bytes | None) -> None:
        self._state = state  # never changed, only replaced, and only under the lock
        self._lock = threading.RLock()
        self._key = key
        self._receipts: dict[Path, storage.Receipt] = {}  # the files as last loaded or saved
        self.progress: Progress = no_progress

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._of, (self._state, self._key)

    def __copy__(self) -> Self:
        """A gallery that starts from this one's state, at no cost, and changes on its own."""
        copy = self._of(self._state, self._key)
        copy._receipts = dict(self._receipts)
        return copy

    @classmethod
    def _of(cls, state: State, key: bytes | None) -> Self:
        self = cls.__new__(cls)
        self._begin(state, key)
        return self

    @property
    def people(self) -> list[str]:
        """The enrolled names, sorted."""
        return list(self._state.roster.people.names)

    @property
    def photos(self) -> list[Photo]:
        """The ``person``, ``name``, ``digest`` and ``view`` of each enrolled photo."""
        return list(self._state.roster.photos)

    @property
    def pipeline(self) -> Pipeline:
        """The steps from a picture to templates."""
        return self._state.pipeline

    @property
    def index(self) -> Index:
        """The steps from templates to names, for the people who are enrolled now."""
        return self._state.index()

    @property
    def model(self) -> Recogniser:
        """The model, fitted to whoever is enrolled."""
        state = self._state
        return state.index().model if len(state.roster) else state.pipeline.model

    @property
    def detector(self) -> Detector:
        """The stage that finds faces."""
        return self.pipeline.detector

    @property
    def kind(self) -> Kind | None:
        """``photos`` or ``crops``; None until the first enrolment has settled it."""
        return self.pipeline.kind

    @property
    def calibrated(self) -> bool:
        """Whether scores are on the common scale, rather than the model's own."""
        return self._state.calibrated

    @property
    def threshold(self) -> float:
        """The score that a face must exceed to be named. It can be set, and is saved."""
        return _threshold(self._state, None, None)

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._set(threshold=_threshold(self._state, None, value))

    @property
    def origin(self) -> dict[str, Any]:
        """The data set, protocol and seed of the run that made it; empty once its people change."""
        return self._state.origin

    @origin.setter
    def origin(self, value: dict[str, Any]) -> None:
        self._set(origin=value)

    @property
    def trained_on(self) -> np.ndarray:
        """Short hashes of the photos that trained the model's weights end to end."""
        return self._state.trained_on

    @trained_on.setter
    def trained_on(self, value: np.ndarray) -> None:
        self._set(trained_on=value)

    def enroll(
        self, person: str, images: Images, *, largest: bool = False, min_face: int | None = None
    ) -> Enrolment:
        """Add photos of one person. If any cannot be used, none is added.

        Args:
            images: one or several paths, folders, bytes, open files, PIL images, RGB arrays
                ``(H, W, C)`` or tensors ``(C, H, W)``.
            largest: of several faces, take the largest, or the most central of about that size.
        """
        samples = samples_of(images, person_name(person))
        return self.enroll_samples(samples, largest=largest, min_face=min_face)

    def enroll_all(self, path: PathLike, *, largest: bool = False) -> Enrolment:
        """Add a folder with a sub-folder for each person, or a manifest less its test rows."""
        return self.enroll_samples(samples_in(Path(path)), largest=largest)

    def enroll_samples(
        self,
        samples: Sequence[Sample],
        *,
        largest: bool = False,
        partly: bool = False,
        min_face: int | None = None,
    ) -> Enrolment:
        """Add ``samples``. With ``partly``, the usable ones are kept even if others are refused."""
        require(len(samples), "no photos were given to enrol")
        self._state.require_changeable()
        self._state.require_room(len(samples))
        result = Enrolment()
        if any(is_video(sample.source) for sample in samples):
            from ..video.frames import expand_videos

            samples, result.refused = expand_videos(
                self.pipeline.looking_for(min_face), samples, largest
            )
        pipeline = self.pipeline.settled_by(samples) if samples else self.pipeline
        shown = self.progress(samples, "enrolling", len(samples))
        offers, templates = encode_offers(pipeline.looking_for(min_face), shown, largest, result)
        return self.enroll_templates(offers, templates, pipeline.kind, result, partly=partly)

    def enroll_templates(
        self,
        offers: Sequence[Offer],
        templates: torch.Tensor,
        kind: Kind | None = "photos",
        result: Enrolment | None = None,
        *,
        partly: bool = False,
    ) -> Enrolment:
        """Add faces that this gallery's pipeline has already encoded, from pictures of ``kind``."""
        result = result or Enrolment()
        with self._lock:
            state = self._state
            new = sift(offers, state.roster, result)
            if result.refused and not partly:
                raise result.refused[0]
            if not new:
                return result
            state.require_room(len(new))
            require(
                state.pipeline.kind in (None, kind),
                f"this gallery holds {state.pipeline.kind}, so it cannot take {kind}",
            )
            result.added = [offers[index].photo for index in new]
            model = state.pipeline.model
            stored = model.compact(templates[new]).to(model.templates.device)
            changed = state.with_roster(state.roster.adding(result.added, stored))
            self._state = replace(changed, pipeline=replace(state.pipeline, kind=kind))
        for warning in names.near_namesakes(
            state.roster.people.names, (p.person for p in result.added)
        ):
            warn(warning)
        sound = [photo for photo in result.added if not photo.flaws]
        indistinct = quality.indistinct_people(model, changed.roster, sound)
        for warning in quality.warnings(result.added) + quality.indistinct_warnings(indistinct):
            warn(warning, PoorPhotoWarning)
        return result

    def remove(self, person: str, photo: Source | None = None) -> int:
        """Forget ``person``, or one ``photo`` of theirs, and return how many photos went.

        A photo is given as the image itself, or by the name or id that it was enrolled under.
        """
        with self._lock:
            state = self._state
            rows = state.roster.rows_of(names.enrolled(state.roster, person))
            if photo is not None:
                theirs = [state.roster.photos[row] for row in rows]
                rows = rows[[same_photo(state.pipeline, theirs, photo)]]
            self._state = state.with_roster(state.roster.without(rows), rows)
        return len(rows)

    def rename(self, old: str, new: str, *, join: bool = False) -> None:
        """Give ``old`` the name ``new``. If that is taken, ``join`` makes them one person."""
        with self._lock:
            state = self._state
            old, new = names.enrolled(state.roster, old), person_name(new)
            if old == new:
                return
            names.require_apart(state.roster, [new], join)
            self._state = state.with_roster(state.roster.renaming(old, new))
        others = [name for name in state.roster.people.names if name != old]
        for warning in names.near_namesakes(others, [new]):
            warn(warning)

    def merge(self, other: "Gallery | PathLike", *, join: bool = False) -> Enrolment:
        """Add everyone in ``other``, a gallery or its file, which was made by the same pipeline.

        People of the same name are taken for one person only with ``join``.
        """
        source = other if isinstance(other, Gallery) else self.load_source(other, key=self._key)
        theirs, ours = source._state, self._state
        archive.require_alike(ours.pipeline, theirs.pipeline)
        require(
            self._key or not source._key,
            "a sealed gallery cannot go into an unsealed one; seal this with `qface rekey`",
        )
        offers = [Offer(photo, (photo.digest,)) for photo in theirs.roster.photos]
        with self._lock:
            names.require_apart(self._state.roster, theirs.roster.people.names, join)
            result = self.enroll_templates(offers, theirs.roster.templates, theirs.pipeline.kind)
            if len(theirs.trained_on):
                self.trained_on = np.union1d(self.trained_on, theirs.trained_on)
        return result

    def identify(
        self,
        image: Source,
        *,
        top: int = 1,
        fpir: float | None = None,
        threshold: float | None = None,
        min_face: int | None = None,
    ) -> list[Match]:
        """A :class:`Match` for each face in ``image``, largest first; none if it shows no face.

        Args:
            top: how many candidates to list.
            fpir, threshold: either, in place of the gallery's own.
            min_face: the width in pixels of the smallest face to look for.
        """
        return self._one(image, top=top, fpir=fpir, threshold=threshold, min_face=min_face)

    def verify(
        self,
        person: str,
        image: Source,
        *,
        fpir: float | None = None,
        threshold: float | None = None,
    ) -> bool:
        """Whether any face in ``image`` is identified as ``person``."""
        matches = self._one(image, claim=person_name(person), fpir=fpir, threshold=threshold)
        return any(match.person is not None for match in matches)

    def identify_many(
        self,
        images: Images,
        *,
        top: int = 1,
        fpir: float | None = None,
        threshold: float | None = None,
        min_face: int | None = None,
        claim: str | None = None,
    ) -> Iterator[list[Match] | QFaceError]:
        """For each image in turn, its matches or why it could not be read. It works in batches.

        Every answer is from the gallery as it was at this call. With a ``claim``, only that person
        is named, and the score is theirs.
        """
        require(
            isinstance(top, Integral) and top > 0,
            f"top must be a whole number above 0, not {top!r}",
        )
        snapshot = self.snapshot(fpir=fpir, threshold=threshold, min_face=min_face)
        claim = None if claim is None else names.enrolled(snapshot.index.roster, claim)
        return snapshot.identify(each_sample(images), top, claim)

    def watch(self, source: Any, **options: Any) -> Iterator["Appearance"]:
        """An answer for each appearance of a face in a video file, a camera or a stream.

        ``options`` are those of :func:`qface_torch.video.watch`.
        """
        from ..video import watch

        return watch(self, source, **options)

    def check(self) -> "Report":
        """What may keep this gallery from working, and what to do about each finding."""
        from .checking import check

        return check(self.snapshot(), self.progress)

    def snapshot(
        self,
        *,
        fpir: float | None = None,
        threshold: float | None = None,
        min_face: int | None = None,
    ) -> Snapshot:
        """The pipeline, the index and the threshold as they are now. No later change reaches it."""
        state = self._state
        limit = _threshold(state, fpir, threshold)
        return Snapshot(state.pipeline.looking_for(min_face), state.index(), limit)

    def fit(self) -> list[str]:
        """Learn the enrolled people now rather than when first needed, and return their names."""
        return list(self.index.people)

    def to(self, device: torch.device | str) -> Self:
        """Move the model and its templates to ``device``."""
        with self._lock:
            state = self._state
            if state.pipeline.model.templates.device == torch.device(device):
                return self
            roster, index = state.roster.to(device), state.learned.index
            index = index and replace(index, roster=roster, model=clone(index.model).to(device))
            pipeline = replace(state.pipeline, model=clone(state.pipeline.model).to(device))
            self._state = replace(state, pipeline=pipeline, roster=roster, learned=Learned(index))
        return self

    def save(self, path: PathLike) -> None:
        """Write a ``.qface`` file. The old one stays whole until the new one is."""
        file = Path(path)
        with storage.locked(file):  # first, so that of two threads' saves the later is the newer
            metadata, tensors = archive.pack(self._state)
            known = self._receipts.get(file.resolve())
            self._receipts[file.resolve()] = storage.write(
                file, metadata, tensors, self._key, known
            )

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        stages: Iterable[Supplied] = (),
        detector: DetectorChoice = None,
        key: Key | None = None,
    ) -> Self:
        """Open a ``.qface`` file.

        Args:
            stages: your own classes or modules, if the file was made with any.
            detector: your own detector, if it was made with one.
            key: the key of a sealed file. By default ``QFACE_KEY``, if that is set.
        """
        return cls._open(path, key_from(key), stages, detector)

    @classmethod
    def load_source(
        cls, path: PathLike, *, stages: Iterable[Supplied] = (), key: Key | None = None
    ) -> Self:
        """Open a file to take its model or its people. It need not be sealed, whatever the key."""
        return cls._open(path, key_from(key) if storage.is_sealed(Path(path)) else None, stages)

    @classmethod
    def _open(
        cls,
        path: PathLike,
        secret: bytes | None,
        stages: Iterable[Supplied],
        detector: DetectorChoice = None,
    ) -> Self:
        contents = storage.read(Path(path), secret)
        try:
            self = cls._of(
                archive.unpack(contents, list(stages), choose_detector(detector)), secret
            )
        except QFaceError as error:
            raise QFaceError(f"{path}: {error}") from error
        self._receipts[Path(path).resolve()] = contents.receipt
        return self

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike, new: Self | None = None, **options: Any) -> Iterator[Self]:
        """Load, change and save a file while other writers wait. ``options`` go to :meth:`load`.

        If there is no file yet, the gallery is ``new``. Nothing is written unless it was changed.
        """
        require(new is not None or Path(path).exists(), f"{path}: no such file")
        with storage.locked(Path(path)):
            gallery = cls.load(path, **options) if new is None or Path(path).exists() else new
            before = gallery._state
            yield gallery
            if gallery._state is not before:
                gallery.save(path)

    def _set(self, **changes: Any) -> None:
        with self._lock:
            self._state = replace(self._state, **changes)

    def _one(self, image: Source, **options: Any) -> list[Match]:
        (answer,) = self.identify_many([next(each_sample(image, several=False))], **options)
        if isinstance(answer, QFaceError):
            raise answer
        return answer


def _threshold(state: State, fpir: float | None, threshold: float | None) -> float:
    """The threshold that either argument asks for, or else the gallery's own."""
    require_sound_choice(fpir, threshold)
    if threshold is not None:
        return float(threshold)
    if fpir is None and state.threshold is not None:
        return state.threshold
    fpir = state.fpir if fpir is None else fpir
    return threshold_for(fpir) if state.calibrated else state.index().threshold_for(fpir)
