"""The record of one face, and the rule by which two records are of the same one."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..basics.files import file_hash
from ..data.images import DIGEST_LENGTH, Picture
from ..data.orientation import time_taken
from ..data.samples import Sample
from ..detection import framing
from ..detection.faces import Box, Face, Point

NO_BOX = (0, 0, 0, 0)
THUMBNAIL_SIDE = 96  # pixels
THUMBNAIL_QUALITY = 70


class PhotoFile(NamedTuple):
    """A photo's file when it was read. ``modified`` is in nanoseconds; ``taken`` is ISO 8601."""

    path: str
    size: int
    modified: int
    file_hash: str
    taken: str

    @classmethod
    def of(cls, sample: Sample, picture: Picture) -> "PhotoFile | None":
        """None unless ``sample`` is a file on disk. ``picture`` is what was read from it."""
        if not (isinstance(sample.source, str | os.PathLike) and os.path.isfile(sample.source)):
            return None
        status, digest = os.stat(sample.source), file_hash(sample.source).hex()[:DIGEST_LENGTH]
        path = os.path.abspath(sample.source)
        return cls(path, status.st_size, status.st_mtime_ns, digest, time_taken(picture.exif))


class FaceRecord(NamedTuple):
    """What a gallery records of a face, beside its template and its thumbnail.

    Attributes:
        person: whose it is.
        name: what its photo was called.
        digest: a hash of that photo's pixels, by which it is known.
        view: the angle that a manifest gave it.
        flaws: what makes it a poor face to enrol, as words between spaces.
        box, confidence, landmarks: as a ``Match`` has them. Files before format 3 had none.
        file: the file that the photo was read from, if it came from one.
        id: its own number in the gallery, which no other face is ever given.
    """

    person: str
    name: str
    digest: str
    view: str = ""
    flaws: str = ""
    box: Box | None = None
    confidence: float | None = None
    landmarks: tuple[Point, ...] | None = None
    file: PhotoFile | None = None
    id: int = 0


class NewFace(NamedTuple):
    """A face that is not stored yet.

    Attributes:
        thumbnail: a JPEG, or nothing.
        aliases: the digests under which a file before format 3 may hold it.
        bystander: another face is its photo's subject, which a record with no box means.
        pile: where its ``person`` is only the number of a group, the pile that was numbered.
    """

    record: FaceRecord
    thumbnail: bytes = b""
    aliases: tuple[str, ...] = ()
    bystander: bool = False
    pile: str = ""

    @classmethod
    def of(
        cls,
        sample: Sample,
        digests: Sequence[str],
        face: Face,
        others: Sequence[Face],
        size: tuple[int, int],
    ) -> "NewFace":
        """One ``face`` among the ``others`` of a photo of that ``size``, which has ``digests``."""
        (digest, *aliases), box = digests, face.box_within(*size)
        record = FaceRecord(
            sample.person,
            sample.name,
            digest,
            sample.view,
            "",
            box,
            face.confidence,
            face.landmarks,
        )
        bystander = bool(others) and framing.subject([face, *others], size) is not face
        if others:  # format 2 knew a face of a group photo by this
            boxed = hashlib.sha256(f"{digest} {box}".encode()).hexdigest()[:DIGEST_LENGTH]
            aliases = [boxed] if bystander else [boxed, *aliases]
        return cls(record, aliases=tuple(aliases), bystander=bystander, pile=sample.pile)

    @property
    def digests(self) -> tuple[str, ...]:
        return self.record.digest, *self.aliases

    def is_at(self, digest: str, box: Box | None) -> bool:
        """Whether it is the face in ``box`` of the photo with ``digest``, one of ``digests``."""
        if box is None:
            return digest != self.record.digest or not self.bystander
        ours = self.record.box
        return digest == self.record.digest and (not ours or Face(*ours).is_same(Face(*box)))

    def copies(self, known: Mapping[str, list[FaceRecord]]) -> list[FaceRecord]:
        """The records of this very face, among those ``known`` by their digests."""
        records = (record for digest in self.digests for record in known.get(digest, ()))
        return [record for record in records if self.is_at(record.digest, record.box)]

    def is_among(self, keys: np.ndarray) -> bool:
        """Whether it is one of the faces that :func:`face_keys` gave ``keys`` for."""
        return any(
            self.is_at(digest, None if tuple(box) == NO_BOX else box)
            for digest in self.digests
            for box in keys[keys[:, 0] == digest_key(digest), 1:].tolist()
        )


def by_digest(records: Iterable[FaceRecord]) -> dict[str, list[FaceRecord]]:
    known = defaultdict(list)
    for record in records:
        known[record.digest].append(record)
    return known


def require_one_owner(face: FaceRecord, copies: Iterable[FaceRecord]) -> None:
    """Refuse ``face`` if any of its ``copies`` is filed under someone else."""
    for copy in copies:
        require(
            copy.person == face.person,
            f"{face.name} ({face.person}) is the same photo as {copy.name} ({copy.person}), "
            "and the same face in it",
            "face_taken",
        )


def require_held_out(probe: FaceRecord, enrolled_copies: Iterable[FaceRecord]) -> None:
    for copy in enrolled_copies:
        raise QFaceError(
            f"the probe {probe.name} is the same photo as the enrolled {copy.name}, "
            "and the same face in it, which holdout forbids"
        )


def thumbnail_of(crop: Tensor) -> bytes:
    """The ``(3, H, W)`` pixels that a model saw, as a small JPEG."""
    pixels = cv2.cvtColor(crop.numpy().transpose(1, 2, 0), cv2.COLOR_RGB2BGR)
    if (zoom := THUMBNAIL_SIDE / max(pixels.shape)) < 1:
        pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, THUMBNAIL_QUALITY])[1].tobytes()


def digest_key(digest: str) -> int:
    """The first 60 bits of ``digest``."""
    return int(digest[:15], 16)


def face_keys(faces: Iterable[NewFace] = ()) -> np.ndarray:
    """``(N, 5)``: a short hash of a face's photo, and its box. They name nobody.

    A photo's subject also gets a row with no box, by which any other detector will know it.
    """
    rows = [
        (digest_key(face.record.digest), *box)
        for face in faces
        for box in [face.record.box or NO_BOX, *([] if face.bystander else [NO_BOX])]
    ]
    return joined_keys(np.array(rows, np.int64).reshape(-1, 5))


def joined_keys(*keys: np.ndarray) -> np.ndarray:
    """Several results of :func:`face_keys` as one. Earlier files have hashes with no boxes."""
    boxed = [np.pad(k[:, None], ((0, 0), (0, 4))) if k.ndim == 1 else k for k in keys]
    return np.unique(np.concatenate(boxed).astype(np.int64), axis=0)
