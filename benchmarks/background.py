"""Rebuild ``qface_torch/nn/background.npz`` from FairFace's photos.

Each face is encoded as it is, in grey, out of focus, and either shaken or in the dark. The vectors
are clustered, and only each cluster's mean and leading axes are kept. So is the least-squares
estimate of a vector's blur. No label of FairFace's is read.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from torch import Tensor

from qface_torch import Gallery
from qface_torch.basics.runtime import batches
from qface_torch.data.manifests import read_manifest
from qface_torch.data.samples import Sample
from qface_torch.detection import Face, LandmarkAligner
from qface_torch.nn import background
from qface_torch.nn.background import BlurForm, Clusters
from qface_torch.nn.sface import PRECISION_VARIABLE
from qface_torch.recognition import Crop, Pipeline

from .common import parser

CLUSTERS = 32
AXES = 24  # of each cluster; the variance along the others is pooled
FEWEST_PEOPLE = 50  # behind a cluster, so that it shows no one person
RIDGE = 0.3
CREDIT = (
    "Statistics of FairFace: K. Kärkkäinen and J. Joo, FairFace: Face Attribute Dataset for "
    "Balanced Race, Gender, and Age, WACV 2021. CC BY 4.0."
)
# In widths of the face.
DEFOCUS = (0.01, 0.11)  # σ
SHAKE = (0.1, 0.35)  # the length of the streak
STREAK_BLUR = 0.25  # the σ that does as much harm as a streak, over its length
MISPLACED = 0.015  # σ of a spoilt face's landmarks
GREY_SHARE = 0.25  # of the copies that are out of focus
TIGHT_SHARE = 0.25  # of the spoilt copies; the rest get surroundings, which FairFace's crops lack

Spoilt = tuple[np.ndarray, float]  # pixels, and their blur: σ in widths of the face
Spoiler = Callable[[np.ndarray, float, np.random.Generator], Spoilt]


def grey(pixels: np.ndarray, width: float, random: np.random.Generator) -> Spoilt:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), 0


def out_of_focus(pixels: np.ndarray, width: float, random: np.random.Generator) -> Spoilt:
    blur = random.uniform(*DEFOCUS)
    pixels = grey(pixels, width, random)[0] if random.random() < GREY_SHARE else pixels
    return cv2.GaussianBlur(pixels, (0, 0), width * blur), blur


def shaken(pixels: np.ndarray, width: float, random: np.random.Generator) -> Spoilt:
    """Half the streaks are level, as when someone walks by."""
    half = max(1, round(width * random.uniform(*SHAKE) / 2))
    angle = random.uniform(0, np.pi) * random.integers(2)
    x, y = round(half * np.cos(angle)), round(half * np.sin(angle))
    streak = np.zeros((2 * half + 1, 2 * half + 1), np.float32)
    cv2.line(streak, (half - x, half - y), (half + x, half + y), (1,))
    return cv2.filter2D(pixels, -1, streak / streak.sum()), STREAK_BLUR * 2 * half / width


def dark(pixels: np.ndarray, width: float, random: np.random.Generator) -> Spoilt:
    grain = random.normal(0, random.uniform(3, 8), pixels.shape)
    return (pixels * random.uniform(0.08, 0.25) + grain).clip(0, 255).astype(np.uint8), 0


def spoilt(
    pixels: np.ndarray, face: Face, spoil: Spoiler, random: np.random.Generator
) -> tuple[Crop, float]:
    """It keeps the sharp face's landmarks, roughly, or the worst faces would go undetected."""
    margin = 0 if random.random() < TIGHT_SHARE else round(face.width / 2)
    framed = cv2.copyMakeBorder(pixels, *(margin,) * 4, cv2.BORDER_REFLECT)
    slips = random.normal(0, MISPLACED * face.width, (6, 2))
    points = np.array(face.landmarks) + margin + slips[:5] + slips[5]
    face = face._replace(landmarks=tuple(map(tuple, points)))
    framed, blur = spoil(framed, face.width, random)
    return Crop(face, LandmarkAligner(None)(framed, face, (112, 112)), framed.shape[:2]), blur


def copies(pipeline: Pipeline, samples: Sequence[Sample]) -> Iterator[tuple[str, Crop, float]]:
    """Four crops of each photo that shows a face, with its person and the blur added."""
    for number, sample in enumerate(samples):
        picture, random = sample.read(), np.random.default_rng(number)
        crop = pipeline.subject(sample, picture)[0]
        if crop is not None:
            yield sample.person, crop, 0
            face = crop.face.scaled(picture.scale)
            for spoil in grey, out_of_focus, shaken if number % 2 else dark:
                yield sample.person, *spoilt(picture.pixels, face, spoil, random)


def fit(vectors: Tensor, people: np.ndarray, count: int = CLUSTERS) -> tuple[Clusters, list[int]]:
    """The clusters of enough people, and how many people each has."""
    labels = KMeans(count, n_init=3, random_state=0).fit_predict(vectors.numpy())
    sizes = {label: len(np.unique(people[labels == label])) for label in range(count)}
    kept = [label for label, size in sizes.items() if size >= FEWEST_PEOPLE]
    members = [vectors[torch.from_numpy(labels == label)] for label in kept]
    variances, axes = torch.linalg.eigh(torch.stack([some.T.cov() for some in members]))
    rest = variances[:, :-AXES].mean(1)
    lengths = (variances[:, -AXES:] - rest[:, None]).sqrt()
    means = torch.stack([some.mean(0) for some in members])
    clusters = Clusters(means, axes.mT[:, -AXES:] * lengths[..., None], rest)
    return clusters, [sizes[label] for label in kept]


def fit_blur(vectors: Tensor, blurs: np.ndarray) -> BlurForm:
    """Ridge regression on unit vectors' entries, and on the products of their pairs."""
    size = vectors.shape[1]
    rows, columns = torch.triu_indices(size, size)
    terms = torch.cat([vectors, vectors[:, rows].mul_(vectors[:, columns])], 1)
    ridge = Ridge(RIDGE, copy_X=False).fit(terms.numpy(), blurs.astype(np.float32))
    weights = torch.from_numpy(ridge.coef_)
    square = float(ridge.intercept_) * torch.eye(size)  # since vᵀv is 1
    square[rows, columns] += weights[size:]
    return BlurForm(square, weights[:size])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--out", type=Path, default=background.FILE)
    arguments = options.parse_args()
    if not arguments.faces:
        options.error("this needs --faces")
    os.environ[PRECISION_VARIABLE] = "float32"
    pipeline = Gallery("sface", detect="always").pipeline
    samples = read_manifest(arguments.faces / "fairface/background.csv")
    people, vectors, blurs = [], [], []
    for batch in batches(copies(pipeline, samples), pipeline.model.batch_size):
        people += [person for person, _, _ in batch]
        blurs += [blur for _, _, blur in batch]
        vectors.append(pipeline.encode([crop for _, crop, _ in batch]))
    clusters, sizes = fit(torch.cat(vectors), np.array(people))
    statistics = clusters._asdict() | fit_blur(torch.cat(vectors), np.array(blurs))._asdict()
    halves = {name: values.half().numpy() for name, values in statistics.items()}
    np.savez_compressed(arguments.out, allow_pickle=False, people=sizes, credit=CREDIT, **halves)
    print(f"{arguments.out}: {len(sizes)} clusters of {min(sizes)} to {max(sizes)} people")


if __name__ == "__main__":
    main()
