"""One photo of one person, not yet read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from .images import DRAFT_SIDE, Picture, Source, read_image


@dataclass(frozen=True)
class Sample:
    """``name`` is what messages and results call it; ``split`` is "train", "test" or empty."""

    source: Source
    person: str
    name: str
    view: str = ""
    split: str = ""
    extras: Mapping[str, str] = field(default_factory=dict)
    degrade: Callable[[np.ndarray], np.ndarray] | None = None

    def read(self, side: int = DRAFT_SIDE) -> Picture:
        picture = read_image(self.source, side, self.name)
        return Picture(self.degrade(picture.pixels), picture.scale) if self.degrade else picture
