"""What each detector finds: by size, by skin brightness and on its side; its mistakes and time.

Every picture is made here, from the London portraits and the two photos in scikit-learn.
"""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from qface_torch import Gallery
from qface_torch.data.manifests import read_manifest
from qface_torch.data.samples import Sample
from qface_torch.detection import DETECTORS, Face

from .common import markdown, parser

# Of a frontal London portrait, in its widths.
FACE_WIDTH = 0.4
NOSE = (0.5, 0.55)
CHEEKS = (0.42, 0.52, 0.58, 0.62)  # left, top, right and bottom

NEAR = 0.5  # widths of a face between its nose and the centre of a box that is on it
WALL = (185, 185, 180)


class Scene(NamedTuple):
    """A picture, and the nose and width of each face in it, in the order of its portraits."""

    photo: Image.Image
    faces: list[tuple[float, float, float]]


class Finder:
    """A detector as a gallery uses it, shrinking a large picture first. It counts stray boxes."""

    def __init__(self, name: str) -> None:
        self.pipeline = Gallery("qface", detect="always", detector=DETECTORS[name]()).pipeline
        self.strays = 0

    def faces(self, photo: Image.Image) -> list[Face]:
        return self.pipeline.detect(self.pipeline.read(Sample(photo, "", "scene")))

    def found(self, scene: Scene, tilt: float = 0) -> list[bool]:
        """For each face, whether a box is on it, with about that ``tilt``."""
        boxes = self.faces(scene.photo)
        upright = [box for box in boxes if math.cos(math.radians(box.tilt - tilt)) > 0.5]
        found = [
            any(math.dist(box.centre, (x, y)) < NEAR * width for box in upright)
            for x, y, width in scene.faces
        ]
        self.strays += len(boxes) - sum(found)
        return found


def arranged(ground: Image.Image, portraits: Sequence[Image.Image], widths: list[int]) -> Scene:
    """Portraits whose faces have these ``widths``, down the ground in columns from its left."""
    photo = ground.copy()
    faces: list[tuple[float, float, float]] = []
    left = top = right = 0
    for portrait, width in zip(portraits, widths, strict=False):
        side = round(width / FACE_WIDTH)
        if top + side > photo.height:
            left = right
            top = 0
        assert left + side <= photo.width
        photo.paste(portrait.resize((side, side)), (left, top))
        faces.append((left + NOSE[0] * side, top + NOSE[1] * side, width))
        top += side
        right = max(right, left + side)
    return Scene(photo, faces)


def share(found: Sequence[bool] | np.ndarray) -> str:
    return f"{np.sum(found)} of {len(found)}"


def brightness(portrait: Image.Image) -> float:
    left, top, right, bottom = (round(edge * portrait.width) for edge in CHEEKS)
    return float(np.asarray(portrait.convert("L"))[top:bottom, left:right].mean())


def measures(finder: Finder, portraits: list[Image.Image]) -> Iterator[tuple[str, str]]:
    """The name and the figure of each row."""
    frame = Image.new("RGB", (1920, 1080), WALL)
    for width in (100, 60, 40):
        beside = finder.found(arranged(frame, portraits, [300] + [width] * 16))[1:]
        yield f"Faces of {width} pixels beside one of 300, in 1920×1080", share(beside)

    hall = Image.new("RGB", (4000, 3000), WALL)
    found = np.array(finder.found(arranged(hall, portraits, [120] * len(portraits))))
    darkest, rest = np.split(np.argsort([brightness(p) for p in portraits]), [len(found) // 4])
    yield "Faces of 120 pixels in 4000×3000: the darkest quarter", share(found[darkest])
    yield "The same: the rest", share(found[rest])

    righted = []
    for number, portrait in enumerate(portraits[:30]):
        degrees = 90 * (1 + number % 3)
        face = (portrait.width / 2, portrait.height / 2, FACE_WIDTH * portrait.width)
        righted += finder.found(Scene(portrait.rotate(-degrees), [face]), degrees)
    yield "Portraits on their side or upside down, righted", share(righted)

    grounds = [Image.fromarray(p).resize((640, 480)) for p in load_sample_images().images]
    cluttered = [arranged(grounds[n % 2], [p], [120]) for n, p in enumerate(portraits[:20])]
    empty = [Scene(ground, []) for ground in grounds]
    for name, scenes in (("with one face", cluttered), ("with no face", empty)):
        start = time.perf_counter()
        for scene in scenes:
            finder.found(scene)
        milliseconds = 1000 * (time.perf_counter() - start) / len(scenes)
        yield f"A cluttered 640×480 photo {name}", f"{milliseconds:.0f} ms"
    yield "Boxes on no face, in all of these", str(finder.strays)


def frontal_portraits(faces: Path) -> list[Image.Image]:
    samples = read_manifest(faces / "london/neutral.csv")
    return [Image.fromarray(s.read().pixels) for s in samples if float(s.view) == 0]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--detectors", nargs="*", default=list(DETECTORS), choices=list(DETECTORS))
    arguments = options.parse_args()
    if not arguments.faces:
        options.error("this needs --faces")
    portraits = frontal_portraits(arguments.faces)
    columns = [dict(measures(Finder(name), portraits)) for name in arguments.detectors]
    rows = ([row, *(column[row] for column in columns)] for row in columns[0])
    markdown(["Found", *arguments.detectors], rows)


if __name__ == "__main__":
    main()
