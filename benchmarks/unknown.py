"""How far "unknown" can be trusted in small galleries: dir / fpir, in percent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qface_torch.data.samples import Sample
from qface_torch.research.evaluation.runs import Trial
from qface_torch.research.protocols import Protocol, Split

from .common import at_threshold, markdown, parser, run, trials

STRANGERS = 100  # probes for each small gallery


@dataclass
class Small(Protocol):
    """A few of the enrolled people; everyone else is a stranger. One photo may be misfiled."""

    people: int = 1
    photos: int = 5
    misfile: bool = False

    def split(self, samples: Sequence[Sample], seed: int) -> Split:
        enrolled, probes = super().split(samples, seed)
        random = np.random.default_rng([seed, 1])
        chosen = random.permutation(sorted({s.person for s in enrolled}))[: self.people].tolist()
        shuffled = [enrolled[i] for i in random.permutation(len(enrolled))]
        kept = [s for p in chosen for s in [s for s in shuffled if s.person == p][: self.photos]]
        if self.misfile:
            kept[0] = replace(kept[0], person=chosen[1])
        others = [s for s in samples if s.person not in chosen]
        strangers = [others[i] for i in random.permutation(len(others))[:STRANGERS]]
        return Split(kept, [s for s in probes if s.person in chosen] + strangers)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--models", nargs="*", default=["sface", "qface"])
    options.add_argument("--set", nargs="*", default=[], help="Hydra's overrides, for each model")
    options.add_argument("--galleries", type=int, default=20)
    arguments = options.parse_args()
    every = trials(arguments.faces)
    rows = {}
    small = {
        "1 person": Small(people=1),
        "2 people": Small(people=2),
        "5 people": Small(people=5),
        "10 people": Small(people=10),
        "10 people, 1 photo misfiled": Small(people=10, misfile=True),
        "1 person, 1 photo": Small(people=1, photos=1),
        "5 people, 1 photo each": Small(people=5, photos=1),
        "30 people, 1 photo each": Small(people=30, photos=1),
    }
    for name, source in ("ORL", "ORL, 5 each"), ("London", "London, expression"):
        if source in every:
            for size, protocol in small.items():
                rows[f"{name}, {size}"] = replace(
                    every[source], protocol=protocol, repeats=arguments.galleries
                )

    def cells(trial: Trial) -> Iterator[str]:
        for model in arguments.models:
            yield at_threshold(run(trial, model, *arguments.set).outcomes)

    markdown(
        ["dir / fpir", *arguments.models], ([name, *cells(trial)] for name, trial in rows.items())
    )


if __name__ == "__main__":
    main()
