"""The settings of end-to-end training, apart from the code that imports Lightning."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from ..models import Recogniser, SFace
from ..nn.stage import Count, Natural, Positive, check_settings


@dataclass
class Episodes:
    """Each of ``steps`` episodes has ``people``, with ``references`` and ``probes`` photos each.

    By default, only a model with weights of its own to learn is trained. ``data`` is a folder or
    manifest to train on in place of the enrolled photos. ``resume`` is a run's ``last.ckpt``.
    """

    steps: Natural | None = None
    people: Annotated[int, "a whole number above 1", lambda x: x > 1] = 32
    references: Count = 3
    probes: Count = 2
    learning_rate: Positive = 0.003
    sharpness: Positive = 30.0  # the first gain from raw scores to logits
    data: str | None = None
    resume: str | None = None

    DEFAULT_STEPS: ClassVar[int] = 200

    def __post_init__(self) -> None:
        check_settings(self)

    def steps_for(self, model: Recogniser) -> int:
        if self.steps is not None:
            return self.steps
        # Our fuzzy layers start from tuned values, and the FFNN has its own training.
        preset = ("fuzzy.log_", "network.", *(["features."] if isinstance(model, SFace) else []))
        untrained = any(
            p.requires_grad and not n.startswith(preset) for n, p in model.named_parameters()
        )
        return self.DEFAULT_STEPS if untrained or self.data or self.resume else 0
