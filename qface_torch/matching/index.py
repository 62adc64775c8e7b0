"""From templates to names: the steps that depend on who is enrolled."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import require
from ..basics.runtime import inference, require_finite
from ..models import Recogniser
from ..nn.fuzzy import UNKNOWN, decide
from .calibration import Calibration


@dataclass(frozen=True, eq=False)
class Index:
    """The sorted names of ``people``, a ``model`` that is fitted to them, and its calibration.

    It never changes, so a question that reads one index gets a consistent answer. Its steps are
    ``match``, ``calibrate`` and ``decide``; ``scores`` joins the first two.
    """

    people: tuple[str, ...]  # in the order of the scores' columns
    model: Recogniser
    calibration: Calibration | None  # None where nothing needs one
    raw: bool = False  # whether scores and thresholds stay on the model's own scale

    def label_of(self, person: str) -> int | None:
        """The column of ``person``'s scores, if they are enrolled."""
        place = bisect_left(self.people, person)
        return place if self.people[place : place + 1] == (person,) else None

    def match(self, templates: Tensor) -> Tensor:
        """The model's raw scores ``(faces, people)``, on the CPU."""
        with inference():
            if not len(templates):
                return torch.empty(0, len(self.people))
            raw = [self.model.score(batch) for batch in templates.split(self.model.batch_size)]
            scores = (torch.cat(raw) if len(raw) > 1 else raw[0]).cpu()
        require_finite(scores.amax(1))
        return scores

    def calibrate(self, raw: Tensor) -> Tensor:
        """Scores on the scale where s means that one stranger in 10^s would reach it."""
        return raw if self.raw or not self.calibration else self.calibration(raw)

    def scores(self, templates: Tensor) -> Tensor:
        """Calibrated scores ``(faces, people)``."""
        return self.calibrate(self.match(templates))

    def decide(self, scores: Tensor, threshold: float) -> list[str | None]:
        """The name for each row of ``scores``, or None for a stranger."""
        people = self.people
        return [None if n == UNKNOWN else people[n] for n in decide(scores, threshold).tolist()]

    def raw_score(self, score: float) -> float:
        """The raw score that a calibrated ``score`` stands for."""
        require(self.calibration, "fpir needs a calibrated gallery; give a threshold instead")
        assert self.calibration
        return min(self.calibration.raw_score(score), torch.finfo(torch.float32).max)

    def closest_row(self, template: np.ndarray, label: int) -> int:
        """Which of one person's references is nearest to ``template``."""
        order, starts, templates = self._rows_by_person
        rows = order[starts[label] : starts[label + 1]]
        gaps = templates[rows].astype(template.dtype).reshape(len(rows), -1)
        gaps -= template.ravel()
        return rows[np.argmin([gap @ gap for gap in gaps])]

    def crowded_out(self, template: Tensor, row: int, raw: Tensor, threshold: float) -> bool:
        """Whether the best ``raw`` score would pass, but for the face's and that row's crowding."""
        with inference():
            lost = self.model.lost_to_crowding(template, row)
        return lost > 0 and bool(decide(self.calibrate(raw + lost), threshold) != UNKNOWN)

    @cached_property
    def _rows_by_person(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows in order of person, where each person's begin, and the templates."""
        labels = self.model.labels.cpu().numpy()
        starts = np.concatenate([[0], np.bincount(labels).cumsum()])
        return labels.argsort(), starts, self.model.templates.cpu().numpy()
