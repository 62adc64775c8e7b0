"""Which of the faces offered to a gallery are new, with a reason for each one refused."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, filterfalse
from pathlib import Path

from ..basics.errors import QFaceError, require, warn
from ..basics.text import listed
from ..data.images import Source
from ..data.samples import UNNAMED_GROUP, unnamed_group
from ..data.sources import each_sample
from ..recognition import Pipeline
from ..store.faces import FaceRecord, NewFace, by_digest, require_one_owner
from ..store.records import Records


@dataclass
class Enrolment:
    """What came of offering photos to a gallery.

    Attributes:
        added: the records of the new faces.
        already: how many were in the gallery, or were offered twice.
        refused: why each of the others could not be used.
    """

    added: Sequence[FaceRecord] = ()
    already: int = 0
    refused: list[QFaceError] = field(default_factory=list)


def admitted(faces: Sequence[NewFace], records: Records, result: Enrolment) -> dict[int, NewFace]:
    """The ``faces`` that are new, and one person's only, by place. The rest go into ``result``."""
    stored = records.faces_in(digest for face in faces for digest in face.digests)
    faces = _apart_by_pile(faces, records, stored)
    known = by_digest([*stored, *(face.record for face in faces)])
    new = {}
    for place, face in enumerate(faces):
        copies = face.copies(known)
        try:
            require_one_owner(face.record, copies)
        except QFaceError as error:
            result.refused.append(error)
            continue
        if copies[0] is face.record and not any(copy.id for copy in copies):
            new[place] = face
        else:
            result.already += 1
    return new


def faces_from(pipeline: Pipeline, faces: list[FaceRecord], photo: Source) -> list[FaceRecord]:
    """Those of one person's ``faces`` in ``photo``, which is an image, or else its name or id."""
    sample = next(each_sample(photo, several=False))
    name, is_path = sample.name, isinstance(photo, str | os.PathLike)
    if is_path and not os.path.exists(name):
        found = [face for face in faces if name in (face.name, Path(face.name).name, face.digest)]
    else:  # a file that is there speaks for itself, whatever other photo shares its base name
        found = [face for face in faces if is_path and face.name == name]
        with suppress(QFaceError):
            digests = sample.digests(pipeline.read(sample))
            found = [face for face in faces if face.digest in digests] or found
    photos = len({face.digest for face in found})
    require(photos, f"{name} is not one of {faces[0].person}'s photos", "no_such_photo")
    require(photos == 1, f"{name} names {photos} photos; give the id of one", "ambiguous_photo")
    return found


def require_apart(records: Records, newcomers: Sequence[str], join: bool) -> None:
    """Refuse names that are taken, unless the user has said to ``join`` those people."""
    taken = [repr(name) for name in newcomers if name in records.person_ids]
    require(join or not taken, f"{listed(taken)}: already enrolled", "name_taken")


def _apart_by_pile(
    faces: Sequence[NewFace], records: Records, stored: Sequence[FaceRecord]
) -> Sequence[NewFace]:
    """``group-001`` is someone else in every pile, so a number that is taken becomes a free one.

    A group with a face that is enrolled under a number already is that person.
    """
    groups = dict.fromkeys((face.pile, face.record.person) for face in faces if face.pile)
    if not groups:
        return faces
    numbered = by_digest(face for face in stored if UNNAMED_GROUP.fullmatch(face.person))
    names = {(f.pile, f.record.person): copy.person for f in faces for copy in f.copies(numbered)}
    taken = {*records.people, *(face.record.person for face in faces if not face.pile)}
    avoided = taken | {name for _, name in groups}
    free = filterfalse(avoided.__contains__, (unnamed_group(n, n) for n in count(1)))
    for pile, name in groups:
        if (pile, name) not in names:
            names[pile, name] = next(free) if name in taken else name
            taken.add(name)
    if moved := [f"{old} is {new}" for (_, old), new in names.items() if old != new]:
        warn(f"those numbers are other people's in this gallery, so {listed(moved)}")
    return [
        face._replace(record=face.record._replace(person=names[face.pile, face.record.person]))
        if face.pile
        else face
        for face in faces
    ]
