"""Enrolling, removing and renaming, one at a time and in the order in which they were asked."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..basics.text import person_name
from ..data.samples import Sample
from ..gallery import Gallery
from ..gallery.enrolment import NoSingleFace
from ..recognition.answers import Row
from . import notices
from .questions import enrolled
from .refusals import Refusal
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
    try:
        result = gallery.enroll_samples([sample], largest=largest, min_face=min_face)
    except NoSingleFace as error:
        message = str(error).replace("use --largest", "give box or largest=true")
        raise Refusal("no_single_face", message) from None
    return _person(gallery, sample.person) | {"added": len(result.added), "already": result.already}


def remove(gallery: Gallery, person: str, photo_id: str | None) -> Row:
    person = enrolled(gallery, person)
    # ``Gallery.remove`` would take any other text for a path, and open it.
    ids = [photo.digest for photo in gallery.photos if photo.person == person]
    if photo_id is not None and photo_id not in ids:
        raise Refusal("no_such_photo", f"{person!r} has no photo with that id")
    removed = gallery.remove(person, photo_id)
    return _person(gallery, person) | {"removed": removed}


def rename(gallery: Gallery, person: str, name: str, join: bool) -> Row:
    old = enrolled(gallery, person)
    new = person_name(name)
    if new != old and new in gallery.people and not join:
        raise Refusal(
            "name_taken", f'{new!r} is already enrolled; if they are one person, send "join": true'
        )
    gallery.rename(old, new, join=join)
    return _person(gallery, new)


def _person(gallery: Gallery, person: str) -> Row:
    return {"person": person, "photos": sum(photo.person == person for photo in gallery.photos)}
