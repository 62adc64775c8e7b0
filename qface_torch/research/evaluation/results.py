"""What a run found."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...data.samples import Sample
from ...gallery import Gallery
from . import metrics
from .scores import Outcome, write_scores


@dataclass
class Result:
    """A finished run.

    Attributes:
        labels: what was run; they head ``metrics.json``.
        gallery: the first repeat's.
        samples: the whole data set.
        enrolled: for each repeat, the samples that were offered for enrolment.
        probes: of every repeat. ``outcomes`` matches them, one for one.
        times: ``train_seconds``, ``enroll_seconds`` and ``probe_ms``, for each repeat.
        curves: the logs that its training wrote.
    """

    labels: dict[str, Any]
    gallery: Gallery
    samples: Sequence[Sample]
    enrolled: list[list[Sample]]
    probes: list[Sample]
    outcomes: list[Outcome]
    times: dict[str, list[float | None]]
    curves: list[Path] = field(default_factory=list)

    def metrics(self) -> dict[str, Any]:
        """The contents of ``metrics.json``. The figures are computed only once."""
        return self.labels | self._figures

    def write(self, folder: Path) -> None:
        """Write ``scores.csv`` and ``metrics.json``."""
        folder.mkdir(parents=True, exist_ok=True)
        write_scores(folder / "scores.csv", self.outcomes)
        (folder / "metrics.json").write_text(json.dumps(self.metrics(), indent=2) + "\n")

    @cached_property
    def _figures(self) -> dict[str, Any]:
        each = {rate: metrics.repeat_rates(self.outcomes, rate) for rate in metrics.RATES}
        each |= {"eer": metrics.repeat_equal_error_rates(self.outcomes)} | self.times
        return {name: metrics.mean(values) for name, values in each.items()} | {
            "probes": len(self.outcomes),
            "no_face": sum(o.score is None for o in self.outcomes),
            "counts": self._counts(),
            "per_repeat": each,
            "intervals": {rate: metrics.interval(self.outcomes, rate) for rate in metrics.RATES},
        }

    def _counts(self) -> dict[str, int]:
        """People and photos: in the data set and, for the first repeat, enrolled and probed."""
        known = [o.person for o in self.outcomes if o.enrolled and not o.repeat]
        strangers = [o.person for o in self.outcomes if not o.enrolled and not o.repeat]
        return {
            "people": len({sample.person for sample in self.samples}),
            "photos": len(self.samples),
            "enrolled_people": len(self.gallery.people),
            "enrolled_photos": len(self.gallery.photos),
            "known_people": len(set(known)),
            "known_probes": len(known),
            "strangers": len(set(strangers)),
            "stranger_probes": len(strangers),
        }
