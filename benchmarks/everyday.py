"""The everyday jobs: pairs, grouping, checking a gallery, and poor photos.

python -m benchmarks.everyday --faces DIR [--only same group check poor scale]
"""

import resource
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from qface_torch import Gallery
from qface_torch.data.folders import read_folder
from qface_torch.data.manifests import read_manifest
from qface_torch.data.orl import read_orl
from qface_torch.data.samples import Sample
from qface_torch.detection import Face, framing
from qface_torch.detection.quality import flaws_of, is_dark, sharpness
from qface_torch.gallery.comparer import comparer_for
from qface_torch.gallery.findings import FLAWS
from qface_torch.matching.clustering import cluster
from qface_torch.matching.thresholds import OperatingPoint
from qface_torch.models import Embedding
from qface_torch.store.faces import FaceRecord, NewFace

from .common import markdown, parser
from .opencv_pipeline import ADVISED_THRESHOLD, OpenCvPipeline

Row = Sequence[Any]

PEER = "OpenCV"
PEER_COSINES = np.arange(0.40, 0.52, 0.01)  # its linkage gets the best of these for each set
QFACE_REFERENCES = 60  # photos that are compared with all the others, since a pair takes 0.5 ms
SEEDS = 20
MISFILES = 20
DOUBLES = 5
FACES = 50_000
PEOPLE = 100_000


class EncodedSet(NamedTuple):
    """Every face of a set. A photo in which none was found has no subject, and is left out."""

    templates: Tensor
    photos: np.ndarray  # of each face
    subjects: np.ndarray  # the face that each photo is of
    samples: list[Sample]  # of those subjects
    flaws: list[str]
    seconds: float

    @property
    def people(self) -> np.ndarray:
        return np.unique([sample.person for sample in self.samples], return_inverse=True)[1]


def photos_of(faces: Path, name: str) -> list[Sample]:
    if name == "ORL":
        return read_orl()
    samples = read_folder(faces / name.split(",")[0].lower() / "images")
    return [s for s in samples if "front" in Path(s.name).name] if "front" in name else samples


@cache
def encoded(faces: Path, name: str, model: str) -> EncodedSet:
    given = photos_of(faces, name)
    templates = []
    photos: list[int] = []
    subjects = []
    samples = []
    flaws = []
    read = _read_by_peer if model == PEER else _read
    start = time.perf_counter()
    for photo, (sample, found, subject, flaw) in enumerate(read(given, model)):
        subjects.append(len(photos) + subject)
        photos += [photo] * len(found)
        templates.append(found)
        samples.append(sample)
        flaws.append(flaw)
    seconds = time.perf_counter() - start
    return EncodedSet(
        torch.cat(templates), np.array(photos), np.array(subjects), samples, flaws, seconds
    )


def _read(samples: list[Sample], model: str) -> Iterator[tuple[Sample, Tensor, int, str]]:
    pipeline = comparer_for(model).pipeline.settled_by(samples)
    for sample, crops, templates, _ in pipeline.encode_many(samples):  # type: ignore[misc]
        if crops:
            subject = _subject([crop.face for crop in crops], crops[0].picture_size)
            crop = crops[subject]
            flaw = flaws_of(
                crop.face, is_dark(sample.read(), crop.face), sharpness([crop.pixels])[0]
            )
            yield sample, pipeline.model.compact(templates), subject, flaw


def _read_by_peer(samples: list[Sample], _: str) -> Iterator[tuple[Sample, Tensor, int, str]]:
    peer = OpenCvPipeline()
    for sample in samples:
        bgr = cv2.cvtColor(sample.read().pixels, cv2.COLOR_RGB2BGR)
        found, vectors = peer.vectors(bgr)
        if len(found):
            subject = _subject([Face(*row[:4]) for row in found], bgr.shape[:2])
            yield sample, torch.from_numpy(vectors), subject, ""


def _subject(faces: list[Face], size: tuple[int, int]) -> int:
    return faces.index(framing.subject(faces, size))


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def same_rows(faces: Path) -> Iterator[Row]:
    trials = [(name, model) for name in ("LFW", "London") for model in ("sface", PEER)]
    for name, model in [*trials, ("ORL", "sface"), ("ORL", "qface"), ("London, front", "qface")]:
        found = encoded(faces, name, model)
        templates = found.templates[found.subjects]
        rows = np.arange(len(templates))
        if model == "qface":
            rows = np.random.default_rng(0).permutation(rows)[:QFACE_REFERENCES]
            scorer = comparer_for(model).scorer
            scores = torch.stack([scorer.against(templates[row], templates) for row in rows])
            back = torch.stack([scorer.against(one, templates[rows]) for one in templates])
            accepted = (scores + back.T) / 2 > OperatingPoint().score()
        elif model == PEER:
            accepted = templates @ templates.T > ADVISED_THRESHOLD
        else:
            accepted = (
                comparer_for(model).scorer.calibrate(templates @ templates.T)
                > OperatingPoint().score()
            )
        one = found.people[rows, None] == found.people
        distinct = rows[:, None] != np.arange(len(templates))
        rates = (accepted.numpy()[kind].mean() for kind in (one & distinct, ~one))
        yield name, model, len(templates), *map(percent, rates)


def pairwise(groups: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """Precision and recall, over pairs of faces."""

    def together(*labels: np.ndarray) -> int:
        counts = np.unique(np.stack(labels), axis=1, return_counts=True)[1]
        return max(int(counts @ (counts - 1)), 1)

    both = together(groups, people)
    return both / together(groups), both / together(people)


def group_rows(faces: Path) -> Iterator[Row]:
    trials = [(name, model) for name in ("LFW", "London") for model in ("sface", PEER)]
    for name, model in [*trials, ("ORL", "sface"), ("ORL", "qface"), ("London, front", "qface")]:
        found = encoded(faces, name, model)
        start = time.perf_counter()
        if model == PEER:
            tree = linkage(found.templates, "average", "cosine")
            tried = [fcluster(tree, 1 - cosine, "distance") for cosine in PEER_COSINES]
        else:
            scorer = comparer_for(model).scorer
            limit = scorer.threshold(OperatingPoint(), scorer.model.group_threshold)
            tried = [cluster(scorer, found.templates, found.photos, limit)]
        seconds = time.perf_counter() - start
        rates = max((pairwise(groups[found.subjects], found.people) for groups in tried), key=sum)
        times = f"{found.seconds:.1f}", f"{seconds:.2f}"
        yield name, model, len(found.templates), *map(percent, rates), *times


def gallery_of(names: Sequence[str], vectors: Tensor) -> Gallery:
    """Row r is enrolled as the photo named r."""
    photos = [FaceRecord(name, str(row), f"{row:015x}") for row, name in enumerate(names)]
    gallery = Gallery("sface")
    gallery.enroll_templates(list(map(NewFace, photos)), vectors)
    return gallery


def check_rows(faces: Path) -> Iterator[Row]:
    """Misfiles are enrolled photos moved to another name; doubles, new photos under a new one."""
    found = encoded(faces, "LFW", "sface")
    vector = {
        s.name: found.templates[f] for s, f in zip(found.samples, found.subjects, strict=True)
    }
    listed = read_manifest(faces / "lfw/three_each.csv")
    enrolled = [sample for sample in listed if sample.split == "train"]
    people = sorted({sample.person for sample in enrolled})
    probes = {p: [s for s in listed if s.person == p and s.split == "test"] for p in people}

    clean = gallery_of(
        [s.person for s in enrolled], torch.stack([vector[s.name] for s in enrolled])
    )
    snapshot = clean.snapshot()
    tested = [sample for person in people for sample in probes[person]]
    scores = snapshot.index.scores(torch.stack([vector[sample.name] for sample in tested]))
    names = snapshot.index.decide(scores, snapshot.threshold)
    right = np.mean([name == sample.person for name, sample in zip(names, tested, strict=True)])
    yield (
        "Would be named: estimated, and on new photos",
        percent(clean.check().named or 0),
        percent(float(right)),
    )

    outcomes = []
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        order = [str(person) for person in random.permutation(people)]
        doubled = [person for person in order if probes[person]][:DOUBLES]
        others = [person for person in order if person not in doubled]
        filed = [sample.person for sample in enrolled]
        moved = [filed.index(person) + random.integers(3) for person in others[:MISFILES]]
        for row, person in zip(moved, others[MISFILES:], strict=False):
            filed[row] = person
        added = [sample for person in doubled for sample in probes[person][:3]]
        filed += [f"{sample.person} again" for sample in added]
        vectors = torch.stack([vector[sample.name] for sample in enrolled + added])
        findings = gallery_of(filed, vectors).check().findings
        flagged = {int(f.photo or 0) for f in findings if f.kind == "misfiled"}
        joined = [f.person for f in findings if f.other == f"{f.person} again" and not f.photo]
        false = len(flagged - set(moved)) / (len(filed) - MISFILES)
        outcomes.append((len(flagged & set(moved)) / MISFILES, len(joined) / DOUBLES, false))
    misfiles, doubles, false = np.array(outcomes).T
    both = (MISFILES * misfiles + DOUBLES * doubles) / (MISFILES + DOUBLES)
    for name, shares in ("Misfiles", misfiles), ("Doubles", doubles), ("Both", both):
        yield f"{name} found: mean, and worst seed", percent(shares.mean()), percent(shares.min())
    yield "Other photos flagged: mean, and worst seed", percent(false.mean()), percent(false.max())


def poor_rows(faces: Path) -> Iterator[Row]:
    for name in "ORL", "London, front", "London", "LFW":
        flaws = encoded(faces, name, "sface").flaws
        counts = Counter(flaw for some in flaws for flaw in some.split())
        yield name, len(flaws), *(counts[flaw] for flaw in FLAWS)


def made_up(found: EncodedSet, people: np.ndarray) -> Tensor:
    """Vectors of these ``people``, from Gaussians with LFW's spread between and within people."""
    vectors, labels = found.templates[found.subjects], torch.from_numpy(found.people)
    counts = labels.bincount()[labels, None]
    means = torch.zeros_like(vectors).index_add_(0, labels, vectors)[labels] / counts
    several = counts[:, 0] > 1
    within = ((vectors - means) * (counts / (counts - 1)).sqrt())[several].T.cov()

    def draw(covariance: Tensor, count: int) -> Tensor:
        values, axes = torch.linalg.eigh(covariance)
        return torch.randn(count, len(values)) @ (axes * values.clamp_min(0).sqrt()).T

    torch.manual_seed(0)
    centres = vectors.mean(0) + draw(vectors.T.cov() - within, people.max() + 1)
    return F.normalize(centres[people] + draw(within, len(people)))


def scale_rows(faces: Path) -> Iterator[Row]:
    found = encoded(faces, "LFW", "sface")
    reading = FACES * found.seconds / len(found.templates)
    yield f"Reading {FACES:,} faces, at LFW's rate", f"{reading:.0f}", "", ""
    each = np.arange(FACES)
    for name, people in {
        "Grouping 10,000 people of 5 faces": each // 5,
        "Grouping 1 person of 10,000 faces, and 20,000 of 2": np.maximum(each // 2 - 4999, 0),
    }.items():
        vectors = made_up(found, people)
        start = time.perf_counter()
        groups = cluster(comparer_for("sface").scorer, vectors, each, Embedding.group_threshold)
        seconds = time.perf_counter() - start
        yield name, f"{seconds:.1f}", _peak(), " / ".join(map(percent, pairwise(groups, people)))
    people = np.arange(2 * PEOPLE) // 2
    gallery = gallery_of(list(map(str, people)), made_up(found, people))
    gallery.fit()
    start = time.perf_counter()
    gallery.check()
    yield (
        f"Checking {PEOPLE:,} people of 2 photos",
        f"{time.perf_counter() - start:.1f}",
        _peak(),
        "",
    )


def _peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}"


TABLES = {
    "same": (same_rows, ["Set", "Model", "Photos", "True pairs, %", "False pairs, %"]),
    "group": (
        group_rows,
        ["Set", "Model", "Faces", "Precision, %", "Recall, %", "Reading, s", "Grouping, s"],
    ),
    "check": (check_rows, ["Measure", "%", "%"]),
    "poor": (poor_rows, ["Set", "Photos", *FLAWS]),
    "scale": (scale_rows, ["Job", "Seconds", "Peak so far, GB", "Precision / recall, %"]),
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=list(TABLES), default=list(TABLES))
    arguments = options.parse_args()
    if arguments.faces is None:
        options.error("--faces must give the folder that holds lfw/ and london/")
    for name in arguments.only:
        rows, columns = TABLES[name]
        markdown(columns, rows(arguments.faces))


if __name__ == "__main__":
    main()
