"""``model=qface`` on any number of rendered heads. ``speed`` runs this in its own process."""

import argparse
import json
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import fmean
from typing import IO

import numpy as np

from qface_torch import Gallery, QFaceWarning
from qface_torch.data.samples import Sample
from qface_torch.models import QFace
from qface_torch.research.heads import Head
from qface_torch.store.faces import NewFace

from .common import race
from .peers import tuned_lbph

ENROLLED = (-60, -30, 0, 30, 60)
SIDE = 112
PROBES = 500  # of enrolled people, and as many again of strangers
SPARE = 10**6  # the first seed of heads that are never in the gallery


def probe(seed: int) -> np.ndarray:
    """A head at an angle, in a light and at a place that were not enrolled, with some noise."""
    random = np.random.default_rng(seed)
    yaw = random.choice(ENROLLED) + random.uniform(-10, 10)
    pixels = Head(seed, SIDE).render([yaw], light=random.uniform(0, 0.6))[0]
    pixels = np.roll(pixels, random.integers(-3, 4, 2), (0, 1))
    return (pixels + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def enrol(people: int, spill: IO[bytes]) -> tuple[Gallery, float]:
    """A fitted gallery, and its seconds less rendering. ``spill`` gets LBPH's inputs."""
    gallery, seconds, lbph = Gallery("qface", detect="never"), 0.0, tuned_lbph()
    for first in range(0, people, 100):
        samples = [
            Sample(pixels, str(seed), f"{seed}/{view}")
            for seed in range(first, min(people, first + 100))
            for view, pixels in zip(ENROLLED, Head(seed, SIDE).render(ENROLLED), strict=True)
        ]
        start = time.perf_counter()
        gallery.enroll_samples(samples)
        seconds += time.perf_counter() - start
        spill.writelines(lbph.prepare(sample.read().pixels).tobytes() for sample in samples)
    start = time.perf_counter()
    gallery.fit()
    return gallery, seconds + time.perf_counter() - start


def measure(people: int, exhaustive: int) -> dict[str, float]:
    with tempfile.TemporaryFile() as spill:  # LBPH's inputs wait on disk, out of our peak memory
        gallery, enrolling = enrol(people, spill)
        seeds = np.random.default_rng(0).integers(people, size=PROBES).tolist()
        known, strangers = [probe(s) for s in seeds], [probe(SPARE + s) for s in range(PROBES)]
        answers = [a[0] for a in gallery.identify_many(known + strangers) if isinstance(a, list)]
        figures = {
            "enrol_seconds": enrolling,
            "rank1": fmean(a.best_match == str(s) for a, s in zip(answers, seeds, strict=False)),
            "dir": fmean(a.person == str(s) for a, s in zip(answers, seeds, strict=False)),
            "fpir": fmean(a.person is not None for a in answers[PROBES:]),
        }
        alike = [Head(SPARE + s, SIDE).render([ENROLLED[s % 5]])[0] for s in range(PROBES)]
        named = [
            a[0].person is not None for a in gallery.identify_many(alike) if isinstance(a, list)
        ]
        figures["fpir_as_enrolled"] = fmean(named)
        figures |= _changes(gallery) | _exhaustive(gallery, known[:exhaustive], seeds)
        spill.seek(0)
        inputs = np.fromfile(spill, np.uint8).reshape(-1, 112, 92)
    lbph, few = tuned_lbph(), known[: max(8, 8000 // people)]
    lbph.enroll(list(inputs), np.arange(len(inputs)) // len(ENROLLED))
    ours, theirs = race(
        lambda: list(gallery.identify_many(known)),
        lambda: lbph.predict([lbph.prepare(p) for p in few]),
        rounds=3,
    )
    return figures | {"probe_ms": 1000 * ours / len(known), "lbph_ms": 1000 * theirs / len(few)}


def _changes(gallery: Gallery) -> dict[str, float]:
    """The cost of adding a person, of the file, and the peak memory of all this so far."""
    newcomers = iter([Head(2 * SPARE + n, SIDE).render(ENROLLED) for n in range(3)])
    (adding,) = race(
        lambda: (gallery.enroll(f"new {len(gallery.photos)}", next(newcomers)), gallery.fit()),
        rounds=3,
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "heads.qface")
        saving, loading = race(lambda: gallery.save(file), lambda: Gallery.load(file), rounds=1)
        size = file.stat().st_size / len(gallery.photos)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {
        "add_seconds": adding,
        "save_seconds": saving,
        "load_seconds": loading,
        "photo_bytes": size,
        "peak_bytes": peak,
    }


def _exhaustive(gallery: Gallery, probes: list[np.ndarray], seeds: list[int]) -> dict[str, float]:
    """rank1 on the same probes with the shortlist, and with every pair correlated."""
    if not probes:
        return {}
    thorough = Gallery(QFace(screen=2 * len(gallery.photos)), detect="never", calibrate=False)
    thorough.threshold = 0
    thorough.enroll_templates(
        list(map(NewFace, gallery.photos)), gallery.records.templates, "crops"
    )
    return {
        name: fmean(
            one.identify(p)[0].best_match == str(s) for p, s in zip(probes, seeds, strict=False)
        )
        for name, one in (("shortlist_rank1", gallery), ("every_pair_rank1", thorough))
    }


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("people", type=int)
    options.add_argument(
        "--exhaustive", type=int, default=0, help="probes to correlate with every reference"
    )
    arguments = options.parse_args()
    warnings.simplefilter("ignore", QFaceWarning)
    print(json.dumps(measure(arguments.people, arguments.exhaustive)))


if __name__ == "__main__":
    main()
