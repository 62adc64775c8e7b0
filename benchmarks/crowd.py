"""What a very large ``sface`` gallery costs. Its templates are random unit vectors."""

import argparse
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from qface_torch import Gallery, QFaceWarning
from qface_torch.data.orl import orl_faces
from qface_torch.detection.landmarks import TEMPLATE
from qface_torch.store.faces import FaceRecord, NewFace, PhotoFile

from .common import markdown, race

CHANGES = 5
ADDED_AT_ONCE = 100_000
THUMBNAIL = bytes(1800)  # the usual size
TAKEN = "2020-02-02T20:20:20"


def made_up_face(person: str, random: np.random.Generator, whole: bool) -> NewFace:
    """With ``whole``, it has all that enrolling a file records, and a thumbnail."""
    record = FaceRecord(person, f"photos/{person}/photo.jpg", random.bytes(12).hex())
    if not whole:
        return NewFace(record)
    file = PhotoFile(f"/pictures/{record.name}", 3_000_000, time.time_ns(), record.digest, TAKEN)
    record = record._replace(box=(9, 9, 99, 99), confidence=0.9, landmarks=TEMPLATE, file=file)
    return NewFace(record, THUMBNAIL)


def crowd(people: int, photos: int, whole: bool = False) -> Gallery:
    gallery, random = Gallery("sface"), np.random.default_rng(0)
    for start in range(0, photos, ADDED_AT_ONCE):
        rows = range(start, min(photos, start + ADDED_AT_ONCE))
        names = (f"person {row % people}" for row in rows)
        faces = [made_up_face(name, random, whole) for name in names]
        gallery.enroll_templates(faces, F.normalize(torch.randn(len(rows), 128)))
    return gallery


def timed(gallery: Gallery, change: Callable[[int], object], file: Path) -> str:
    """The median times of a change and of saving it."""
    times = []
    for number in range(CHANGES):
        start = time.perf_counter()
        change(number)
        changed = time.perf_counter()
        gallery.save(file)
        times.append([changed - start, time.perf_counter() - changed])
    return "; ".join(f"{1000 * seconds:.0f} ms" for seconds in np.median(times, 0))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--people", type=int, default=100_000)
    options.add_argument("--photos", type=int, default=100_000)
    options.add_argument(
        "--bare", action="store_true", help="record what format 2 did, and no more"
    )
    arguments = options.parse_args()
    warnings.simplefilter("ignore", QFaceWarning)
    faces = orl_faces()
    newcomers = iter(enumerate(faces[:, 0]))
    large, small = crowd(arguments.people, arguments.photos - 20, not arguments.bare), crowd(10, 10)
    start = time.perf_counter()
    large.fit()
    fitting = time.perf_counter() - start

    def add() -> None:
        number, face = next(newcomers)
        large.enroll(f"new {number}", face)
        large.identify(face)

    (adding,) = race(add)
    probes = list(faces[:32, 1:3].reshape(-1, 112, 92))
    many, few = race(*(lambda g=g: list(g.identify_many(probes)) for g in (large, small)))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "crowd.qface")
        saving, loading = race(lambda: large.save(file), lambda: Gallery.load(file), rounds=1)
        size = file.stat().st_size
        changes = {
            "Adding": lambda n: large.enroll(f"later {n}", faces[n, 5]),
            "Renaming": lambda n: large.rename(f"person {n}", f"renamed {n}"),
            "Removing": lambda n: large.remove(f"renamed {n}"),
        }
        saved = [
            [f"{name} one person; saving that", timed(large, change, file)]
            for name, change in changes.items()
        ]
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    markdown(
        [f"{arguments.people:,} people, {arguments.photos:,} photos", "cost"],
        [
            ["Added to each face in a batch", f"{1000 * (many - few) / len(probes):.2f} ms"],
            ["Adding one person, and naming them", f"{adding:.2f} s"],
            ["The first fit", f"{fitting:.2f} s"],
            ["Saving; loading", f"{saving:.2f} s; {loading:.2f} s"],
            *saved,
            ["The file", f"{size / 1e6:.0f} MB"],
            ["Peak memory, with a second copy loaded", f"{peak / 1e9:.2f} GB"],
        ],
    )


if __name__ == "__main__":
    main()
