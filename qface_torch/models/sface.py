"""``model=sface``: YuNet's landmarks, SFace's vectors, and a person as the mean of theirs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ..nn import Background, SFaceNetwork
from ..nn.stage import Count, NonNegative, clone
from .embedding import Embedding
from .priors import Continuity, Prior

# The score that one stranger in a hundred reaches, by the number of people, where strangers are the
# most like the enrolled: London's adults, children, blurred faces. A few dozen people rarely
# include a pair of look-alikes, so they may not be more lenient. Some hundreds do, and measure it.
STRANGER_SCORES = {1: 0.39, 4: 0.44, 15: 0.47, 30: 0.49, 150: 0.42}
# One such stranger against one photo: the score of one pair in 100, and what each tenfold adds.
PAIR_SCORE = 0.4
PAIR_DECADE = 0.1
# Different people before one camera reach 0.35.
FRAMES = Continuity(surely=0.45, possibly=0.33, keeps_name=0.45, backdates_name=0.33, turned=0.33)
SHIFT_QUANTILE = 0.9  # of strangers' scores, that fine-tuning compares; a few people show no higher


class SFace(Embedding):
    """The recogniser for everyday photos. It needs 11 MB of open weights, fetched on first use.

    Args:
        stranger_shift: how much higher strangers score than under the published weights.
            Fine-tuning measures it. Other weights have no prior without it.
        background: gives the crowding of SFace's vectors, fine-tuned or not. With None, or with
            other ``features``, scores are plain cosines.
    """

    height: Count = 112
    width: Count = 112
    features: nn.Module = field(default_factory=SFaceNetwork)
    aligned: bool = True
    pool: Literal["nearest", "mean"] = "mean"
    stranger_shift: NonNegative | None = None
    background: nn.Module | None = field(default_factory=Background)

    def crowding(self, templates: Tensor) -> Tensor:
        if self.background is None or not isinstance(self.features, SFaceNetwork):
            return super().crowding(templates)
        return self.background(templates)

    def prior(self) -> Prior | None:
        if (shift := self._shift()) is None:
            return None
        decades = math.log10(self.people)
        sizes, scores = zip(*STRANGER_SCORES.items(), strict=True)
        floor = float(np.interp(decades, np.log10(sizes), scores))
        return Prior(0.24 + 0.035 * decades + shift, 0.035, floor + shift)

    def pair_prior(self) -> Prior | None:
        if (shift := self._shift()) is None:
            return None
        return Prior(PAIR_SCORE - 2 * PAIR_DECADE + shift, PAIR_DECADE / math.log(10))

    def video_continuity(self) -> Continuity:
        if (shift := self._shift()) is None:
            return super().video_continuity()
        return Continuity(*(cosine + shift for cosine in FRAMES))

    def after_training(self, validation: Iterable[Sequence[Tensor]]) -> None:
        """Carry the prior over to the new weights, by measuring how far strangers have moved."""
        if not isinstance(self.features, SFaceNetwork):
            return
        self.stranger_shift = None
        if episodes := list(validation):
            tuned = clone(self).to("cpu", torch.float32)._stranger_level(episodes)
            published = SFace(pool=self.pool)._stranger_level(episodes)
            self.stranger_shift = max(0.0, tuned - published)  # so few cannot justify leniency

    @torch.no_grad()
    def _stranger_level(self, episodes: Sequence[Sequence[Tensor]]) -> float:
        """A high quantile of each probe's best score against anyone but its own person."""
        best = []
        for images, labels, _, enrolled in episodes:
            templates = self.eval().encode(images)
            scores = self.fit(templates[enrolled], labels[enrolled]).score(templates[~enrolled])
            best.append(scores.scatter(1, labels[~enrolled, None], -torch.inf).amax(1))
        return float(torch.cat(best).quantile(SHIFT_QUANTILE))

    def _shift(self) -> float | None:
        published = isinstance(self.features, SFaceNetwork) and self.features.is_as_published()
        return 0.0 if published else self.stranger_shift
