"""What makes a face a poor one to enrol. ``python -m benchmarks.everyday`` counts what it flags."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ..data.images import Picture
from ..models import Recogniser
from ..recognition.pipeline import Crop
from ..store.roster import Photo, Roster
from . import Face
from .landmarks import eye_span

SMALLEST = 40  # pixels across a face
DARKEST = 60  # the level of a face's lighter parts, of 255; well-lit dark skin is above 70
SOFTEST = 0.85  # a face's curvature over its slope, as after a blur of 2% of its width
NARROWEST = 0.48  # the span of the eyes, which close up in a profile
CROWDED = 0.33  # the crowding from which one photo of a person often fails to name the next
ENOUGH_PHOTOS = 3
PATCH_HEIGHT = 32  # pixels from the brows to the chin, few enough to average noise away
GREEN = 1  # the channel that is nearest to brightness
LISTED = 3  # poor photos that one enrolment warns of by name


class Flaw(NamedTuple):
    """How to tell the user of a flaw."""

    fault: str
    remedy: str


FLAWS = {
    "small": Flaw(f"is under {SMALLEST} pixels across", "taken closer, or not shrunk"),
    "dark": Flaw("is dark", "with more light on the face"),
    "blurred": Flaw("is blurred", "that is in focus"),
    "turned": Flaw("is turned far to one side", "that faces the camera"),
}


def flaws_in(picture: Picture, face: Face) -> str:
    """``dark``, or nothing. Only the picture can tell, since an aligner may brighten the crop."""
    x, y, width, height = face.scaled(picture.scale).box_within(*picture.pixels.shape[:2])
    if not (width and height):  # a given box may be under a pixel of the picture as it was read
        return ""
    mean, spread = cv2.meanStdDev(_middle(picture.pixels[y : y + height, x : x + width, GREEN]))
    return "dark" if (mean + spread).item() < DARKEST else ""


def flaws_of(crops: Sequence[Crop], views: Sequence[str]) -> list[str]:
    """For each crop, the rest of ``FLAWS`` that it has, between spaces.

    A photo that is enrolled for a stated view is turned on purpose.
    """
    found = []
    for crop, view, detail in zip(crops, views, _details(crops), strict=True):
        flaws = []
        if crop.face.size < SMALLEST:
            flaws.append("small")
        if detail < SOFTEST:
            flaws.append("blurred")
        if not view and eye_span(crop.face) < NARROWEST:
            flaws.append("turned")
        found.append(" ".join(flaws))
    return found


def together(*flaws: str) -> str:
    """Those of :func:`flaws_in` and :func:`flaws_of`, as a photo's record has them."""
    found = set(" ".join(flaws).split())
    if found & {"small", "dark"}:  # such a face has no detail to judge
        found.discard("blurred")
    return " ".join(flaw for flaw in FLAWS if flaw in found)


def warnings(photos: Sequence[Photo]) -> list[str]:
    """A line for each of the first few poor ``photos``, and one for all the rest."""
    poor = [photo for photo in photos if photo.flaws]
    named = poor if len(poor) <= LISTED + 1 else poor[:LISTED]
    lines = []
    for photo in named:
        faults = " and ".join(FLAWS[flaw].fault for flaw in photo.flaws.split())
        lines.append(f"{photo.name}: the face {faults}; it is enrolled, but may be of little help")
    if rest := poor[len(named) :]:
        counts = Counter(flaw for photo in rest for flaw in photo.flaws.split())
        kinds = ", ".join(f"{number} {flaw}" for flaw, number in counts.most_common())
        lines.append(f"{len(rest)} more photos are poor ({kinds}); `qface check` lists them")
    return lines


def indistinct_people(model: Recogniser, roster: Roster, among: Sequence[Photo]) -> list[str]:
    """Those people of ``among`` whose faces are much like many others', and who have few photos."""
    labels = roster.people.numbers
    counts = np.bincount(labels)
    wanted = np.zeros(len(counts), bool)
    for person in {photo.person for photo in among}:
        wanted[roster.people.find(person)] = True
    rows = np.flatnonzero((wanted & (counts < ENOUGH_PHOTOS))[labels])
    crowding = model.crowding(roster.templates[torch.from_numpy(rows)]).cpu().numpy()
    means = np.bincount(labels[rows], crowding, len(counts)) / counts
    return [roster.people.names[number] for number in np.flatnonzero(means > CROWDED)]


def indistinct_warnings(people: Sequence[str]) -> list[str]:
    """One line for all of :func:`indistinct_people`, if there are any."""
    more = f" and {len(people) - LISTED} more" if len(people) > LISTED else ""
    line = (
        f"{', '.join(people[:LISTED])}{more}: the face is much like many others, so it is named "
        f"only from a close match; enrol {ENOUGH_PHOTOS} or more sharp photos, from different days"
    )
    return [line] if people else []


def _middle(plane: np.ndarray) -> np.ndarray:
    """The part of a face's ``(H, W)`` plane that has no hair and no background."""
    height, width = plane.shape
    return plane[round(height * 2 / 7) : round(height * 6 / 7), width // 4 : width - width // 4]


def _details(crops: Sequence[Crop]) -> list[float]:
    """The sharpness of the middle of each crop, whatever its contrast."""
    green = [_middle(crop.pixels.numpy()[GREEN]) for crop in crops]
    tall, wide = green[0].shape
    down = min(PATCH_HEIGHT, tall)
    across = max(3, round(wide * down / tall))
    strip = cv2.resize(
        np.concatenate(green), (across, down * len(crops)), interpolation=cv2.INTER_AREA
    ).astype(np.float32)

    def inner(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(crops), down, across)[:, 1:-1, 1:-1]

    def mean_square(values: np.ndarray) -> np.ndarray:
        return np.einsum("nij,nij->n", values, values) / values[0].size

    patches = strip.reshape(len(crops), down, across)
    slopes = mean_square(np.diff(patches, axis=1)) + mean_square(np.diff(patches, axis=2))
    curvatures = mean_square(inner(cv2.Laplacian(strip, -1)))
    return np.sqrt(curvatures / np.maximum(slopes, 1e-6)).tolist()
