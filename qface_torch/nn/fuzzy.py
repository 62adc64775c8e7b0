"""Fuzzy layers with closed-form weights. Equation numbers are those of Wong et al. (2013)."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import require
from .parts import Comparison
from .stage import Count, NonNegative, Positive, Stage, fitted

UNKNOWN = -1


def gaussian_membership(measures: Tensor, widths: Tensor) -> Tensor:
    """G = Π exp(−(x − 1)² / σ²) over the last axis (Eq. 28–30, 33–35)."""
    return torch.exp(-((measures - 1) / widths).square().sum(-1))


def closed_form(memberships: Tensor, own: Tensor, ridge: Tensor | float) -> Tensor:
    """Y = G·X⁻¹ (Eq. 32, 37), for G ``(..., K)`` and the references' own X ``(..., K, K)``.

    X is indefinite, so it is symmetrised and each eigenvalue e is inverted as e / (e² + λ²).
    A solve does that with finite gradients where eigenvalues repeat, which ``eigh`` does not.
    """
    x, g = (own + own.mT).double() / 2, memberships.double()
    if x.shape[:-2] == (1,):  # one X for the whole batch is factorised once
        return ridge_solve(x[0] @ x[0], x[0] @ g.T, ridge**2 + 1e-10).T.to(memberships)
    return ridge_solve(x @ x, x @ g[..., None], ridge**2 + 1e-10)[..., 0].to(memberships)


def ridge_solve(gram: Tensor, targets: Tensor, ridge: Tensor | float) -> Tensor:
    """(gram + ridge·I)⁻¹·targets, for a positive semi-definite ``gram``."""
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    # Not linalg.solve: MKL's batched LU gave wrong answers on large matrices with two threads.
    return torch.cholesky_solve(targets, torch.linalg.cholesky(gram + ridge * identity))


def max_by_person(values: Tensor, labels: Tensor, people: int) -> Tensor:
    """Max composition (Eq. 38): ``(B, K)`` to ``(B, people)``; the absent get the least value."""
    least = values.amin(1, keepdim=True).expand(-1, people)
    return least.scatter_reduce(1, labels.expand_as(values), values, "amax")


def sum_by_person(values: Tensor, labels: Tensor, people: int) -> Tensor:
    """``(B, K)`` to ``(B, people)``, by adding."""
    return values.new_zeros(len(values), people).scatter_add(1, labels.expand_as(values), values)


def decide(scores: Tensor, threshold: float) -> Tensor:
    """The best person in each row, or ``UNKNOWN`` at or below ``threshold`` (Eq. 38–40)."""
    best, person = scores.max(-1)
    return torch.where(best.double() > threshold, person, UNKNOWN)


class MaxProductFuzzy(Stage):
    """The max-product fuzzy classifier, over the correlator's PSR, p-value and peak.

    Each ``*_width`` is the σ of that measure's membership, and can be learned; null leaves the
    measure out. Each view has its own weights, solved over the probe's ``neighbours`` strongest
    memberships (null: all). ``direct`` adds that much of G itself to Y. The paper has a ``ridge``
    and ``direct`` of 0.
    """

    psr_width: Positive | None = 3.0
    p_width: Positive | None = 1.0
    peak_width: Positive | None = 0.55
    ridge: NonNegative = 0.05
    direct: NonNegative = 0.3
    neighbours: Count | None = 48

    own: Tensor = fitted()  # X of each view, flattened and joined
    labels: Tensor = fitted()
    views: Tensor = fitted()

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = (self.psr_width, self.p_width, self.peak_width)
        self.used = [i for i, width in enumerate(widths) if width is not None]
        require(self.used, "the fuzzy layer needs a width for at least one of psr, p and peak")
        self.log_widths = nn.Parameter(torch.tensor([w for w in widths if w is not None]).log())

    def membership(self, measures: Tensor) -> Tensor:
        """G for measures ``(..., 3)``. Doing better than the reference itself costs nothing."""
        psr, p, peak = measures.clamp_max(1).unbind(-1)
        # 1 − peak is a squared distance. A Gaussian in its root keeps X near positive definite.
        closeness = torch.stack([psr, p, 1 - (1 - peak + 1e-6).sqrt()], -1)
        return gaussian_membership(closeness[..., self.used], self.log_widths.exp())

    def fit(self, measures: Sequence[Tensor], labels: Tensor, views: Tensor) -> None:
        """Store X (Eq. 31). ``measures[v]`` compares the references of view v, in their order."""
        self.own = torch.cat([self.membership(block).flatten() for block in measures])
        self.labels, self.views = labels, views

    def forward(self, measures: Tensor, references: Tensor) -> Tensor:
        """Outputs ``(B, people)``, from the measures ``(B, K, 3)`` of ``references``.

        Those are numbered in ``(B, K)``, or in ``(1, K)`` if all probes share them.
        """
        g = self.membership(measures)
        if self.neighbours is not None and self.neighbours < g.shape[1]:
            g, strongest = g.topk(self.neighbours)
            references = references.expand(len(g), -1).gather(1, strongest)
        labels, views = self.labels[references], self.views[references]
        y = closed_form(g, self._own_memberships(references), self.ridge)
        # A person's references at one view share a target, so their outputs add up.
        group = labels * len(self.views) + views
        y = (y[:, None] @ (group[:, :, None] == group[:, None]).to(y))[:, 0]
        return max_by_person(y + self.direct * g, labels, int(self.labels.max()) + 1)

    def answer(self, measures: Tensor, references: Tensor, threshold: float = 0.6) -> Tensor:
        """Each probe's label, or ``UNKNOWN``, at a threshold on the raw output."""
        return decide(self(measures, references), threshold)

    def _own_memberships(self, references: Tensor) -> Tensor:
        """X among ``(B, K)`` references, with 0 between different views."""
        sizes, view = self.views.bincount(), self.views[references]
        place = (F.one_hot(self.views).cumsum(0) - 1)[references, view]
        row = (sizes.square().cumsum(0) - sizes.square())[view] + place * sizes[view]
        same = view[:, :, None] == view[:, None]
        return self.own[(row[:, :, None] + place[:, None]) * same] * same


def cohort_margin(scores: Tensor, cohort: int, stand_in: Callable[[], Tensor]) -> Tensor:
    """``scores`` less the mean of the ``cohort`` people ranked after the best in each row.

    Where there are too few people, or some are barred with −∞, ``stand_in()`` fills in.
    """
    ranked = scores.topk(min(cohort + 1, scores.shape[1])).values[:, 1:]
    if ranked.shape[1] == cohort > 0 and ranked.isfinite().all():
        return scores - ranked.mean(1, keepdim=True)
    level = stand_in()
    excess = torch.where(ranked.isfinite(), ranked - level, 0).sum(1, keepdim=True)
    return scores - level - excess / max(cohort, 1)


class ShortlistFuzzy(Stage):
    """The closed-form layer of ``model=qface``, solved afresh over each probe's shortlist.

    A person's output is their best peak, plus ``solve`` times their share of the closed-form
    weights, plus ``appearance`` times their likeness. All three settings can be learned.
    """

    ridge: Positive = 0.15
    solve: NonNegative = 0.3
    appearance: NonNegative = 0.11

    def __post_init__(self) -> None:
        super().__post_init__()
        self.log_gains = nn.Parameter(torch.zeros(3))

    def forward(self, comparison: Comparison, labels: Tensor, likeness: Tensor) -> Tensor:
        """Outputs ``(B, people)``, for shortlists of ``labels`` ``(B, K)``."""
        peaks, aligned, gram = comparison
        (ridge, solve, appearance), people = self.log_gains.exp(), likeness.shape[1]
        # The bent references' products are positive definite, so a plain ridge is safe.
        weights = ridge_solve(gram, aligned[..., None], self.ridge * ridge)[..., 0]
        shares = sum_by_person(weights, labels, people)
        # Any face needs about the same total, so only a share above the average says who it is.
        present = sum_by_person(aligned.detach().abs(), labels, people).count_nonzero(1)[:, None]
        shares = shares - shares.sum(1, keepdim=True) / present.clamp_min(1)
        return (
            max_by_person(peaks, labels, people)
            + self.solve * solve * shares
            + self.appearance * appearance * likeness
        )
