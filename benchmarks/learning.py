"""Does learning pay on people that it never saw? Train on half of London, test on the rest."""

import csv
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from qface_torch.models import Recogniser
from qface_torch.research.evaluation.summary import percent
from qface_torch.training.settings import FROM_SCRATCH, Episodes

from .common import cell, markdown, parser, run, trials

ELSEWHERE = [
    "ORL, 5 each",
    "ORL, 10 strangers",
    "ORL, 1 each",
    "Yale B, lighting",
    "Pointing'04, detected",
]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--steps", type=int, default=FROM_SCRATCH.steps)
    arguments = options.parse_args()
    if arguments.faces is None:
        options.error("this benchmark needs --faces")
    every = trials(arguments.faces)
    unseen, photos = every["London, unseen view"], every["London, expression"].samples
    people = sorted({sample.person for sample in photos})
    models: list[Recogniser] = []

    def halves() -> Iterator[list[str]]:
        rates = []
        for half in (0, 1):
            taught = set(people[half::2])
            test = replace(unseen, samples=[s for s in unseen.samples if s.person not in taught])
            with tempfile.TemporaryDirectory() as folder:
                manifest = Path(folder, "train.csv")
                rows = [
                    (Path(s.name).resolve(), s.person, s.view) for s in photos if s.person in taught
                ]
                with manifest.open("w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows([("path", "person", "view"), *rows])
                start = time.perf_counter()
                learned = run(
                    replace(test, episodes=Episodes(arguments.steps, data=str(manifest))),
                    "qface_learned",
                )
                seconds = time.perf_counter() - start
            models.append(learned.gallery.model)
            rates.append([result.metrics()["rank1"] for result in (run(test, "qface"), learned)])
            yield [f"half {half + 1}", *(percent(rate, 1) for rate in rates[-1]), f"{seconds:.0f}"]
        yield ["mean", *(percent(fmean(column), 1) for column in zip(*rates, strict=True)), ""]

    markdown(["trained on", "qface", "qface_learned", "seconds"], halves())

    def elsewhere(row: str) -> list[str]:
        learned = replace(every[row], episodes=Episodes(steps=0)).run(
            "qface_learned", lambda: models[0]
        )
        return [row, cell(run(every[row], "qface").outcomes), cell(learned.outcomes)]

    markdown(["other sets", "qface", "qface_learned, from half 1"], map(elsewhere, ELSEWHERE))


if __name__ == "__main__":
    main()
