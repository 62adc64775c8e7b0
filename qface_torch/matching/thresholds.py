"""From how strict a user asks a job to be, to the score that a face must exceed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from ..basics.errors import require

DEFAULT_FPIR = 0.01


@dataclass(frozen=True)
class OperatingPoint:
    """The share ``fpir`` of strangers who may be named, or a ``threshold``; or neither, as yet.

    >>> OperatingPoint(fpir=0.001).score(), OperatingPoint().otherwise(OperatingPoint(0.1)).score()
    (3.0, 1.0)
    """

    fpir: float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        fpir, threshold = self.fpir, self.threshold
        require(fpir is None or threshold is None, "give fpir or threshold, not both")
        require(
            fpir is None or (isinstance(fpir, Real) and 0 < fpir < 1),
            f"fpir must be a fraction above 0 and below 1, such as 0.01, not {fpir!r}",
        )
        require(
            threshold is None or (isinstance(threshold, Real) and math.isfinite(threshold)),
            "the threshold must be a number",
        )
        for name, value in ("fpir", fpir), ("threshold", threshold):
            if value is not None:
                object.__setattr__(self, name, float(value))  # NumPy's numbers cannot be saved

    def otherwise(self, default: "OperatingPoint") -> "OperatingPoint":
        """This one, if anything was asked for."""
        return default if self.fpir is None and self.threshold is None else self

    def score(self, on_scale: Callable[[float], float] = float) -> float:
        """The score to exceed. ``on_scale`` turns a calibrated score into one of the job's own."""
        if self.threshold is not None:
            return self.threshold
        return on_scale(-math.log10(self.fpir or DEFAULT_FPIR))
