"""From templates to names: the steps that depend on who is enrolled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import require
from ..basics.runtime import inference
from ..models import Recogniser
from ..nn.fuzzy import UNKNOWN, decide
from ..recognition.matches import Candidate, Match
from ..recognition.pipeline import Crop, require_finite
from ..store.roster import Roster
from . import calibration, misfiles
from .calibration import Calibration, threshold_for
from .holdout import fitted_copy
from .priors import drop_unsuited_check


@dataclass(frozen=True, eq=False)
class Index:
    """People, their templates, what the model learned of them, and the calibration.

    It never changes, so a question that reads one index gets a consistent answer. Its steps are
    ``match``, ``calibrate`` and ``decide``. ``scores`` joins the first two, and ``answer`` all.
    """

    roster: Roster
    model: Recogniser  # fitted to the roster
    calibration: Calibration | None  # None where nothing needs one
    raw: bool = False  # whether scores and thresholds stay on the model's own scale

    @classmethod
    def build(
        cls, model: Recogniser, roster: Roster, calibrate: bool = True, checked: int = 0
    ) -> tuple["Index", list[str]]:
        """Fit a copy of ``model``. Also gives warnings of the photos after row ``checked``."""
        require(len(roster), "the gallery is empty: enrol somebody first")
        labels, views = (torch.from_numpy(n.numbers) for n in (roster.people, roster.views))
        with torch.inference_mode(False), inference():
            fitted = fitted_copy(model, roster.templates, labels, views)
            drop_unsuited_check(fitted)
            if not calibrate:
                return cls(roster, fitted, None, raw=True), []
            scale, rows, strangers = calibration.calibrate(fitted)
            warnings = misfiles.warnings(fitted, roster, scale, rows, strangers, checked)
        return cls(roster, fitted, scale), warnings

    @property
    def people(self) -> tuple[str, ...]:
        """The names, in the order of the scores' columns."""
        return self.roster.people.names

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

    def answer(
        self,
        crops: Sequence[Crop],
        templates: Tensor,
        threshold: float,
        top: int = 1,
        claim: str | None = None,
    ) -> list[Match]:
        """A match for each crop. With a ``claim``, it is about that person."""
        raw = self.match(templates)
        scores = self.calibrate(raw)
        values, order = scores.topk(min(top, len(self.people)))
        named = decide(values[:, :1], threshold).ne(UNKNOWN).tolist()
        claimed = None if claim is None else scores[:, self.roster.people.find(claim)].tolist()
        probes = templates.cpu().numpy()
        matches = []
        for row, (labels, best) in enumerate(zip(order.tolist(), values.tolist(), strict=True)):
            ranked = tuple(Candidate(self.people[n], s) for n, s in zip(labels, best, strict=True))
            name, score = ranked[0]
            closest = self._closest_row(probes[row], labels[0])
            missed = not named[row] and claim in (None, name)
            indistinct = missed and self._crowded_out(
                templates[row], closest, raw[row, labels[0], None], threshold
            )
            matches.append(
                Match(
                    person=name if named[row] and claim in (None, name) else None,
                    best_match=name,
                    score=score if claimed is None else claimed[row],
                    threshold=threshold,
                    box=crops[row].box,
                    candidates=ranked,
                    closest_photo=self.roster.photos[closest].name,
                    confidence=crops[row].face.confidence,
                    landmarks=crops[row].face.landmarks,
                    indistinct=indistinct,
                    frame=crops[row].frame,
                )
            )
        return matches

    def threshold_for(self, fpir: float) -> float:
        """The score that a share ``fpir`` of strangers exceed, on this index's own scale."""
        if not self.raw:
            return threshold_for(fpir)
        tail = self.calibration
        require(tail, "fpir needs a calibrated gallery; give a threshold instead")
        assert tail
        if not tail.evidence:
            return torch.finfo(torch.float32).max
        return tail.raw_score(threshold_for(fpir))

    @cached_property
    def _rows_by_person(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows in order of person, where each person's begin, and the templates."""
        labels = self.roster.people.numbers
        starts = np.concatenate([[0], np.bincount(labels).cumsum()])
        return labels.argsort(), starts, self.roster.templates.cpu().numpy()

    def _closest_row(self, template: np.ndarray, label: int) -> int:
        order, starts, templates = self._rows_by_person
        rows = order[starts[label] : starts[label + 1]]
        gaps = templates[rows].astype(template.dtype).reshape(len(rows), -1)
        gaps -= template.ravel()
        return rows[np.argmin([gap @ gap for gap in gaps])]

    def _crowded_out(self, template: Tensor, row: int, raw: Tensor, threshold: float) -> bool:
        """Whether the best ``raw`` score would pass, but for the face's and that row's crowding."""
        with inference():
            lost = self.model.lost_to_crowding(template, row)
        return lost > 0 and bool(decide(self.calibrate(raw + lost), threshold) != UNKNOWN)
