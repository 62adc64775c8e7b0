"""``model=sface``: YuNet's landmarks, SFace's vectors, and a person as the mean of theirs."""

import math
from dataclasses import field
from typing import Literal

import numpy as np
from torch import nn

from ..nn import SFaceNetwork
from ..nn.stage import Count, NonNegative
from .base import Prior
from .embedding import Embedding


class SFace(Embedding):
    """The recogniser for everyday photos. It needs 11 MB of open weights, fetched on first use.

    Args:
        stranger_shift: how much higher strangers score than under the published weights.
            Fine-tuning measures it. Other weights have no prior without it.
    """

    height: Count = 112
    width: Count = 112
    features: nn.Module = field(default_factory=SFaceNetwork)
    aligned: bool = True
    pool: Literal["nearest", "mean"] = "mean"
    stranger_shift: NonNegative | None = None

    def prior(self) -> Prior | None:
        """London's strangers, who are the most alike of those measured.

        A few dozen people rarely include a pair of look-alikes, so they may not be more lenient
        than London. Some hundreds do, and may come down to one London stranger against one person.
        """
        published = isinstance(self.features, SFaceNetwork) and self.features.is_as_published()
        shift = 0.0 if published else self.stranger_shift
        if shift is None:
            return None
        decades = math.log10(self.people)
        floor = np.interp(decades, np.log10([1, 30, 150]), [0.44, 0.50, 0.43])
        return Prior(0.27 + 0.035 * decades + shift, 0.035, float(floor) + shift)
