"""Everything that a gallery is at one moment. A change makes a new state."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ..basics.errors import require, warn
from ..basics.runtime import inference
from ..matching import misfiles
from ..matching.calibration import calibrate
from ..matching.holdout import fitted_copy
from ..matching.index import Index
from ..matching.thresholds import OperatingPoint
from ..recognition import Pipeline
from ..store.faces import face_keys
from ..store.records import Records
from . import findings


class Learned:
    """The index of some records, built once, by whichever thread first needs it."""

    def __init__(self, index: Index | None = None) -> None:
        self.index = index
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Learned, (self.index,)


@dataclass(frozen=True, eq=False)
class State:
    pipeline: Pipeline
    point: OperatingPoint
    records: Records = field(default_factory=Records)
    calibrated: bool = True
    thumbnails: bool = True  # whether new faces get one
    origin: dict[str, Any] = field(default_factory=dict)  # the run that trained it, if any
    # The faces that trained its weights end to end, which must never be probes.
    trained_on: np.ndarray = field(default_factory=face_keys)
    checked: int = 0  # the id of the last face that was checked for a wrong name
    detector_assumed: bool = False  # it came from a file that did not record one
    learned: Learned = field(default_factory=Learned)

    def index(self) -> Index:
        confusions: list[misfiles.Confusion] = []
        with self.learned.lock:
            if self.learned.index is None:
                self.learned.index, confusions = self._learn()
        for confusion in confusions:
            warn(findings.of_confusion(confusion, self.records).message.removesuffix("."))
        return self.learned.index

    def threshold(self, asked: OperatingPoint) -> float:
        """The score that ``asked`` means on this gallery's scale; by default, its own."""
        point = asked.otherwise(self.point)
        return point.score(float if self.calibrated else lambda s: self.index().raw_score(s))

    def with_records(self, records: Records) -> "State":
        """With other people."""
        self.require_changeable()
        checked = self.records.face.last_id if self.learned.index else self.checked
        return replace(self, records=records, origin={}, checked=checked, learned=Learned())

    def require_changeable(self) -> None:
        require(
            not self.pipeline.model.needs_trainer,
            "this model's network must be retrained whenever its people change",
            "needs_retraining",
        )

    def require_room(self, photos: int) -> None:
        model = self.pipeline.model
        require(
            len(self.records) + photos <= model.max_photos,
            f"a {type(model).__name__} gallery holds at most {model.max_photos:,} photos",
        )

    def _learn(self) -> tuple[Index, list[misfiles.Confusion]]:
        """Fit and calibrate a copy of the model, and look over the faces that are new to it."""
        records, model = self.records, self.pipeline.model
        require(len(records), "the gallery is empty: enrol somebody first")
        with torch.inference_mode(False), inference():
            templates, labels, views = records.references_to_fit()
            fitted = fitted_copy(model, templates.to(model.templates.device), labels, views)
            fitted.before_calibration()
            # On the raw scale, a calibration serves only to turn ``fpir`` into a threshold.
            if not self.calibrated and self.point.threshold is not None:
                return Index(records.people, fitted, None, raw=True), []
            scale, rows, impostors = calibrate(fitted)
            first_new = int(records.references.rows_of(self.checked + 1))
            confusions = misfiles.among_new(fitted, scale, rows, impostors, first_new)
        return Index(records.people, fitted, scale, raw=not self.calibrated), confusions
