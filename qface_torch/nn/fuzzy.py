"""Fuzzy layers with closed-form weights. Equation numbers are those of Wong et al. (2013)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..basics.errors import require
from .stage import Count, NonNegative, Positive, Stage, fitted

UNKNOWN = -1
SAME_IMAGE = 1e-4  # the shortfall of G from 1 that rounding alone can cause
LEAST_SHORTFALL = 0.02  # keeps a ridge under a near copy, since X may be indefinite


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


def adaptive_form(memberships: Tensor, own: Tensor, ridge: float, views: Tensor) -> Tensor:
    """:func:`closed_form` for G ``(B, K)``, led by how far its best membership falls short of 1.

    Look-alikes differ only along X's small eigenvalues, which a fixed ridge wipes out. So the ridge
    is ``ridge`` times that shortfall: as much as the probe's own noise calls for. Each view's
    outputs are then scaled by that shortfall over the view's own, since a view with few
    references in the running would hand them a large output whoever the probe is.
    """
    shortfall = (1 - memberships.amax(1, keepdim=True)).clamp_min(0)
    ridges = ridge * shortfall.clamp_min(LEAST_SHORTFALL).double()[..., None]
    if len(own) == 1:  # a shared X may be too large to copy for each probe
        pairs = zip(memberships.split(1), ridges, strict=True)
        y = torch.cat([closed_form(g, own, damping) for g, damping in pairs])
    else:
        y = closed_form(memberships, own, ridges)
    views = views.expand_as(memberships)
    best_of_view = max_by_person(memberships, views, int(views.max()) + 1).gather(1, views)
    y = y * (shortfall + SAME_IMAGE) / (1 - best_of_view + SAME_IMAGE)
    # An enrolled image's G is a row of X, so its Y is a row of the identity (Eq. 31, 32).
    return torch.where(shortfall < SAME_IMAGE, F.one_hot(memberships.argmax(1), y.shape[1]), y)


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


class Solution(NamedTuple):
    """The fuzzy layer's values for each probe's k strongest references, and its outputs."""

    references: Tensor  # (B, k), or (1, k) if all the probes share them
    y: Tensor  # (B, k): summed over each person's references at one view, plus ``direct`` × G
    outputs: Tensor  # (B, people)


class MaxProductFuzzy(Stage):
    """The max-product fuzzy classifier, over the correlator's PSR, p-value and peak.

    Each ``*_width`` is the σ of that measure's membership, and can be learned; null leaves the
    measure out. Each view has its own weights, solved over the probe's ``neighbours`` strongest
    memberships (null: all). ``direct`` adds that much of G itself to Y. With ``adaptive``, Y is
    :func:`adaptive_form`, under which an enrolled image always gives its own person the highest
    output. The paper has a ``ridge`` and ``direct`` of 0, and is not adaptive.
    """

    psr_width: Positive | None = 3.0
    p_width: Positive | None = 1.0
    peak_width: Positive | None = 0.55
    ridge: NonNegative = 0.1
    direct: NonNegative = 0.3
    neighbours: Count | None = 48
    adaptive: bool = True

    own: Tensor = fitted()  # X of each view, flattened and joined
    labels: Tensor = fitted()
    views: Tensor = fitted()

    parameter_group = "gains"

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = (self.psr_width, self.p_width, self.peak_width)
        self.used = [i for i, width in enumerate(widths) if width is not None]
        require(self.used, "the fuzzy layer needs a width for at least one of psr, p and peak")
        self.log_widths = nn.Parameter(torch.tensor([w for w in widths if w is not None]).log())

    def membership(self, measures: Tensor) -> Tensor:
        """G for measures ``(..., 3)``. Doing better than the reference itself costs nothing."""
        return gaussian_membership(self._closeness(measures), self.log_widths.exp())

    def memberships(self, measures: Tensor) -> Tensor:
        """The factors of G, ``(..., used)``: the membership of each measure that has a width."""
        widths = self.log_widths.exp()
        return gaussian_membership(self._closeness(measures)[..., None], widths[:, None])

    def fit(self, measures: Sequence[Tensor], labels: Tensor, views: Tensor) -> None:
        """Store X (Eq. 31). ``measures[v]`` compares the references of view v, in their order."""
        self.own = torch.cat([self.membership(block).flatten() for block in measures])
        self.labels, self.views = labels, views

    def forward(self, measures: Tensor, references: Tensor) -> Tensor:
        """Outputs ``(B, people)``, from the measures ``(B, K, 3)`` of ``references``.

        Those are numbered in ``(B, K)``, or in ``(1, K)`` if all probes share them. One whose
        measures are all 0 is left out.
        """
        return self.solution(measures, references).outputs

    def solution(self, measures: Tensor, references: Tensor) -> Solution:
        """``forward``, with the values that led to its outputs."""
        self.require_fitted()
        measured = measures.any(-1)
        g = self.membership(measures).masked_fill(~measured, -1)
        count = min(self.neighbours or g.shape[1], max(1, int(measured.sum(1).max())))
        if count < g.shape[1]:
            g, strongest = g.topk(count)
            references = references.expand(len(g), -1).gather(1, strongest)
        measured = g >= 0
        g = g.clamp_min(0)
        x = self._own_memberships(references)
        if not measured.all():
            x = x * (measured[:, :, None] & measured[:, None])
        labels = self.labels[references]
        views = self.views[references]
        y = (
            adaptive_form(g, x, self.ridge, views)
            if self.adaptive
            else closed_form(g, x, self.ridge)
        )
        # A person's references at one view share a target, so their outputs add up.
        group = labels * len(self.views) + views
        y = (y[:, None] @ (group[:, :, None] == group[:, None]).to(y))[:, 0]
        y = y + self.direct * g
        least = y.masked_fill(~measured, math.inf).amin(1, keepdim=True).nan_to_num(posinf=0)
        y = y.where(measured, least)
        return Solution(references, y, max_by_person(y, labels, int(self.labels.max()) + 1))

    def answer(self, measures: Tensor, references: Tensor, threshold: float = 0.6) -> Tensor:
        """Each probe's label, or ``UNKNOWN``, at a threshold on the raw output."""
        return decide(self(measures, references), threshold)

    def _closeness(self, measures: Tensor) -> Tensor:
        psr, p, peak = measures.clamp_max(1).unbind(-1)
        # 1 − peak is a squared distance. A Gaussian in its root keeps X near positive definite.
        return torch.stack([psr, p, 1 - (1 - peak + 1e-6).sqrt()], -1)[..., self.used]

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
