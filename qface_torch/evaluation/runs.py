"""One model, on one data set, under one protocol."""

import json
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..console import track
from ..data.protocols import Protocol
from ..data.samples import Sample
from ..detection import Detect, Detector
from ..errors import QFaceWarning, require, warn
from ..gallery import Gallery
from ..gallery.enrolment import NoSingleFace
from ..gallery.roster import digest_keys
from ..gallery.runtime import batches
from ..models import Recogniser
from ..training.fitting import prepare, require_untrained
from ..training.hardware import Hardware
from ..training.settings import Episodes
from . import metrics
from .probing import probe
from .scores import Outcome, write_scores


@dataclass
class Result:
    """``probes`` matches ``outcomes``, one for one. ``gallery`` is the first repeat's."""

    labels: dict[str, Any]
    gallery: Gallery
    curves: list[Path] = field(default_factory=list)  # the logs that its training wrote
    outcomes: list[Outcome] = field(default_factory=list)
    probes: list[Sample] = field(default_factory=list)
    enrolled: list[list[Sample]] = field(default_factory=list)
    times: dict[str, list[float | None]] = field(
        default_factory=lambda: {"enroll_seconds": [], "probe_ms": []}
    )

    def metrics(self) -> dict[str, Any]:
        """The contents of ``metrics.json``."""
        each = {
            rate: metrics.repeat_rates(self.outcomes, rate) for rate in metrics.RATES
        } | self.times
        return (
            self.labels
            | {name: metrics.mean(values) for name, values in each.items()}
            | {"probes": len(self.outcomes), "no_face": sum(o.score is None for o in self.outcomes)}
            | {"per_repeat": each}
            | {"intervals": {rate: metrics.interval(self.outcomes, rate) for rate in metrics.RATES}}
        )

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_scores(folder / "scores.csv", self.outcomes)
        (folder / "metrics.json").write_text(json.dumps(self.metrics(), indent=2) + "\n")


@dataclass
class Trial:
    """Everything about a run but the model. Repeat i splits with ``seed`` + i."""

    dataset: str
    samples: Sequence[Sample]
    protocol: Protocol = field(default_factory=Protocol)
    detect: Detect = "never"
    repeats: int = 1
    seed: int = 0
    fpir: float = 0.01
    threshold: float | None = None
    calibrate: bool = True
    episodes: Episodes = field(default_factory=Episodes)
    hardware: Hardware = field(default_factory=Hardware)
    logs: Path | None = None
    detector: Detector | None = None  # None is the model's own
    trained_on: np.ndarray = field(default_factory=lambda: digest_keys(()))

    def run(self, name: str, make_model: Callable[[], Recogniser]) -> Result:
        """Fit a fresh model for each repeat, and test it."""
        result, started = None, time.time()
        for repeat in range(self.repeats):
            enrolled, probes = self.protocol.split(self.samples, self.seed + repeat)
            torch.manual_seed(self.seed + repeat)
            with warnings.catch_warnings():
                if repeat or self.hardware.rank:  # once is enough
                    warnings.simplefilter("ignore", QFaceWarning)
                gallery, seconds = self._enrol(make_model(), enrolled, probes, repeat)
            result = result or Result(self._labels(name), gallery)
            self._test(result, gallery, enrolled, probes, seconds)
        assert result
        logs = self.logs.glob("*/metrics.csv") if self.logs else ()
        result.curves = sorted(log for log in logs if log.stat().st_mtime >= started)
        result.gallery.origin = {
            "model": name,
            "protocol": asdict(self.protocol),
            "seed": self.seed,
        }
        return result

    def test(self, name: str, gallery: Gallery) -> Result:
        """Test a gallery that is already fitted, on the first repeat's probes."""
        result = Result(self._labels(name) | {"repeats": 1}, gallery.to(self.hardware.device))
        enrolled, probes = self.protocol.split(self.samples, self.seed)
        require_untrained(gallery.trained_on, self._held_out(enrolled, probes))
        if self.protocol.name == "degraded" and gallery.kind == "crops":
            digests = {photo.digest for photo in gallery.photos}
            require(
                all(digests.intersection(sample.digests()) for sample in enrolled),
                "protocol=degraded probes with enrolled photos, but the checkpoint holds others",
            )
        self._test(result, gallery, enrolled, probes, None)
        return result

    def _held_out(self, enrolled: list[Sample], probes: list[Sample]) -> list[Sample]:
        """The photos that nothing may be trained on."""
        if self.protocol.name == "holdout":
            return probes
        known = {sample.person for sample in enrolled}
        return [sample for sample in self.samples if sample.person not in known]

    def _labels(self, name: str) -> dict[str, Any]:
        labels = {"dataset": self.dataset, "model": name, "protocol": self.protocol.name}
        return labels | {"repeats": self.repeats, "seed": self.seed}

    def _enrol(
        self, model: Recogniser, enrolled: list[Sample], probes: list[Sample], repeat: int
    ) -> tuple[Gallery, float]:
        # The degraded protocol asks about the enrolled frames, so it takes them as given.
        detect = (
            "never" if self.detect == "auto" and self.protocol.name == "degraded" else self.detect
        )
        held_out = self._held_out(enrolled, probes)
        logs = None if repeat else self.logs
        start = time.perf_counter()
        gallery = Gallery(
            model, detect=detect, detector=self.detector, fpir=self.fpir, calibrate=self.calibrate
        )
        gallery.trained_on = prepare(
            gallery.pipeline,
            enrolled,
            held_out,
            self.trained_on,
            self.episodes,
            self.hardware,
            logs,
            self.seed + repeat,
        )
        if self.threshold is not None:
            gallery.threshold = self.threshold
        gallery.to(self.hardware.device).progress = self._track
        for error in gallery.enroll_samples(enrolled, largest=True, partly=True).refused:
            require(isinstance(error, NoSingleFace), str(error))
            warn(f"not enrolled: {error}")
        require(
            gallery.photos, "no photo to enrol shows a face; for crops, set dataset.detect=never"
        )
        gallery.fit()
        return gallery, time.perf_counter() - start

    def _test(
        self,
        result: Result,
        gallery: Gallery,
        enrolled: list[Sample],
        probes: list[Sample],
        seconds: float | None,
    ) -> None:
        # Whole batches are dealt out in turn, so each is what a single process would have made.
        size, processes = gallery.model.batch_size, self.hardware.devices
        shown = batches(self._track(probes, "probing", len(probes)), size)
        mine = (b for i, b in enumerate(shown) if i % processes == self.hardware.rank)
        shards = self.hardware.gather(
            probe(gallery, mine, len(result.enrolled), self.protocol.name == "holdout")
        )
        for index in range(math.ceil(len(probes) / size)):
            result.outcomes += shards[index % processes][0][index // processes]
        result.probes += probes
        result.enrolled.append(enrolled)
        result.times["enroll_seconds"].append(seconds)
        result.times["probe_ms"].append(1000 * sum(spent for _, spent in shards) / len(probes))

    def _track(self, items: Any, description: str, total: int) -> Any:
        return items if self.hardware.rank or not self.logs else track(items, description, total)
