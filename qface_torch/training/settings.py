"""The settings of end-to-end training, apart from the code that imports Lightning."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from ..models import Recogniser
from ..nn.stage import Count, Natural, NonNegative, Positive, Rule, check_settings
from .groups import parameter_groups


class Recipe(NamedTuple):
    """The settings whose defaults depend on the model. :class:`Episodes` explains them."""

    steps: int
    people: int
    references: int
    probes: int
    learning_rate: float
    sharpness: float
    anchor: float


FROM_SCRATCH = Recipe(
    steps=200, people=32, references=3, probes=2, learning_rate=0.003, sharpness=30.0, anchor=0.0
)
# Measured by benchmarks/finetune.py. A soft loss still learns from probes that are already right.
FINE_TUNING = Recipe(
    steps=50, people=8, references=2, probes=2, learning_rate=0.0003, sharpness=10.0, anchor=5.0
)


@dataclass
class Episodes:
    """How to train end to end. A setting left as None takes the default that suits the model.

    Args:
        steps: how many episodes. Left as None, the scripts train a model only if it has weights
            that start at random, or if ``data`` or ``resume`` is given.
        people: in each episode.
        references: the photos of each person that an episode enrols.
        probes: the photos of each person that it then identifies.
        learning_rate: for Adam.
        sharpness: the first gain from raw scores to logits.
        data: a folder or manifest to train on, in place of the enrolled photos.
        resume: a run's ``last.ckpt``.
        validation: the share of people who are kept out of training, to choose the best weights.
        anchor: the weight of a second loss, which holds each template near where the starting
            model puts its person. It keeps pretrained weights from forgetting other people.
    """

    steps: Natural | None = None
    people: Annotated[int, Rule("a whole number above 1", lambda x: x > 1)] | None = None
    references: Count | None = None
    probes: Count | None = None
    learning_rate: Positive | None = None
    sharpness: Positive | None = None
    data: str | None = None
    resume: str | None = None
    validation: Annotated[float, Rule("a number from 0 to 0.5", lambda x: 0 <= x <= 0.5)] = 0.2
    anchor: NonNegative | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    def steps_for(self, model: Recogniser) -> int:
        """How many episodes the scripts give ``model``."""
        wanted = self.steps or self.data or self.resume or parameter_groups(model)["weights"]
        return self.recipe_for(model).steps if wanted else 0

    def recipe_for(self, model: Recogniser) -> Recipe:
        """These settings, with ``model``'s defaults in the gaps."""
        groups = parameter_groups(model)
        default = FINE_TUNING if groups["pretrained"] and not groups["weights"] else FROM_SCRATCH
        chosen = {name: getattr(self, name) for name in Recipe._fields}
        return default._replace(**{k: value for k, value in chosen.items() if value is not None})
