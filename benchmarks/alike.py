"""Who gets a name when the strangers are like the enrolled: in age, gender, race or blur.

Each person is enrolled from one photo. OpenCV's pipeline has the threshold that it advises.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qface_torch.data.images import read_image
from qface_torch.data.manifests import read_manifest
from qface_torch.data.samples import Sample
from qface_torch.gallery.comparer import comparer_for
from qface_torch.matching.holdout import fitted_copy
from qface_torch.matching.pairs import PairScorer
from qface_torch.matching.thresholds import OperatingPoint

from .common import markdown, parser
from .galleries import Encoder, default_limit
from .opencv_pipeline import ADVISED_THRESHOLD
from .peers import OpenCvDeep

SIZES = (1, 4, 15)  # people in a gallery
DRAWS = 100
YOUNG = ("0-2", "3-9", "10-19")  # FairFace's labels
BANDS = {"0–2": (0, 2), "3–6": (3, 6), "7–12": (7, 12), "13 up": (13, 99)}
MOST_PHOTOS = 3
SMALL_CHILDREN = (0, 4)  # years
YEARS_APART = 3  # at most, between a person's photos
People = list[list[np.ndarray]]  # each one's photos, the one to enrol first


class Vectors(NamedTuple):
    """A row for each photo that shows a face. A person's first row is the one to enrol."""

    ours: Tensor
    opencvs: Tensor
    people: Tensor

    @classmethod
    def of(cls, people: People, encoder: Encoder) -> "Vectors":
        photos = [photo for own in people for photo in own]
        ours, places = encoder(photos)
        theirs = np.array([OpenCvDeep().prepare(photos[place]) for place in places])
        labels = torch.tensor([n for n, own in enumerate(people) for _ in own])
        return cls(ours, F.normalize(torch.from_numpy(theirs)), labels[places])

    def galleries(self, size: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The rows that are enrolled, those of strangers, and the enrolled people's other ones."""
        random = np.random.default_rng(0)
        firsts = np.unique(self.people.numpy(), return_index=True)[1]
        for _ in range(DRAWS):
            enrolled = torch.from_numpy(random.choice(firsts, size, replace=False))
            known = torch.isin(self.people, self.people[enrolled])
            yield enrolled, ~known, known.index_fill(0, enrolled, False)


def groups(faces: Path) -> Iterator[tuple[str, People]]:
    def one_each(chosen: list[Sample]) -> People:
        return [[row.read().pixels] for row in chosen]

    fairface = read_manifest(faces / "fairface/strangers.csv")
    adults = [row for row in fairface if row.extras["age"] not in YOUNG]
    yield "FairFace, all adults", one_each(adults)
    for age in YOUNG:
        yield (
            f"FairFace, aged {age}",
            one_each([row for row in fairface if row.extras["age"] == age]),
        )
    for race, gender in sorted({(row.extras["race"], row.extras["gender"]) for row in adults}):
        chosen = [
            row for row in adults if (row.extras["race"], row.extras["gender"]) == (race, gender)
        ]
        yield f"FairFace, {race.replace('_', ' ')}, {gender.lower()}", one_each(chosen)
    for band, ages in BANDS.items():
        yield f"FG-NET, aged {band}", aged(read_manifest(faces / "fgnet/ages.csv"), *ages)
    for name, pattern, sigmas in (
        ("LFW", "lfw/images/*/0.jpg", (3, 4)),
        ("London", "london/images/*/neutral_front.jpg", (3, 5, 7)),
    ):
        sharp = [read_image(path).pixels for path in sorted(faces.glob(pattern))[:150]]
        for sigma in sigmas:
            yield (
                f"{name}, blur of {sigma} pixels",
                [[cv2.GaussianBlur(p, (0, 0), sigma)] for p in sharp],
            )


def aged(rows: list[Sample], youngest: int, oldest: int) -> People:
    """Each person's middle photo of those ages, and then their others from about that time."""
    albums = defaultdict(list)
    for row in sorted(rows, key=lambda row: int(row.extras["age"])):
        if youngest <= int(row.extras["age"]) <= oldest:
            albums[row.person].append(row)
    people = []
    for album in albums.values():
        middle = album.pop(len(album) // 2)
        near = [
            row
            for row in album
            if abs(int(row.extras["age"]) - int(middle.extras["age"])) <= YEARS_APART
        ]
        people.append([row.read().pixels for row in (middle, *near)])
    return people


def rates(vectors: Vectors, size: int, encoder: Encoder) -> np.ndarray:
    """``(2, 2)``: strangers named, and the enrolled; by us, and then by OpenCV."""
    mistaken, named = [], []
    for enrolled, strangers, known in vectors.galleries(size):
        labels = torch.arange(size)
        model = fitted_copy(encoder.pipeline.model, vectors.ours[enrolled], labels, 0 * labels)
        limit = default_limit(model)
        theirs = vectors.opencvs @ vectors.opencvs[enrolled].T
        leads = torch.stack([model.score(vectors.ours) - limit, theirs - ADVISED_THRESHOLD])
        lead, best = leads.max(2)
        mistaken.append((lead > 0)[:, strangers])
        named.append(((lead > 0) & (vectors.people[enrolled][best] == vectors.people))[:, known])
    return np.array([torch.cat(each, 1).float().mean(1) for each in (mistaken, named)])


def named_from(vectors: Vectors, photos: int, encoder: Encoder) -> float:
    """The share of a person's other photos that are named, once this many are enrolled."""
    random, named = torch.Generator().manual_seed(0), []
    for person in (vectors.people.bincount() > MOST_PHOTOS).nonzero():
        own = vectors.ours[vectors.people == person]
        for _ in range(DRAWS):
            shuffled = own[torch.randperm(len(own), generator=random)]
            labels = torch.zeros(photos, dtype=torch.int64)
            model = fitted_copy(encoder.pipeline.model, shuffled[:photos], labels, labels)
            limit = default_limit(model)
            named.append(model.score(shuffled[MOST_PHOTOS:]) > limit)
    return float(torch.cat(named).float().mean())


def said_same(vectors: Vectors, scorer: PairScorer) -> float:
    """The share of pairs of different people that ``same`` says yes to."""
    scores = torch.stack([scorer.against(vector, vectors.ours) for vector in vectors.ours])
    return float(
        (scores > OperatingPoint().score())[vectors.people[:, None] != vectors.people]
        .float()
        .mean()
    )


@torch.no_grad()
def main() -> None:
    options = parser(__doc__)
    arguments = options.parse_args()
    if not arguments.faces:
        options.error("this needs --faces")
    encoder, scorer = Encoder.of("sface", crops=False), comparer_for("sface").scorer

    def percent(shares: Iterable[float]) -> str:
        return "; ".join(f"{100 * share:.1f}" for share in shares if not np.isnan(share))

    def row(name: str, people: People) -> list[str]:
        vectors = Vectors.of(people, encoder)
        found = np.array([rates(vectors, size, encoder) for size in SIZES])
        ours, opencvs = found[:, 0].T
        return [name, *map(percent, (ours, opencvs, found[-1, 1], [said_same(vectors, scorer)]))]

    columns = [
        "Everyone is",
        f"Strangers named by `sface`, with {'; '.join(map(str, SIZES))} enrolled",
        "By OpenCV",
        f"Of {SIZES[-1]} enrolled, named by `sface`; OpenCV",
        "`same` says yes to strangers",
    ]
    markdown(columns, starmap(row, groups(arguments.faces)))
    children = Vectors.of(
        aged(read_manifest(arguments.faces / "fgnet/ages.csv"), *SMALL_CHILDREN), encoder
    )
    shares = percent(named_from(children, n + 1, encoder) for n in range(MOST_PHOTOS))
    print(f"\nOne child aged 0 to 4 is named from 1; 2; 3 photos: {shares}")


if __name__ == "__main__":
    main()
