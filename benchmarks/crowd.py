"""What a very large ``sface`` gallery costs. Its templates are random unit vectors."""

import argparse
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from qface_torch import Gallery, QFaceWarning
from qface_torch.data.orl import orl_faces
from qface_torch.gallery.enrolment import Offer
from qface_torch.store.roster import Photo

from .common import markdown, race

ADDED_AT_ONCE = 100_000


def crowd(people: int, photos: int) -> Gallery:
    gallery, random = Gallery("sface"), np.random.default_rng(0)
    for start in range(0, photos, ADDED_AT_ONCE):
        rows = range(start, min(photos, start + ADDED_AT_ONCE))
        names = (f"person {row % people}" for row in rows)
        records = [Photo(n, f"photos/{n}/photo.jpg", random.bytes(12).hex()) for n in names]
        offers = [Offer(record, (record.digest,)) for record in records]
        gallery.enroll_templates(offers, F.normalize(torch.randn(len(rows), 128)))
    return gallery


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--people", type=int, default=100_000)
    options.add_argument("--photos", type=int, default=100_000)
    arguments = options.parse_args()
    warnings.simplefilter("ignore", QFaceWarning)
    faces = orl_faces()
    newcomers = iter(enumerate(faces[:, 0]))
    large, small = crowd(arguments.people, arguments.photos - 10), crowd(10, 10)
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
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    markdown(
        [f"{arguments.people:,} people, {arguments.photos:,} photos", "cost"],
        [
            ["Added to each face in a batch", f"{1000 * (many - few) / len(probes):.2f} ms"],
            ["Adding one person, and naming them", f"{adding:.2f} s"],
            ["The first fit", f"{fitting:.2f} s"],
            ["Saving; loading", f"{saving:.2f} s; {loading:.2f} s"],
            ["The file", f"{size / 1e6:.0f} MB"],
            ["Peak memory, with a second copy loaded", f"{peak / 1e9:.2f} GB"],
        ],
    )


if __name__ == "__main__":
    main()
