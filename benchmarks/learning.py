"""Does learning pay on people that it never saw? Train on half of a set, and test on the rest."""

import csv
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from qface_torch.models import Recogniser
from qface_torch.research.evaluation.runs import Result, Trial
from qface_torch.research.evaluation.summary import percent
from qface_torch.training.settings import Episodes

from .common import at_threshold, cell, markdown, parser, run, settings, trials
from .unknown import Small


class Lesson(NamedTuple):
    """The row whose photos a model is trained on, and the row that it is tested on."""

    photos: str
    test: str


LESSONS = {
    "quaternion_fuzzy": Lesson("London, expression", "London, unseen view"),
    "flda_ffnn": Lesson("Yale B, lighting", "Yale B, lighting"),
    "qface": Lesson("London, expression", "London, unseen view"),
}
ELSEWHERE = [
    "ORL, 5 each",
    "ORL, 10 strangers",
    "ORL, 1 each",
    "Yale B, lighting",
    "London, expression",
    "Pointing'04, detected",
]
UNTRAINED = Episodes(steps=0)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--models", nargs="*", choices=LESSONS, default=list(LESSONS))
    options.add_argument("--repeats", type=int, default=5, help="splits of ORL")
    arguments = options.parse_args()
    if arguments.faces is None:
        options.error("this benchmark needs --faces")
    every = trials(arguments.faces, arguments.repeats)
    for name in arguments.models:
        models: list[Recogniser] = []
        columns = ["trained on", name, f"{name}_learned, untrained", "trained", "seconds"]
        markdown(columns, halves(name, every, models))
        markdown(["other sets", name, "trained on half 1"], elsewhere(name, every, models[0]))


def halves(name: str, every: dict[str, Trial], models: list[Recogniser]) -> Iterator[list[str]]:
    """Rank 1 on the people who were not trained on. Each trained model is added to ``models``."""
    photos, whole = (every[row] for row in LESSONS[name])
    people = sorted({sample.person for sample in photos.samples})
    rates = []
    for half in (0, 1):
        taught = set(people[half::2])
        others = [sample for sample in whole.samples if sample.person not in taught]
        test = replace(whole, samples=others, episodes=UNTRAINED)
        learned = trained(f"{name}_learned", test, photos, taught)
        models.append(learned.gallery.model)
        results = run(test, name), run(test, f"{name}_learned"), learned
        rates.append([result.metrics()["rank1"] for result in results])
        seconds = learned.metrics()["train_seconds"]
        yield [f"half {half + 1}", *(percent(rate, 1) for rate in rates[-1]), f"{seconds:.0f}"]
    yield ["mean", *(percent(fmean(column), 1) for column in zip(*rates, strict=True)), ""]


def trained(preset: str, test: Trial, photos: Trial, taught: set[str]) -> Result:
    """What ``train.py model=PRESET episodes.data=…`` measures, given ``taught`` people's photos."""
    rows = [
        (Path(s.name).resolve(), s.person, s.view) for s in photos.samples if s.person in taught
    ]
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "train.csv")
        with manifest.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("path", "person", "view"), *rows])
        episodes = Episodes(**settings(preset)["episodes"] | {"data": str(manifest)})
        return run(replace(test, episodes=episodes), preset)


def elsewhere(name: str, every: dict[str, Trial], model: Recogniser) -> Iterator[list[str]]:
    """What ``model`` costs on the sets that it was not trained on."""

    def both(trial: Trial) -> list[Result]:
        return [run(trial, name), replace(trial, episodes=UNTRAINED).run(name, lambda: model)]

    own_set = LESSONS[name].photos.split(",")[0]
    for row in ELSEWHERE:
        if not row.startswith(own_set):
            yield [row, *(cell(result.outcomes) for result in both(every[row]))]
    five = replace(every["ORL, 5 each"], protocol=Small(people=5))
    yield ["ORL, 5 people: dir / fpir", *(at_threshold(result.outcomes) for result in both(five))]


if __name__ == "__main__":
    main()
