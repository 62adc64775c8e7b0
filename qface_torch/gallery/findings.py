"""What may keep a gallery from working, in words: for ``check``, and for enrolment's warnings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..basics.errors import PoorPhotoWarning, warn
from ..basics.text import LISTED, listed
from ..detection.quality import SMALLEST
from ..matching.misfiles import Confusion
from ..models import Recogniser
from ..store.faces import FaceRecord
from ..store.records import Records

CROWDED = 0.33  # the crowding from which one photo of a person often fails to name the next
ENOUGH_PHOTOS = 3
# What is wrong with such a face, and what a better photo is like.
FLAWS = {
    "small": (f"is under {SMALLEST} pixels across", "taken closer, or not shrunk"),
    "dark": ("is dark", "with more light on the face"),
    "blurred": ("is blurred", "that is in focus"),
    "turned": ("is turned far to one side", "that faces the camera"),
}


class Finding(NamedTuple):
    """One thing that may keep a gallery from working.

    Attributes:
        kind: ``misfiled``, ``duplicate``, ``look_alike``, ``small``, ``dark``, ``blurred``,
            ``turned`` or ``few_photos``.
        person: whom it is about.
        photo: the name of their photo, if it is about one.
        other: the other person, if it is about two.
        message: what was found, as a sentence.
        advice: what to do about it.
    """

    kind: str
    person: str
    photo: str | None
    other: str | None
    message: str
    advice: str


def of_confusion(confusion: Confusion, records: Records) -> Finding:
    person = records.people[confusion.person]
    other = None if confusion.other is None else records.people[confusion.other]
    photo = None if confusion.row is None else records.photo_name(confusion.row)
    if confusion.kind == "duplicate":
        message = f"{person} and {other} look like one person, enrolled under two names."
        advice = "If so, join them."
    elif confusion.kind == "look_alike":
        message = f"{person} and {other} look alike, and may be taken for each other."
        advice = "Enrol more clear photos of both or, if they are one, join them."
    elif other is None:
        message = f"{photo} is filed under {person}, but is unlike their other photos."
        advice = "If it shows someone else, remove it."
    else:
        message = f"{photo} is filed under {person}, but looks more like {other}."
        advice = f"If so, enrol it as {other}, once you have removed it."
    return Finding(confusion.kind, person, photo, other, message, advice)


def of_flaws(face: FaceRecord) -> Iterator[Finding]:
    for flaw in face.flaws.split():
        fault, remedy = FLAWS[flaw]
        message = f"The face in {face.name} {fault}."
        yield Finding(flaw, face.person, face.name, None, message, f"Enrol a photo {remedy}.")


def indistinct_people(model: Recogniser, records: Records, rows: np.ndarray) -> list[str]:
    """Those with few photos whose faces are much like many others', of the people in ``rows``."""
    owners = records.references["person"]
    counts = np.bincount(owners)
    wanted = np.zeros(len(counts), bool)
    wanted[owners[rows]] = True
    theirs = np.flatnonzero((wanted & (counts < ENOUGH_PHOTOS))[owners])
    if not len(theirs):
        return []
    crowding = model.crowding(records.templates[torch.from_numpy(theirs)]).cpu().numpy()
    crowded = np.flatnonzero(np.bincount(owners[theirs], crowding, len(counts)) > CROWDED * counts)
    return sorted(records.person["name"][records.person.rows_of(crowded)])


def warn_of_poor(added: Sequence[FaceRecord], model: Recogniser, records: Records) -> None:
    """A line for each of the first few poor faces that were last ``added``; one for the rest."""
    poor = [face for face in added if face.flaws]
    named = poor if len(poor) <= LISTED + 1 else poor[:LISTED]
    for face in named:
        faults = " and ".join(FLAWS[flaw][0] for flaw in face.flaws.split())
        line = f"{face.name}: the face {faults}; it is enrolled, but may be of little help"
        warn(line, "poor_photo", PoorPhotoWarning)
    if rest := poor[len(named) :]:
        counts = Counter(flaw for face in rest for flaw in face.flaws.split())
        kinds = ", ".join(f"{number} {flaw}" for flaw, number in counts.most_common())
        warn(f"{len(rest)} more photos are poor ({kinds})", "poor_photos", PoorPhotoWarning)
    sound = len(records) - len(added) + np.flatnonzero([not face.flaws for face in added])
    if people := indistinct_people(model, records, sound):
        line = (
            f"{listed(people)}: the face is much like many others, so it is named only from a "
            f"close match; enrol {ENOUGH_PHOTOS} or more sharp photos, from different days"
        )
        warn(line, "poor_photo", PoorPhotoWarning)
