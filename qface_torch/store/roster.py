"""Who is enrolled: their photos and templates. A change makes a new roster."""

import threading
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

SPARE_ROWS = 0.25  # of those in use, so that adding rows seldom copies the rest
_CLAIMING = threading.Lock()


class Photo(NamedTuple):
    """What a gallery records of an enrolled photo, beside its template."""

    person: str
    name: str
    digest: str
    view: str = ""
    flaws: str = ""  # what made it a poor photo to enrol, as words between spaces


def digest_keys(digests: Iterable[str]) -> np.ndarray:
    """The first 60 bits of each digest, as int64."""
    return np.fromiter((int(digest[:15], 16) for digest in digests), np.int64)


@dataclass(frozen=True, eq=False)
class Numbering:
    """The distinct ``names`` of some rows, sorted, and each row's place among them."""

    names: tuple[str, ...] = ()
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def find(self, name: str) -> int | None:
        place = bisect_left(self.names, name)
        return place if self.names[place : place + 1] == (name,) else None

    def extended(self, rows: Sequence[str]) -> "Numbering":
        """With more rows. Only they are looked at one by one."""
        new = sorted(name for name in set(rows) if self.find(name) is None)
        names, numbers = self.names, self.numbers
        if new:
            places = [bisect_left(names, name) for name in new]
            numbers = numbers + np.searchsorted(places, numbers, "right")
            merged: list[str] = []
            for start, end, name in zip([0, *places], places, new, strict=False):
                merged += (*names[start:end], name)
            names = (*merged, *names[places[-1] :])
        number = {name: bisect_left(names, name) for name in set(rows)}
        added = np.fromiter(map(number.__getitem__, rows), np.int64, len(rows))
        return Numbering(names, np.concatenate([numbers, added]))

    def only(self, rows: np.ndarray) -> "Numbering":
        used, numbers = np.unique(self.numbers[rows], return_inverse=True)
        return Numbering(tuple(self.names[number] for number in used.tolist()), numbers)


class _Store:
    """Room for templates, shared by rosters. Rows that a roster holds are never written again."""

    def __init__(self, rows: Tensor, used: int) -> None:
        self.rows = rows
        self.used = used

    def claim(self, start: int, end: int) -> bool:
        """Take rows to write, if there is room and no other roster has grown into them."""
        with _CLAIMING:
            free = self.used == start and end <= len(self.rows)
            if free:
                self.used = end
        return free


@dataclass(frozen=True, eq=False)
class Roster:
    """Row r of ``templates`` is of ``photos[r]``, who is ``people.names[people.numbers[r]]``."""

    photos: tuple[Photo, ...] = ()
    people: Numbering = field(default_factory=Numbering)
    views: Numbering = field(default_factory=Numbering)
    keys: np.ndarray = field(default_factory=lambda: digest_keys(()))
    store: _Store = field(default_factory=lambda: _Store(torch.empty(0, device="cpu"), 0))

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def templates(self) -> Tensor:
        return self.store.rows[: len(self)]

    def rows_of(self, person: str) -> np.ndarray:
        """Which rows are ``person``'s; none if they are not enrolled."""
        return np.flatnonzero(self.people.numbers == self.people.find(person))

    def holding(self, digests: Iterable[str]) -> list[Photo]:
        """The photos that have any of ``digests``."""
        rows = np.flatnonzero(np.isin(self.keys, digest_keys(digests)))
        return [self.photos[row] for row in rows.tolist()]

    def adding(self, photos: Sequence[Photo], templates: Tensor) -> "Roster":
        """With more photos, at the cost of the new templates rather than of all of them."""
        store, end = self.store, len(self) + len(photos)
        if not len(self):
            store = _Store(templates, end)
        else:
            if not store.claim(len(self), end):
                with torch.inference_mode(False):  # or it could be written only in that mode
                    room = store.rows.new_empty(round(end * (1 + SPARE_ROWS)), *templates.shape[1:])
                room[: len(self)] = self.templates
                store = _Store(room, end)
            # Through ``data``, since the earlier rows have not changed for whoever holds them.
            store.rows.data[len(self) : end] = templates
        return Roster(
            self.photos + tuple(photos),
            self.people.extended([photo.person for photo in photos]),
            self.views.extended([photo.view for photo in photos]),
            np.concatenate([self.keys, digest_keys(photo.digest for photo in photos)]),
            store,
        )

    def without(self, rows: Sequence[int] | np.ndarray) -> "Roster":
        kept = np.delete(np.arange(len(self)), rows)
        return Roster(
            tuple(self.photos[row] for row in kept.tolist()),
            self.people.only(kept),
            self.views.only(kept),
            self.keys[kept],
            _Store(self.templates[torch.from_numpy(kept)], len(kept)),
        )

    def renaming(self, old: str, new: str) -> "Roster":
        photos = tuple(p._replace(person=new) if p.person == old else p for p in self.photos)
        people = Numbering().extended([photo.person for photo in photos])
        return Roster(photos, people, self.views, self.keys, self.store)

    def to(self, device: torch.device | str) -> "Roster":
        store = _Store(self.templates.to(device), len(self))
        return Roster(self.photos, self.people, self.views, self.keys, store)
