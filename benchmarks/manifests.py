"""Rebuild the benchmarks' manifests and images from the public data sets, as they unpack.

Each set that you name becomes a sub-folder of FACES, the folder that the other benchmarks take as
--faces. The downloads are only read.
"""

import argparse
import csv
import math
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from qface_torch.basics.errors import require, warn
from qface_torch.console import one_line_errors

Row = dict[str, Any]

JPEG_QUALITY = 94
LONDON_VIEWS = {
    "front": 0,
    "left_3quarter": -45,
    "left_profile": -90,
    "right_3quarter": 45,
    "right_profile": 90,
}
LONDON_STRANGER_EVERY = 5
YALE_LIGHT_LIMITS = (12, 25, 51, 77)  # degrees off the camera's axis, of each group but the last
POINTING_ENROLLED_PANS = (-90, -60, -30, 0, 30, 60, 90)
POINTING_PROBE_TILTS = (-15, 0, 15)
LFW_PEOPLE = "peopleDevTest.txt"
LFW_MOST_PHOTOS = 8


class Photo(NamedTuple):
    """A file of the download, its name in its person's folder, and its row in each manifest."""

    source: Path
    person: str
    name: str
    rows: dict[str, Row]


class FaceSet(NamedTuple):
    read: Callable[[Path], Iterator[Photo]]
    layout: str
    size: tuple[int, int] | None  # width and height, if the photos are resized
    rows: dict[str, int]  # in each manifest behind the figures in the docs


def london(root: Path) -> Iterator[Photo]:
    """Every fifth person is a stranger in ``expression``."""
    pattern = rf"(neutral|smiling)_({'|'.join(LONDON_VIEWS)})/(\d{{3}})_\d\d\.jpg"
    found = _matching(root, pattern)
    strangers = sorted({person for _, _, person in found})[::LONDON_STRANGER_EVERY]
    for (expression, pose, person), source in sorted(found.items(), key=lambda item: item[0][2]):
        view = LONDON_VIEWS[pose]
        neutral = expression == "neutral"
        rows = {"expression": {"view": view} | _split(neutral and person not in strangers)}
        if neutral:
            rows["neutral"] = {"view": view}
        if neutral != (abs(view) == 45):
            rows["unseen_view"] = {"view": view} | _split(neutral)
        yield Photo(source, person, f"{expression}_{pose}.jpg", rows)


def yaleb(root: Path) -> Iterator[Photo]:
    """The first group of lights is enrolled. Ambient and ``.bad`` images are left out."""
    found = _matching(root, r"yale(B\d\d)_P00A([+-]\d{3})E([+-]\d\d)\.pgm")
    for (person, azimuth, elevation), source in found.items():
        cosine = math.cos(math.radians(int(azimuth))) * math.cos(math.radians(int(elevation)))
        angle = round(math.degrees(math.acos(cosine)), 6)  # so that 25° stays in its group
        group = 1 + sum(angle > limit for limit in YALE_LIGHT_LIMITS)
        row = {"view": 0} | _split(group == 1) | {"lighting": group}
        yield Photo(source, person, f"A{azimuth}E{elevation}.png", {"lighting": row})


def pointing04(root: Path) -> Iterator[Photo]:
    """Seven level views of the first sitting are enrolled; probes come from the second."""
    found = _matching(root, r"[Pp]erson(?:ne)?(\d\d)([12])\d\d([+-]\d+)([+-]\d+)\.jpg")
    numbered = {tuple(map(int, key)): source for key, source in found.items()}
    for (person, sitting, tilt, pan), source in sorted(numbered.items()):
        enrolled = sitting == 1 and tilt == 0 and pan in POINTING_ENROLLED_PANS
        if enrolled or (sitting == 2 and tilt in POINTING_PROBE_TILTS):
            name = f"series{sitting}_tilt{tilt:+}_pan{pan:+}.jpg"
            yield Photo(source, f"P{person:02}", name, {"pose": {"view": pan} | _split(enrolled)})


def lfw(root: Path) -> Iterator[Photo]:
    """Each person's first photos are enrolled. A person with only one is a stranger."""
    listing = next(root.rglob(LFW_PEOPLE), None)
    if listing is None:
        return
    found = _matching(root, r"([^/]+)/\1_(\d{4})\.jpg")
    people = [line.split() for line in listing.read_text().splitlines()[1:] if line.strip()]
    require(all(len(p) == 2 and p[1].isdecimal() for p in people), f"{listing}: is damaged")
    strangers_last = sorted(enumerate(people), key=lambda entry: entry[1][1] == "1")
    for number, (name, total) in strangers_last:
        count = min(int(total), LFW_MOST_PHOTOS)
        for index in range(count):
            key = (name, f"{index + 1:04}")
            require(key in found, f"{root}: has no {name}/{'_'.join(key)}.jpg")
            rows = {
                manifest: _split(count > enrolled > index)
                for manifest, enrolled in (("one_each", 1), ("three_each", 3))
                if count == 1 or count > enrolled
            }
            yield Photo(found[key], f"{number:04}", f"{index}.jpg", rows)


SETS = {
    "london": FaceSet(
        london,
        "neutral_front/001_03.jpg, and nine more such folders",
        (256, 256),
        {"expression": 1020, "neutral": 510, "unseen_view": 510},
    ),
    "yaleb": FaceSet(
        yaleb, "CroppedYale/yaleB01/yaleB01_P00A+000E+00.pgm", (98, 112), {"lighting": 2414}
    ),
    "pointing04": FaceSet(pointing04, "Person01/person01146+0+0.jpg", None, {"pose": 690}),
    "lfw": FaceSet(
        lfw,
        f"lfw/Aaron_Guiel/Aaron_Guiel_0001.jpg, and {LFW_PEOPLE}",
        (150, 150),
        {"one_each": 3015, "three_each": 2291},
    ),
}


def build(name: str, root: Path, faces: Path) -> None:
    """Write the images and manifests of the set ``name``, from under ``root``, into ``faces``."""
    face_set = SETS[name]
    folder = faces / name
    require(root.is_dir(), f"{root}: no such folder")
    require(not folder.exists(), f"{folder}: already exists; remove it to build it again")
    photos = list(face_set.read(root))
    require(photos, f"{root}: does not hold {name}, whose files are like {face_set.layout}")
    manifests: dict[str, list[Row]] = {}
    for photo in photos:
        path = f"images/{photo.person}/{photo.name}"
        _convert(photo.source, folder / path, face_set.size)
        for manifest, row in photo.rows.items():
            manifests.setdefault(manifest, []).append({"path": path, "person": photo.person} | row)
    for manifest, rows in manifests.items():
        file = folder / f"{manifest}.csv"
        with file.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        print(f"{file}: {len(rows):,} rows")
        if len(rows) != face_set.rows[manifest]:
            warn(
                f"the figures in the docs are from {face_set.rows[manifest]:,} rows of {file.name}"
            )


def _matching(root: Path, pattern: str) -> dict[tuple[str, ...], Path]:
    """The files whose paths end in ``pattern``, in order, by its groups. Of copies, the first."""
    expression = re.compile(rf"(?:^|/){pattern}$")
    found: dict[tuple[str, ...], Path] = {}
    for file in sorted(root.rglob("*")):
        if match := expression.search(file.relative_to(root).as_posix()):
            found.setdefault(match.groups(), file)
    return dict(sorted(found.items()))


def _split(enrolled: bool) -> Row:
    return {"split": "train" if enrolled else "test"}


def _convert(source: Path, target: Path, size: tuple[int, int] | None) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if size is None:
        shutil.copyfile(source, target)
        return
    with Image.open(source) as image:
        image.resize(size, Image.Resampling.LANCZOS).save(target, quality=JPEG_QUALITY)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path, metavar="FACES")
    for name, face_set in SETS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"holds {face_set.layout}")
    options = vars(parser.parse_args(arguments))
    roots = {name: options[name] for name in SETS if options[name]}
    with one_line_errors({}):
        require(roots, f"name a download with one of --{', --'.join(SETS)}")
        for name, root in roots.items():
            build(name, root, options["faces"])


if __name__ == "__main__":
    main()
