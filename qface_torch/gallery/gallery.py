"""The enrolled people, and the questions that can be asked of them."""

import copy
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from ..basics.errors import QFaceError, require, warn
from ..basics.files import PathLike
from ..basics.runtime import Progress, no_progress
from ..basics.text import namesakes, person_name
from ..data.images import Source
from ..data.samples import UNNAMED_GROUP, Sample
from ..data.sources import Images, each_sample, samples_in, samples_of
from ..data.videos import is_video
from ..detection import Aligner, Detect, Detector, Kind
from ..matching.index import Index
from ..matching.thresholds import DEFAULT_FPIR, OperatingPoint
from ..models import Recogniser
from ..nn.stage import clone
from ..recognition import Explanation, Match, Pipeline, Snapshot, explanations
from ..recognition.choices import DetectorChoice, ModelChoice, choose_detector, new_pipeline
from ..recognition.subjects import encode_subjects, training_rows
from ..store import storage
from ..store.faces import FaceRecord, NewFace, joined_keys
from ..store.keeper import Keeper
from ..store.records import FaceList, Records
from ..store.sealing import Key, key_from
from ..store.supplied import Supplied, Supply
from ..video import Appearance, watch
from ..video.frames import expand_videos
from . import archive, checking, findings
from .enrolment import Enrolment, admitted, faces_from, require_apart
from .state import Learned, State

# Up to this many photos, a change is learned before it is saved, so that no reader need do that.
# Beyond it, learning would be most of the cost of saving, and is little beside that of opening.
LEARNED_BEFORE_SAVING = 5000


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
        thumbnails: whether to keep a small picture of each face that is enrolled.

    Example:
        >>> from qface_torch.data.orl import orl_faces
        >>> faces, gallery = orl_faces(), Gallery("qface")
        >>> len(gallery.enroll("s2", faces[1, :5]).added)
        5
        >>> [gallery.identify(face)[0].person for face in (faces[1, 6], faces[3, 6])]
        ['s2', None]
    """

    # So that setting anything else, such as ``min_face``, is an error and not in vain.
    __slots__ = ("__weakref__", "_keeper", "_lock", "_state", "progress")

    def __init__(
        self,
        model: ModelChoice = None,
        *,
        detect: Detect = "auto",
        detector: DetectorChoice = None,
        aligner: Aligner | None = None,
        min_face: int | None = None,
        fpir: float = DEFAULT_FPIR,
        calibrate: bool = True,
        key: Key | None = None,
        thumbnails: bool = True,
    ) -> None:
        point, keeper = OperatingPoint(fpir), Keeper(storage.new_key_from(key))
        pipeline = new_pipeline(model, detect, detector, aligner).looking_for(min_face)
        self._begin(
            State(pipeline, point, calibrated=calibrate, thumbnails=bool(thumbnails)), keeper
        )

    def _begin(self, state: State, keeper: Keeper) -> Self:
        self._state = state  # never changed, only replaced, and only under the lock
        self._lock = threading.RLock()
        self._keeper = keeper
        self.progress: Progress = no_progress
        return self

    @classmethod
    def _of(cls, keeper: Keeper, state: State) -> Self:
        return cls.__new__(cls)._begin(state, keeper)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._of, (self._keeper, self._state)

    def __copy__(self) -> Self:
        """A gallery that starts from this one's state, at no cost, and changes on its own."""
        return self._of(copy.copy(self._keeper), self._state)

    @property
    def people(self) -> list[str]:
        """The enrolled names, sorted."""
        return list(self.records.people)

    @property
    def photos(self) -> Sequence[FaceRecord]:
        """The record of each enrolled face: its ``id``, ``person``, photo's ``name``, ``box``, …"""
        return FaceList(self.records)

    @property
    def records(self) -> Records:
        """The tables behind :attr:`photos`. Every change of its people makes new ones."""
        return self._state.records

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
        return state.index().model if len(state.records) else state.pipeline.model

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
        return self._state.threshold(OperatingPoint())

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._set(point=OperatingPoint(threshold=value).otherwise(self._state.point))

    @property
    def fpir(self) -> float | None:
        """The share of strangers that may be named; None once a threshold is set. It can be set."""
        return self._state.point.fpir

    @fpir.setter
    def fpir(self, value: float) -> None:
        with self._lock:
            index = self._state.learned.index
            learned = Learned(index if index and index.calibration else None)
            self._set(point=OperatingPoint(value).otherwise(self._state.point), learned=learned)

    @property
    def keeps_thumbnails(self) -> bool:
        """Whether each face that is enrolled gets a thumbnail. It can be set, and is saved."""
        return self._state.thumbnails

    @keeps_thumbnails.setter
    def keeps_thumbnails(self, value: bool) -> None:
        self._set(thumbnails=bool(value))

    @property
    def origin(self) -> dict[str, Any]:
        """The data set, protocol and seed of the run that made it; empty once its people change."""
        return self._state.origin

    @origin.setter
    def origin(self, value: dict[str, Any]) -> None:
        self._set(origin=value)

    @property
    def trained_on(self) -> np.ndarray:
        """Short hashes and boxes of the faces that trained the model's weights end to end."""
        return self._state.trained_on

    @trained_on.setter
    def trained_on(self, value: np.ndarray) -> None:
        self._set(trained_on=joined_keys(np.asarray(value)))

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
        return self.enroll_samples(training_rows(samples_in(Path(path))), largest=largest)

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
            samples, result.refused = expand_videos(
                self.pipeline.looking_for(min_face), samples, largest
            )
        pipeline = self.pipeline.settled_by(samples) if samples else self.pipeline
        shown = self.progress(samples, "enrolling", len(samples))
        faces, templates, refused = encode_subjects(
            pipeline.looking_for(min_face),
            shown,
            largest,
            self.records.lacks_boxes,
            self.keeps_thumbnails,
        )
        result.refused += refused
        return self.enroll_templates(faces, templates, pipeline.kind, result, partly=partly)

    def enroll_templates(
        self,
        faces: Sequence[NewFace],
        templates: torch.Tensor,
        kind: Kind | None = "photos",
        result: Enrolment | None = None,
        *,
        partly: bool = False,
    ) -> Enrolment:
        """Add faces that this gallery's pipeline has already encoded, from pictures of ``kind``."""
        result = result or Enrolment()
        with self._lock:
            state, model = self._state, self.pipeline.model
            new = admitted(faces, state.records, result)
            if result.refused and not partly:
                raise result.refused[0]
            if not new:
                return result
            state.require_room(len(new))
            require(
                state.pipeline.kind in (None, kind),
                f"this gallery holds {state.pipeline.kind}, so it cannot take {kind}",
            )
            records = state.records.adding(list(new.values()), model.compact(templates[list(new)]))
            self._state = replace(
                state.with_records(records), pipeline=replace(state.pipeline, kind=kind)
            )
        first = records.face.last_id - len(new) + 1
        result.added = [f.record._replace(id=id) for id, f in enumerate(new.values(), first)]
        _warn_of_namesakes((face.person for face in result.added), state.records)
        findings.warn_of_poor(result.added, model, records)
        return result

    def remove(self, person: str, photo: Source | None = None) -> int:
        """Forget ``person``, or one ``photo`` of theirs, and return how many photos went.

        A photo is given as the image itself, or by its record's ``name`` or ``digest``.
        """
        with self._lock:
            faces = self.records.faces_of(self.records.enrolled(person))
            if photo is not None:
                faces = faces_from(self.pipeline, faces, photo)
            self._state = self._state.with_records(self.records.without(faces))
        return len(faces)

    def rename(self, old: str, new: str, *, join: bool = False) -> None:
        """Give ``old`` the name ``new``. If that is taken, ``join`` makes them one person."""
        with self._lock:
            before = self.records
            old, new = before.enrolled(old), person_name(new)
            if old == new:
                return
            require_apart(before, [new], join)
            self._state = self._state.with_records(before.renaming(old, new))
        _warn_of_namesakes([new], before, old)

    def merge(self, other: "Gallery | PathLike", *, join: bool = False) -> Enrolment:
        """Add everyone in ``other``, a gallery or its file, which was made by the same pipeline.

        People of the same name are taken for one person only with ``join``.
        """
        source = (
            other if isinstance(other, Gallery) else self.load_source(other, key=self._keeper.key)
        )
        theirs = source._state
        archive.require_alike(self.pipeline, theirs.pipeline)
        problem = "a sealed gallery cannot go into an unsealed one"
        require(self._keeper.sealed or not source._keeper.sealed, problem, "not_sealed")
        records = theirs.records
        ids = records.references["id"]
        shown = (
            source._keeper.thumbnails(records, ids) if self.keeps_thumbnails else [b""] * len(ids)
        )
        # A group's number is no name: it is someone else in each gallery.
        numbered = set() if join else set(filter(UNNAMED_GROUP.fullmatch, records.people))
        faces = [
            NewFace(record._replace(id=0), jpeg, pile="merged" if record.person in numbered else "")
            for record, jpeg in zip(FaceList(records), shown, strict=True)
        ]
        with self._lock:
            require_apart(self.records, [p for p in records.people if p not in numbered], join)
            result = self.enroll_templates(faces, records.templates, theirs.pipeline.kind)
            if len(theirs.trained_on):
                self.trained_on = joined_keys(self.trained_on, theirs.trained_on)
        return result

    def thumbnail(self, face: int) -> bytes | None:
        """A small JPEG of the face with this ``id``, if one was kept."""
        records = self.records
        known = isinstance(face, Integral) and face in records.face["id"]
        require(known, f"there is no face with the id {face!r}", "no_such_photo")
        return self._keeper.thumbnails(records, np.array([face]))[0] or None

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
        _require_top(top)
        snapshot = self.snapshot(fpir=fpir, threshold=threshold, min_face=min_face)
        return snapshot.identify(each_sample(images), top, claim)

    def explain(
        self,
        image: Source | Sample,
        *,
        face: int | None = None,
        rival: str | None = None,
        top: int = 1,
        fpir: float | None = None,
        threshold: float | None = None,
        min_face: int | None = None,
    ) -> Explanation:
        """The answer of :meth:`identify` for one face, with its intermediate tensors by name.

        Args:
            face: its place in that method's list. By default the largest, or the most central of
                about that size.
            rival: whom to compare the best match with. By default, the runner-up.

        Example:
            >>> from qface_torch.data.orl import orl_faces
            >>> faces, gallery = orl_faces(), Gallery("quaternion_fuzzy")
            >>> _ = gallery.enroll("s1", faces[0, :2]), gallery.enroll("s2", faces[1, :2])
            >>> why = gallery.explain(faces[1, 2])
            >>> why.match.best_match, why.rival, tuple(why["plane"].shape)
            ('s2', 's1', (2, 4, 48, 40))
        """
        _require_top(top)
        snapshot = self.snapshot(fpir=fpir, threshold=threshold, min_face=min_face)
        sample = next(each_sample(image, several=False))
        explanation = explanations.explain(snapshot, sample, face, rival, top)
        return explanations.with_impostors(explanation, snapshot.index)

    def watch(self, source: Any, **options: Any) -> Iterator[Appearance]:
        """An answer for each appearance of a face in a video file, a camera or a stream.

        ``options`` are those of :func:`qface_torch.video.watch`.
        """
        return watch(self, source, **options)

    def check(self) -> checking.Report:
        """What may keep this gallery from working, and what to do about each finding."""
        return checking.check(self.snapshot(), self.progress)

    def snapshot(
        self,
        *,
        fpir: float | None = None,
        threshold: float | None = None,
        min_face: int | None = None,
    ) -> Snapshot:
        """The pipeline, the index and the threshold as they are now. No later change reaches it."""
        state = self._state
        limit = state.threshold(OperatingPoint(fpir, threshold))
        return Snapshot(state.pipeline.looking_for(min_face), state.index(), limit, state.records)

    def fit(self) -> list[str]:
        """Learn the enrolled people now rather than when first needed, and return their names."""
        return list(self.index.people)

    def to(self, device: torch.device | str) -> Self:
        """Move the model and its templates to ``device``."""
        with self._lock:
            state = self._state
            if state.pipeline.model.templates.device == torch.device(device):
                return self
            index = state.learned.index
            index = index and replace(index, model=clone(index.model).to(device))
            pipeline = replace(state.pipeline, model=clone(state.pipeline.model).to(device))
            self._state = replace(state, pipeline=pipeline, learned=Learned(index))
        return self

    def save(self, path: PathLike, *, key: Key | None = None) -> None:
        """Write a ``.qface`` file, whole or not at all. Its own file gets only the changes.

        Args:
            key: for a sealed gallery that was pickled, and so lost it. By default ``QFACE_KEY``.
        """
        file = Path(path)
        with storage.writing(file):  # first, so that of two threads' saves the later is the newer
            state = self._state
            quickly = len(state.records) > LEARNED_BEFORE_SAVING and self._keeper.changes_in_place(
                file
            )
            if len(state.records) and not quickly:
                state.index()
            self._keeper.write(file, archive.pack(state), key)

    def is_as_in(self, path: PathLike) -> bool:
        """Whether nobody else has changed a file since this gallery was loaded or saved there."""
        return self._keeper.is_current(Path(path))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        stages: Iterable[Supply] = (),
        detector: DetectorChoice = None,
        key: Key | None = None,
    ) -> Self:
        """Open a ``.qface`` file.

        Args:
            stages: your own classes or modules, if the file was made with any.
            detector: your own detector, if it was made with one.
            key: the key of a sealed file. By default ``QFACE_KEY``, if that is set.
        """
        return cls._open(path, Keeper(key_from(key)), Supplied(stages, choose_detector(detector)))

    @classmethod
    def load_source(
        cls, path: PathLike, *, stages: Iterable[Supply] = (), key: Key | None = None
    ) -> Self:
        """Open a file to take its model or its people. It need not be sealed, whatever the key."""
        keeper = Keeper(key_from(key) if storage.is_sealed(Path(path)) else None)
        return cls._open(path, keeper, Supplied(stages))

    @classmethod
    def _open(cls, path: PathLike, keeper: Keeper, supplied: Supplied) -> Self:
        contents = keeper.read(Path(path))
        try:
            return cls._of(keeper, archive.unpack(contents, supplied))
        except QFaceError as error:
            raise error.about(path) from error

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike, new: Self | None = None, **options: Any) -> Iterator[Self]:
        """Load, change and save a file while other writers wait. ``options`` go to :meth:`load`.

        If there is no file yet, the gallery is ``new``. Nothing is written unless it was changed.
        """
        require(new is not None or Path(path).exists(), f"{path}: no such file")
        with storage.writing(Path(path)):
            gallery = cls.load(path, **options) if new is None or Path(path).exists() else new
            before = gallery._state
            yield gallery
            if gallery._state is not before:
                if len(gallery.records):
                    gallery.fit()  # which warns of misfiles, and spares every later reader the work
                gallery.save(path)

    def _set(self, **changes: Any) -> None:
        with self._lock:
            self._state = replace(self._state, **changes)

    def _one(self, image: Source, **options: Any) -> list[Match]:
        (answer,) = self.identify_many([next(each_sample(image, several=False))], **options)
        if isinstance(answer, QFaceError):
            raise answer
        return answer


def _require_top(top: int) -> None:
    require(
        isinstance(top, Integral) and top > 0, f"top must be a whole number above 0, not {top!r}"
    )


def _warn_of_namesakes(names: Iterable[str], before: Records, former: str = "") -> None:
    """Of those ``names`` that are new since ``before``, and like any but the ``former`` one."""
    new = (name for name in names if name not in before.person_ids)
    for name, other in namesakes(new, filter(former.__ne__, before.person_ids)):
        warn(f"{name!r} is enrolled as another person than {other!r}", "namesake")
