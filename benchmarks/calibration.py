"""Fit the constants of the estimator behind "unknown", on random galleries with true strangers.

Each constant is varied in turn about the default, which is in bold. The best value names the most
enrolled people, while no kind of gallery names over five times the strangers that were asked for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from qface_torch.matching.calibration import Calibration, as_impostors, impostor_rows
from qface_torch.matching.tails import Estimator, Impostors
from qface_torch.matching.thresholds import OperatingPoint
from qface_torch.models.base import Prior

from .common import markdown, parser
from .galleries import Encoder, Person, face_sets

FPIR = 0.01
WORST = 5.0  # percent
SIZES = (5, 10, 30)
PHOTOS = (1, 5)
SETTINGS: dict[str, Sequence[Any]] = {
    "tail_people": (5, 10, 20, 40),
    "tail_shares": ((0.25, 0.4), (0.25, 0.6), (0.25, 0.8), (0.25, 0.95)),
    "prior_people": (5, 20, 80),
    "caution": (0, 2, 4, 8),
    "outlier": (0.5, 1.5, 3),
}


class Draw(NamedTuple):
    """One gallery: what the estimator sees, and the raw scores that it is judged on."""

    impostors: Impostors
    prior: Prior | None
    own: np.ndarray
    strangers: np.ndarray


def draw(
    encoder: Encoder, people: list[Person], size: int, photos: int, twice: bool, seed: int
) -> Draw:
    """With ``twice``, the first person is enrolled under two names."""
    shuffled = [people[n] for n in np.random.default_rng(seed).permutation(len(people))]
    members = [Person(p.enrolled[:photos], p.probes[:2]) for p in shuffled[:size]]
    if twice:
        members[:1] = [Person(some, []) for some in members[0]]
    model = encoder.fitted(members)
    strangers = encoder.best(model, [photo for p in shuffled[size:] for photo in p.probes[:2]])[0]
    impostors = as_impostors(model, impostor_rows(model))
    own = encoder.own(model, members)
    return Draw(impostors, model.trusted_prior(), own.numpy(), strangers.numpy())


def rates(estimator: Estimator, draws: Sequence[Draw]) -> tuple[float, float]:
    """dir and fpir, over galleries of one kind."""
    each = []
    for impostors, prior, own, strangers in draws:
        tail = estimator.fit(impostors, prior)
        limit = Calibration(*tail).raw_score(OperatingPoint(FPIR).score()) if tail else np.inf
        each.append([(own > limit).mean(), (strangers > limit).mean()])
    named, mistaken = np.mean(each, 0)
    return named, mistaken


def kinds(arguments: Any) -> Iterator[list[Draw]]:
    """Galleries of each model, set and shape; again without the prior, as a changed model is."""
    for model, faces in product(arguments.models, face_sets(arguments.faces).values()):
        encoder = Encoder.of(model, faces.crops)
        shapes = [*product(SIZES, PHOTOS, [False]), (10, 5, True)]
        for shape in (shape for shape in shapes if shape[0] <= 0.75 * len(faces.people)):
            draws = [draw(encoder, faces.people, *shape, n) for n in range(arguments.galleries)]
            yield draws
            if draws[0].prior:
                yield [one._replace(prior=None) for one in draws]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--models", nargs="*", default=["sface", "qface", "colour_pca"])
    options.add_argument("--galleries", type=int, default=4)
    with torch.no_grad():
        every = list(kinds(options.parse_args()))

    def row(name: str, values: Sequence[Any]) -> list[Any]:
        cells, allowed = [], []
        for value in values:
            estimator = replace(Estimator(), **{name: value})
            named, mistaken = 100 * np.array([rates(estimator, draws) for draws in every]).T
            cell = f"{value}: {named.mean():.1f} / {mistaken.mean():.1f} / {mistaken.max():.1f}"
            cells.append(f"**{cell}**" if estimator == Estimator() else cell)
            if round(mistaken.max(), 1) <= WORST:
                allowed.append((named.mean(), value))
        return [f"`{name}`", "; ".join(cells), max(allowed)[1] if allowed else "none"]

    markdown(
        ["Constant", f"Value: dir / fpir / the worst fpir of {len(every)} kinds", "Best"],
        (row(name, values) for name, values in SETTINGS.items()),
    )


if __name__ == "__main__":
    main()
