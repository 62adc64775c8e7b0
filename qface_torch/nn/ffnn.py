"""The network that follows Fuzzy LDA."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..basics.errors import require
from .stage import Count, Natural, NonNegative, Positive, Stage


class FFNN(Stage):
    """One hidden layer; logistic units there and at the output (Bozorgtabar et al., Eq. 14, 15).

    ``forward`` gives the outputs before their logistic, which keeps their order and does not
    saturate. ``noise`` is the length of the random vector added to each unit-length input while
    training, for ``epochs`` of a few full-batch steps.

    Args:
        hidden: the units of the hidden layer.
        learning_rate: for Adam.
        seed: of the first weights, and of the noise.
    """

    hidden: Count = 256
    noise: NonNegative = 0.7
    epochs: Count = 10
    learning_rate: Positive = 0.02
    seed: Natural = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.first, self.second = nn.Linear(1, self.hidden), nn.Linear(self.hidden, 1)
        self.register_load_state_dict_pre_hook(FFNN._resize_for)

    def reset(self, inputs: int, classes: int) -> None:
        """Take fresh weights of the right shape."""
        device = self.first.weight.device
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            self.first, self.second = (
                nn.Linear(inputs, self.hidden),
                nn.Linear(self.hidden, classes),
            )
        # Each output starts at its class's share, or the first steps only learn to say "no".
        nn.init.constant_(self.second.bias, -math.log(max(1, classes - 1)))
        self.to(device)

    def forward(self, x: Tensor) -> Tensor:
        require(
            x.shape[-1] == self.first.in_features,
            f"FFNN has not been fitted to {x.shape[-1]} inputs: call fit first on its model, "
            "or reset it and train it",
        )
        # Logistic units need inputs of about unit size on each axis, and centred activations.
        return self.second(torch.sigmoid(self.first(x * x.shape[-1] ** 0.5)) - 0.5)

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy of the logistic outputs, for each sample."""
        outputs = self(x)
        targets = F.one_hot(labels, outputs.shape[1]).to(outputs)
        return F.binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum(1)

    def _resize_for(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        self.reset(state[prefix + "first.weight"].shape[1], len(state[prefix + "second.weight"]))
