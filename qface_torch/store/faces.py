"""The record of one face, and the rule by which two records are of the same one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..basics.errors import require
from ..data.samples import PhotoFile
from ..detection.faces import Box, Face, Point

NO_BOX = (0, 0, 0, 0)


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
