"""Enrolling, removing and renaming, one at a time and in the order in which they were asked."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..basics.errors import require
from ..basics.text import person_name
from ..data.samples import Sample
from ..gallery import Gallery
from ..recognition.answers import Row
from . import notices
from .served import ServedGallery

Change = Callable[[Gallery], Row]


class Writer:
    """Makes changes in a thread of its own, so that questions go on meanwhile."""

    def __init__(self, served: ServedGallery, patience: float) -> None:
        self._served = served
        self._patience = patience
        self._thread = ThreadPoolExecutor(1, "qface-changes")

    async def make(self, change: Change) -> Row:
        """What ``change`` returns, and any ``warnings``, once it is on disk."""
        deadline = time.monotonic() + self._patience

        def saved() -> Row:
            with (
                notices.collected() as warnings,
                self._served.changing(deadline - time.monotonic()) as gallery,
            ):
                outcome = change(gallery)
            return outcome | {"warnings": warnings}

        return await asyncio.get_running_loop().run_in_executor(self._thread, saved)


def enroll(gallery: Gallery, sample: Sample, largest: bool, min_face: int | None) -> Row:
    result = gallery.enroll_samples([sample], largest=largest, min_face=min_face)
    return _person(gallery, sample.person) | {"added": len(result.added), "already": result.already}


def remove(gallery: Gallery, person: str, photo_id: str | None) -> Row:
    person = gallery.records.enrolled(person)
    # ``Gallery.remove`` would take any other text for a path, and open it.
    ids = [None, *(face.digest for face in gallery.records.faces_of(person))]
    require(photo_id in ids, f"{person!r} has no photo with that id", "no_such_photo")
    removed = gallery.remove(person, photo_id)
    return _person(gallery, person) | {"removed": removed}


def rename(gallery: Gallery, person: str, name: str, join: bool) -> Row:
    gallery.rename(person, name, join=join)
    return _person(gallery, person_name(name))


def _person(gallery: Gallery, person: str) -> Row:
    return {"person": person, "photos": len(gallery.records.faces_of(person))}
