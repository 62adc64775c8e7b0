"""The default face detector: OpenCV's frontal and profile cascades, with their votes pooled."""

import functools
import math
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from .faces import Detector, Face


class Look(NamedTuple):
    """One way of showing a picture to one cascade."""

    profile: bool
    mirrored: bool = False
    tilt: float = 0.0


FRONTAL = (Look(False),)
PROFILES = (Look(True), Look(True, True))
TILTED = (Look(False, tilt=-25), Look(False, tilt=25))
NODDING = tuple(Look(True, mirrored, tilt) for mirrored in (False, True) for tilt in (-15, 15))

WINDOW = 20  # the side of both cascades, in pixels
OCTAVES = 5  # so the smallest face is about 1/27 of the picture's shorter side
SURE = 6  # votes
LIKELY = 3
RECHECK = 1.3  # faces up to this many times the largest sparse window get a second look
EYE_SCALE = 90  # pixels across a face while its eyes are sought
LEAST_SLOPE = 0.1  # of the eyes; less is noise, and within the reach of the pose search


class Cascades(Detector):
    """OpenCV's frontal and profile cascades, which need no weights."""

    def smallest(self, height: int, width: int) -> float:
        return self.min_face or max(WINDOW, min(height, width) / 27)

    def forward(self, pixels: np.ndarray, smallest: float | None = None) -> list[Face]:
        return cascade_detector(pixels)


def cascade_detector(pixels: np.ndarray) -> list[Face]:
    """The faces in ``(H, W, 3)`` RGB pixels, largest first.

    Octaves of face size are searched from the largest down. Each costs four times the last, so
    the search ends at a third to a sixth of the largest face found.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    tops = [1.2 * min(grey.shape) / 2**octave for octave in range(OCTAVES)]
    votes = np.concatenate([_scan(grey, top, FRONTAL + PROFILES, True) for top in tops[:2]])
    if not _pool(votes, 2 * SURE):  # look harder for a large face, which is cheap
        votes = np.concatenate([votes, *(_scan(grey, t, TILTED + NODDING, True) for t in tops[:2])])
    faces = _pool(votes, SURE, pixels)
    for top in tops[2:]:
        largest = faces[0].width if faces else 0
        if top < max(largest / 3, 1.5 * WINDOW):
            break
        looks = FRONTAL + PROFILES * (top > largest / 1.25) + TILTED * (top > largest * 1.25)
        votes = np.concatenate([votes, _scan(grey, top, looks, False)])
        faces = _pool(votes, SURE, pixels)
    # Sparse votes place a box roughly, and now and then fall on a pattern that is no face.
    checked = (f if f.width > RECHECK * tops[2] else _rechecked(grey, f, tops[2]) for f in faces)
    faces = [face for face in checked if face] or [
        f for f in _pool(votes, LIKELY, pixels) if f.width > min(grey.shape) / 4
    ][:1]
    return sorted((_levelled(grey, face) for face in faces), key=lambda face: -face.width)


@functools.lru_cache(maxsize=64)
def _cascade(name: str, thread: int) -> Any:
    """A cascade keeps state while it scans, so each thread has its own."""
    opencv: Any = cv2  # its type stubs lack the cascades
    return opencv.CascadeClassifier(str(Path(opencv.data.haarcascades, f"haarcascade_{name}.xml")))


def _scan(grey: np.ndarray, top: float, looks: Iterable[Look], dense: bool) -> np.ndarray:
    """Centre x and y, size and tilt of each window that fires, from ``top`` / 2 to ``top``."""
    # OpenCV tries every position only where it shrinks the picture over twice; else every other.
    least = 2.1 * WINDOW if dense else WINDOW
    zoom = least / (top / 2)
    small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    margin = round(0.3 * least)  # finds a face that touches the edge
    small = cv2.copyMakeBorder(small, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    height, width = small.shape
    rows = [np.empty((0, 4))]
    for look in looks:
        name = "profileface" if look.profile else "frontalface_alt2"
        cascade = _cascade(name, threading.get_ident())
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), look.tilt, 1)
        if look.mirrored:
            turn[0] = np.array([0, 0, width - 1]) - turn[0]
        shown = cv2.warpAffine(small, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
        limits = {"minSize": (int(least),) * 2, "maxSize": (int(2 * least),) * 2}
        found = cascade.detectMultiScale(shown, 1.15, 0, **limits)
        x, y, size, _ = np.reshape(found, (-1, 4)).T.astype(float)
        centres = np.stack([x + size / 2, y + size / 2, np.ones_like(x)], 1)
        centres = (centres @ cv2.invertAffineTransform(turn).T - margin) / zoom
        # The profile cascade draws a wider box around the same head.
        size = size / zoom / (1.2 if look.profile else 1)
        tilt = np.full_like(size, 0 if look.profile else look.tilt)
        rows.append(np.column_stack([centres, size, tilt]))
    votes = np.concatenate(rows)
    return votes[np.lexsort(votes.T)]  # OpenCV's threads report in no fixed order


def _rechecked(grey: np.ndarray, face: Face, sparse: float) -> Face | None:
    """``face`` as a dense scan around it places it. One no wider than ``sparse`` must recur."""
    left, top = (max(0, round(start - 0.25 * face.width)) for start in (face.x, face.y))
    around = grey[top : round(face.y + 1.25 * face.width), left : round(face.x + 1.25 * face.width)]
    looks = (Look(False, tilt=face.tilt), *PROFILES)
    votes = _scan(around, 1.5 * face.width, looks, True) + np.array([left, top, 0, 0])
    if firm := _pool(votes, 4 * SURE):
        return firm[0]
    return face if face.width > sparse or _pool(votes, SURE) else None


def _levelled(grey: np.ndarray, face: Face) -> Face:
    """``face`` with the tilt of its eyes, if a plausible pair is found."""
    centre = np.array([face.x, face.y]) + face.width / 2
    turn = cv2.getRotationMatrix2D(tuple(centre), face.tilt, EYE_SCALE / face.width)
    turn[:, 2] += EYE_SCALE / 2 - centre
    upper = cv2.warpAffine(
        grey, turn, (EYE_SCALE, round(0.7 * EYE_SCALE)), borderMode=cv2.BORDER_REPLICATE
    )
    found = _cascade("eye", threading.get_ident()).detectMultiScale(
        upper, 1.15, 2, maxSize=(EYE_SCALE // 3,) * 2
    )
    eyes = sorted((x + side / 2, y + side / 2) for x, y, side, _ in np.reshape(found, (-1, 4)))
    if len(eyes) != 2:
        return face
    across, down = np.subtract(eyes[1], eyes[0]) / EYE_SCALE
    if not (
        0.3 < math.hypot(across, down) < 0.55 and LEAST_SLOPE < abs(down) / max(across, 0.01) < 0.6
    ):
        return face
    return face._replace(tilt=face.tilt + math.degrees(math.atan2(down, across)))


def _pool(votes: np.ndarray, least: int, pixels: np.ndarray | None = None) -> list[Face]:
    """Merge votes into faces, densest first. A face takes with it every vote that it overlaps."""
    found: list[tuple[int, Face]] = []
    x, y, size, _ = votes.T
    apart = np.hypot(x[:, None] - x, y[:, None] - y) / np.maximum(size[:, None], size)
    near = (apart < 0.3) & (np.abs(np.log(size[:, None] / size)) < math.log(1.5))
    left = np.ones(len(votes), bool)
    while left.any() and (support := (near & left).sum(1) * left).max() >= least:
        seed = int(support.argmax())
        cx, cy, side, tilt = votes[near[seed] & left].mean(0).tolist()
        face = Face(cx - side / 2, cy - side / 2, side, side, tilt)
        count = int(support[seed])
        if pixels is None or count >= 4 * SURE or _may_be_skin(pixels, face):
            found.append((count, face))
            left &= apart[seed] > 0.8
        left &= ~near[seed]
    return sorted(_credible(found), key=lambda face: -face.width)


def _credible(found: Sequence[tuple[int, Face]]) -> list[Face]:
    """Drop what has few votes beside a face with many: necks, collars and ears."""
    most = max((count for count, _ in found), default=0)
    return [face for count, face in found if count >= min(most / 2, 2 * SURE)]


def _may_be_skin(pixels: np.ndarray, face: Face) -> bool:
    """False where the middle of the box is plainly green or blue. A grey photo always passes."""
    x, y = (max(0, round(start + face.width / 4)) for start in (face.x, face.y))
    middle = pixels[y : y + round(face.width / 2), x : x + round(face.width / 2)]
    red, green, blue = cv2.mean(middle)[:3] if middle.size else (0, 255, 255)
    return max(green, blue) <= 1.15 * red + 2
