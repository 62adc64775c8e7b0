"""From a probe's comparison with its shortlist to a score for each person."""

import torch
from torch import Tensor, nn

from .fuzzy import max_by_person, ridge_solve, sum_by_person
from .parts import Comparison
from .stage import NonNegative, Positive, Stage


class ShortlistFuzzy(Stage):
    """The closed-form layer of ``model=qface``, solved afresh over each probe's shortlist.

    A person's output is their best peak, plus ``solve`` times their share of the closed-form
    weights, plus ``appearance`` times their likeness. All three settings can be learned.

    Args:
        ridge: is added to the diagonal of the solve, to steady it among look-alikes.
    """

    ridge: Positive = 0.15
    solve: NonNegative = 0.3
    appearance: NonNegative = 0.11

    parameter_group = "gains"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.log_gains = nn.Parameter(torch.zeros(3))

    def forward(self, comparison: Comparison, labels: Tensor, likeness: Tensor) -> Tensor:
        """Outputs ``(B, people)``, for shortlists of ``labels`` ``(B, K)``."""
        ridge, solve, appearance = self.log_gains.exp()
        people = likeness.shape[1]
        aligned = comparison.aligned
        # The bent references' products are positive definite, so a plain ridge is safe.
        weights = ridge_solve(comparison.gram, aligned[..., None], self.ridge * ridge)[..., 0]
        shares = sum_by_person(weights, labels, people)
        # Any face needs about the same total, so only a share above the average says who it is.
        present = sum_by_person(aligned.detach().abs(), labels, people).count_nonzero(1)[:, None]
        shares = shares - shares.sum(1, keepdim=True) / present.clamp_min(1)
        return (
            max_by_person(comparison.peaks, labels, people)
            + self.solve * solve * shares
            + self.appearance * appearance * likeness
        )
