"""``model=sface``: YuNet's landmarks, SFace's vectors, and a person as the mean of theirs."""

import math
from dataclasses import field
from typing import Literal

from torch import nn

from ..nn import SFaceNetwork
from ..nn.stage import Count
from .base import Prior
from .embedding import Embedding


class SFace(Embedding):
    """The recogniser for everyday photos. It needs 11 MB of open weights, fetched on first use."""

    height: Count = 112
    width: Count = 112
    features: nn.Module = field(default_factory=SFaceNetwork)
    aligned: bool = True
    pool: Literal["nearest", "mean"] = "mean"

    def prior(self) -> Prior | None:
        return Prior(0.25 + 0.05 * math.log10(self.people), 0.04)
