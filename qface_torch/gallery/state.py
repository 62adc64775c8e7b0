"""Everything that a gallery is at one moment. A change makes a new state."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..basics.errors import require, warn
from ..matching.index import Index
from ..recognition.pipeline import Pipeline
from ..store.roster import Roster, digest_keys


class Learned:
    """The index of one roster, built once, by whichever thread first needs it."""

    def __init__(self, index: Index | None = None) -> None:
        self.index = index
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Learned, (self.index,)


@dataclass(frozen=True, eq=False)
class State:
    pipeline: Pipeline
    roster: Roster = field(default_factory=Roster)
    calibrated: bool = True
    fpir: float = 0.01
    threshold: float | None = None  # given directly; it wins over ``fpir``
    origin: dict[str, Any] = field(default_factory=dict)  # the run that trained it, if any
    # The keys of the photos that trained its weights end to end, which must never be probes.
    trained_on: np.ndarray = field(default_factory=lambda: digest_keys(()))
    checked: int = 0  # the first photos, which were already checked for a wrong name
    detector_assumed: bool = False  # it came from a file that did not record one
    learned: Learned = field(default_factory=Learned)

    def index(self) -> Index:
        learned = self.learned
        warnings: list[str] = []
        with learned.lock:
            if learned.index is None:
                # On the raw scale, the calibration still serves to turn ``fpir`` into a threshold.
                needed = self.calibrated or self.threshold is None
                index, warnings = Index.build(
                    self.pipeline.model, self.roster, needed, self.checked
                )
                learned.index = replace(index, raw=not self.calibrated)
        for warning in warnings:
            warn(warning)
        return learned.index

    def with_roster(self, roster: Roster, removed: np.ndarray | None = None) -> "State":
        """With other people. ``removed`` lists the rows that ``roster`` no longer has."""
        self.require_changeable()
        checked = len(self.roster) if self.learned.index else self.checked
        if removed is not None:
            checked -= int((removed < checked).sum())
        return replace(self, roster=roster, origin={}, checked=checked, learned=Learned())

    def require_changeable(self) -> None:
        require(
            not getattr(self.pipeline.model, "needs_trainer", False),
            "this model's network must be retrained whenever its people change: "
            "run `qface train` on all their photos, or use the qface model",
        )

    def require_room(self, photos: int) -> None:
        model = self.pipeline.model
        require(
            len(self.roster) + photos <= model.max_photos,
            f"a {type(model).__name__} gallery holds at most {model.max_photos:,} photos",
        )
