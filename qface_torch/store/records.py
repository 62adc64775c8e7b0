"""All that a gallery records of its people, photos and faces. A change makes new records."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import require
from ..basics.text import person_name
from .faces import FaceRecord, NewFace, PhotoFile
from .tables import Table, as_column

GEOMETRY = 15  # float32 numbers: the box, the confidence and five landmarks. NaN is not known
NO_FILE = PhotoFile("", 0, 0, "", "")
RECORDS_AT_ONCE = 4096
DISAGREE = "is damaged: its names, photos and templates do not agree"


class TemplateForm(NamedTuple):
    """How to read a face's ``template`` bytes."""

    dtype: str = "float32"
    shape: Sequence[int] = ()

    @classmethod
    def of(cls, templates: Tensor) -> "TemplateForm":
        return cls(str(templates.dtype).removeprefix("torch."), tuple(templates.shape[1:]))


def _table(name: str) -> Any:
    return field(default_factory=partial(Table.of, name))


@dataclass(frozen=True, eq=False)
class Records:
    """The tables of ``SCHEMA``. The faces that have a person are the gallery's *references*.

    Attributes:
        thumbnail_files: where to find the thumbnails that are not in memory.
    """

    person: Table = _table("person")
    photo: Table = _table("photo")
    face: Table = _table("face")
    thumbnail: Table = _table("thumbnail")
    rejection: Table = _table("rejection")
    change: Table = _table("change")
    form: TemplateForm = TemplateForm()
    thumbnail_files: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.references)

    def __reduce__(self) -> tuple[Any, ...]:
        return Records, (*self.tables, self.form, self.thumbnail_files)

    @property
    def tables(self) -> tuple[Table, ...]:
        return self.person, self.photo, self.face, self.thumbnail, self.rejection, self.change

    @cached_property
    def references(self) -> Table:
        return self.face.where(self.face["person"] > 0)

    @cached_property
    def person_ids(self) -> dict[str, int]:
        return dict(zip(self.person["name"].tolist(), self.person["id"].tolist(), strict=True))

    @cached_property
    def people(self) -> tuple[str, ...]:
        """The names, sorted. A person's *label* is their place here."""
        return tuple(sorted(self.person_ids))

    @cached_property
    def labels(self) -> np.ndarray:
        """Of each reference."""
        ids = np.fromiter(map(self.person_ids.__getitem__, self.people), np.int64)
        label_of = np.zeros(self.person.last_id + 1, np.int64)
        label_of[ids] = np.arange(len(ids))
        return label_of[self.references["person"]]

    @property
    def templates(self) -> Tensor:
        """Of each reference. It shares the records' memory."""
        if not len(self):
            return torch.empty(0, device="cpu")
        with torch.inference_mode(False):
            rows = torch.from_numpy(self.references["template"])
            return rows.view(getattr(torch, self.form.dtype)).view(len(self), *self.form.shape)

    def references_to_fit(self) -> tuple[Tensor, Tensor, Tensor]:
        """The templates, labels and views that a model is fitted to."""
        views = numbered(self.references["view"].tolist())
        return self.templates, torch.from_numpy(self.labels), torch.from_numpy(views)

    def enrolled(self, person: str) -> str:
        """The stored spelling of ``person``, who must be enrolled."""
        name = person_name(person)
        require(name in self.person_ids, f"nobody called {name!r} is enrolled", "no_such_person")
        return name

    def faces_at(self, rows: Any) -> list[FaceRecord]:
        """The records of some references, chosen as an array's rows are."""
        face = {
            name: column[rows]
            for name, column in self.references.columns.items()
            if name != "template"
        }
        at = self.photo.rows_of(face["photo"])
        photo = {name: _plain(column[at]) for name, column in self.photo.columns.items()}
        files = map(PhotoFile, *(photo[name] for name in PhotoFile._fields))
        columns = (
            self.person["name"][self.person.rows_of(face["person"])].tolist(),
            photo["name"],
            photo["digest"],
            face["view"].tolist(),
            face["flaws"].tolist(),
            *zip(*map(_unpacked, face["geometry"].view(np.float32).tolist()), strict=True),
            [file if file.path else None for file in files],
            face["id"].tolist(),
        )
        return list(map(FaceRecord, *columns))

    def photo_name(self, row: int) -> str:
        """What the photo of one reference was called."""
        return self.photo["name"][self.photo.rows_of(self.references["photo"][row])]

    def faces_of(self, person: str) -> list[FaceRecord]:
        """None, if ``person`` is not enrolled."""
        theirs = self.references["person"] == self.person_ids.get(person, 0)
        return self.faces_at(np.flatnonzero(theirs))

    def faces_in(self, digests: Iterable[str]) -> list[FaceRecord]:
        """The references in the photos that have any of ``digests``."""
        photos = self.photo["id"][self._photo_rows(digests)]
        if not len(photos):
            return []
        return self.faces_at(np.flatnonzero(np.isin(self.references["photo"], photos)))

    @property
    def lacks_boxes(self) -> bool:
        """Whether it has faces from a file before format 3."""
        return bool(np.isnan(self.face["geometry"].view(np.float32)[:, :1]).any())

    def adding(self, faces: Sequence[NewFace], templates: Tensor) -> "Records":
        """With more faces, at their own cost rather than at that of all."""
        records = [face.record for face in faces]
        known = self.person_ids
        names = [name for name in dict.fromkeys(r.person for r in records) if name not in known]
        new_people = dict(zip(names, _ids_after(self.person), strict=False))
        people = [known.get(r.person) or new_people[r.person] for r in records]
        photo, photos = self._with_photos(records)
        face = self.face.appended(
            len(faces),
            {
                "photo": photos,
                "person": people,
                "view": [record.view for record in records],
                "flaws": [record.flaws for record in records],
                "geometry": np.array(list(map(_packed, records)), np.float32),
                "thumbnail": [thumbnail_check(face.thumbnail) for face in faces],
                "template": template_bytes(templates),
            },
        )
        ids = face["id"][-len(faces) :].tolist()
        shown = {id: new.thumbnail for id, new in zip(ids, faces, strict=True) if new.thumbnail}
        added = replace(
            self,
            person=self.person.appended(len(names), {"name": names}),
            photo=photo,
            face=face,
            thumbnail=self.thumbnail.appended(
                len(shown), {"id": list(shown), "jpeg": list(shown.values())}
            ),
            form=TemplateForm.of(templates),
        )
        return added._noting("enrol", ids, people[0] if len(set(people)) == 1 else 0)

    def without(self, faces: Sequence[FaceRecord]) -> "Records":
        """Without some of one person's faces, and any photo or person who then has none."""
        ids, person = [face.id for face in faces], self.person_ids[faces[0].person]
        gone = np.isin(self.face["id"], ids)
        face = self.face.where(~gone)
        photos = self.face["photo"][gone]
        emptied = np.setdiff1d(photos, face["photo"][np.isin(face["photo"], photos)])
        kept = replace(
            self,
            face=face,
            photo=self.photo.where(~np.isin(self.photo["id"], emptied)),
            thumbnail=self.thumbnail.where(~np.isin(self.thumbnail["id"], ids)),
            rejection=self.rejection.where(~np.isin(self.rejection["face"], ids)),
        )
        kept = kept if person in face["person"] else kept._without_person(person)
        return kept._noting("remove", ids, person)

    def renaming(self, old: str, new: str) -> "Records":
        """With another name for ``old``. If it is taken, the two become one person."""
        person, other = self.person_ids[old], self.person_ids.get(new)
        if other is None:
            renamed = self.person.setting("name", self.person["id"] == person, new)
            return replace(self, person=renamed)._noting("rename", [], person)
        theirs = self.face["person"] == person
        joined = replace(
            self,
            face=self.face.setting("person", theirs, other),
            rejection=self.rejection.setting("person", self.rejection["person"] == person, other),
        )._without_person(person)
        return joined._noting("join", self.face["id"][theirs].tolist(), other, person)

    def require_sound(self) -> None:
        """Refuse tables that do not agree, as those of a file may not."""
        face, named = self.face, self.references["person"]
        sound = (
            all(table["id"].max(initial=0) <= table.last_id for table in self.tables)
            and len(self.person_ids) == len(self.person)
            and np.isin(face["photo"], self.photo["id"]).all()
            and np.isin(named, self.person["id"]).all()
            and np.isin(self.person["id"], named).all()
            and (not len(face) or face["geometry"].shape[1] == 4 * GEOMETRY)
        )
        require(sound, DISAGREE, "damaged")

    def _photo_rows(self, digests: Iterable[str]) -> np.ndarray:
        wanted, stored = set(digests), self.photo["digest"]
        # Numbers are compared many times sooner than text, so the first digits narrow it down.
        starts = np.sort(as_column(["", *wanted], "ascii").view(np.int64)[::3])
        ours = stored.view(np.int64)[::3]
        likely = np.flatnonzero(starts.take(starts.searchsorted(ours), mode="clip") == ours)
        return likely[[digest in wanted for digest in _plain(stored[likely])]]

    def _with_photos(self, records: Sequence[FaceRecord]) -> tuple[Table, list[int]]:
        """The photos' table with those of ``records``, and the id of each one's photo."""
        rows = self._photo_rows(record.digest for record in records)
        digests, names, ids = (_plain(self.photo[c][rows]) for c in ("digest", "name", "id"))
        known = dict(zip(zip(digests, names, strict=True), ids, strict=True))
        new = {key: r.file or NO_FILE for r in records if (key := (r.digest, r.name)) not in known}
        known |= zip(new, _ids_after(self.photo), strict=False)
        values = zip(*((*key, *file) for key, file in new.items()), strict=True)
        columns = dict(zip(("digest", "name", *PhotoFile._fields), values, strict=False))
        return self.photo.appended(len(new), columns), [known[r.digest, r.name] for r in records]

    def _without_person(self, person: int) -> "Records":
        return replace(
            self,
            person=self.person.where(self.person["id"] != person),
            rejection=self.rejection.where(self.rejection["person"] != person),
        )

    def _noting(self, kind: str, faces: list[int], person: int, earlier: int = 0) -> "Records":
        """With a row in ``change``. It has only numbers, so that it keeps nothing of anyone."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        row = {"time": time, "kind": kind, "person": person, "earlier": earlier}
        values = {name: [value] for name, value in row.items()} | {"faces": [json.dumps(faces)]}
        return replace(self, change=self.change.appended(1, values))


class FaceList(Sequence[FaceRecord]):
    """Every reference's record, made only as it is asked for."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return self._records.faces_at(place)
        return self._records.faces_at([place])[0]

    def __iter__(self) -> Iterator[FaceRecord]:
        starts = range(0, len(self), RECORDS_AT_ONCE)
        return chain.from_iterable(self[start : start + RECORDS_AT_ONCE] for start in starts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


def numbered(names: Sequence[str]) -> np.ndarray:
    """Each name's place among the distinct ones, sorted.

    >>> numbered(["b", "a", "b"]).tolist()
    [1, 0, 1]
    """
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    if len(places) < 2:
        return np.zeros(len(names), np.int64)
    return np.fromiter(map(places.__getitem__, names), np.int64, len(names))


def template_bytes(templates: Tensor) -> np.ndarray:
    return (
        templates.detach().cpu().reshape(len(templates), -1).contiguous().view(torch.uint8).numpy()
    )


def thumbnail_check(jpeg: bytes) -> int:
    """What a face records of its thumbnail, to know it by. It is 0 only for none."""
    return len(jpeg) << 32 | zlib.crc32(jpeg)


def _ids_after(table: Table) -> range:
    return range(table.last_id + 1, 2**63 - 1)


def _plain(column: np.ndarray) -> list[Any]:
    return (column.astype(str) if column.dtype.kind == "S" else column).tolist()


def _packed(record: FaceRecord) -> list[float]:
    confidence = math.nan if record.confidence is None else record.confidence
    points = chain.from_iterable(record.landmarks or ())
    numbers = [*(record.box or [math.nan] * 4), confidence, *points]
    return (numbers + [math.nan] * GEOMETRY)[:GEOMETRY]


def _unpacked(numbers: list[float]) -> tuple[Any, ...]:
    """The box, the confidence and the landmarks."""
    box, confidence, points = numbers[:4], numbers[4], numbers[5:]
    return (
        None if math.isnan(box[0]) else tuple(map(int, box)),
        None if math.isnan(confidence) else confidence,
        None if math.isnan(points[-1]) else tuple(zip(points[::2], points[1::2], strict=True)),
    )
