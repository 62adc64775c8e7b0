"""One model, on one data set, under one protocol."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ... import training
from ...basics.errors import PoorPhotoWarning, QFaceWarning, require, warn
from ...basics.runtime import batches
from ...basics.text import counted
from ...console import track
from ...data.samples import Sample
from ...data.sources import samples_in
from ...detection import Aligner, Detect, Detector
from ...gallery import Gallery
from ...models import Recogniser
from ...recognition.subjects import NO_SINGLE_FACE, training_rows
from ...store.faces import face_keys, joined_keys
from ...training.hardware import Hardware
from ...training.photos import TrainingPhotos
from ...training.settings import Episodes
from ..papers import attribution
from ..protocols import Protocol, Split
from .probing import probe
from .results import Result
from .saved import original_split, require_untrained, split_around
from .scores import Outcome
from .timing import Stopwatch, TimedNetworkTrainer


class Repeat(NamedTuple):
    """What one split gave."""

    split: Split
    outcomes: list[Outcome]
    probe_ms: float
    enroll_seconds: float | None = None
    train_seconds: float | None = None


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
    aligner: Aligner | None = None
    trained_on: np.ndarray = field(default_factory=face_keys)

    def run(self, name: str, make_model: Callable[[], Recogniser]) -> Result:
        """Fit a fresh model for each repeat, and test it."""
        started = time.time()
        first, repeat = self._repeat(0, make_model, quiet=self.hardware.rank > 0)
        others = (self._repeat(n, make_model, quiet=True)[1] for n in range(1, self.repeats))
        result = self._result(name, first, [repeat, *others])
        logs = self.logs.glob("*/metrics.csv") if self.logs else ()
        result.curves = sorted(log for log in logs if log.stat().st_mtime >= started)
        first.keeps_thumbnails = True  # of whoever is enrolled later
        first.origin = {"model": name, "protocol": asdict(self.protocol), "seed": self.seed}
        return result

    def test(self, name: str, gallery: Gallery, trained_here: bool = False) -> Result:
        """Test a gallery that is already fitted, on the photos that it has not enrolled.

        If it was ``trained_here``, by the first repeat of this trial, it gets that repeat's probes.
        """
        arguments = (gallery, self.samples, self.protocol, self.seed)
        split = (trained_here and original_split(*arguments)) or split_around(*arguments)
        require_untrained(
            gallery.pipeline, gallery.trained_on, self._held_out(split, set(gallery.people))
        )
        gallery.to(self.hardware.device)
        return self._result(name, gallery, [self._probe(gallery, split, 0)])

    def _repeat(
        self, number: int, make_model: Callable[[], Recogniser], quiet: bool
    ) -> tuple[Gallery, Repeat]:
        split = self.protocol.split(self.samples, self.seed + number)
        torch.manual_seed(self.seed + number)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PoorPhotoWarning)  # a test takes its photos as they are
            if quiet:  # once is enough
                warnings.simplefilter("ignore", QFaceWarning)
            model, descent, start = make_model(), Stopwatch(), time.perf_counter()
            gallery = self._enrol(model, split, number, descent)
            enrolling = time.perf_counter() - start - (descent.seconds or 0)
        repeat = self._probe(gallery, split, number)
        return gallery, repeat._replace(enroll_seconds=enrolling, train_seconds=descent.seconds)

    def _held_out(self, split: Split, known: set[str]) -> list[Sample]:
        """The photos that nothing may be trained on."""
        if self.protocol.name == "holdout":
            return split.probes
        return [sample for sample in self.samples if sample.person not in known]

    def _result(self, name: str, gallery: Gallery, repeats: list[Repeat]) -> Result:
        labels = {"dataset": self.dataset, "model": name, "protocol": self.protocol.name}
        return Result(
            labels=labels
            | {"repeats": len(repeats), "seed": self.seed, "paper": attribution(gallery)},
            gallery=gallery,
            samples=self.samples,
            enrolled=[repeat.split.enrolled for repeat in repeats],
            probes=[sample for repeat in repeats for sample in repeat.split.probes],
            outcomes=[outcome for repeat in repeats for outcome in repeat.outcomes],
            times={
                "train_seconds": [repeat.train_seconds for repeat in repeats],
                "enroll_seconds": [repeat.enroll_seconds for repeat in repeats],
                "probe_ms": [repeat.probe_ms for repeat in repeats],
            },
        )

    def _enrol(self, model: Recogniser, split: Split, repeat: int, descent: Stopwatch) -> Gallery:
        # The degraded protocol asks about the enrolled frames, so it takes them as given,
        # unless the model cannot do without a face's landmarks.
        whole = self.protocol.name == "degraded" and model.alignment != "landmarks"
        detect = "never" if whole and self.detect == "auto" else self.detect
        enrolled = split.enrolled
        people = {sample.person for sample in enrolled}
        gallery = Gallery(
            model,
            detect=detect,
            detector=self.detector,
            aligner=self.aligner,
            fpir=self.fpir,
            calibrate=self.calibrate,
            thumbnails=False,
        )
        cut_out = self._train(gallery, enrolled, self._held_out(split, people), repeat, descent)
        if self.threshold is not None:
            gallery.threshold = self.threshold
        gallery.to(self.hardware.device).progress = self._track
        if cut_out:
            enrolment = cut_out.enroll_in(gallery)
        else:
            enrolment = gallery.enroll_samples(enrolled, largest=True, partly=True)
        for error in enrolment.refused:
            require(error.code in NO_SINGLE_FACE, str(error), error.code)
            warn(f"not enrolled: {error}")
        require(gallery.photos, "no photo to enrol shows a face", "no_face")
        if lost := sorted(people.difference(gallery.fit())):
            warn(
                f"{counted(len(lost), 'person')} had no photo that could be enrolled, "
                f"such as {lost[0]}; their probes count as strangers'"
            )
        return gallery

    def _train(
        self,
        gallery: Gallery,
        enrolled: list[Sample],
        held_out: list[Sample],
        repeat: int,
        descent: Stopwatch,
    ) -> TrainingPhotos | None:
        """Whatever gradient descent the model needs. It gives ``enrolled``, if it cut those out."""
        pipeline, episodes, logs = gallery.pipeline, self.episodes, None if repeat else self.logs
        model, steps = pipeline.model, episodes.steps_for(pipeline.model)
        if model.needs_trainer:
            # Of a run's two trainings, the user's options are meant for the episodes.
            own = replace(self.hardware, options={}) if steps else self.hardware
            model.trainer = TimedNetworkTrainer(descent, own, logs and logs / "network")  # type: ignore[assignment]
        gallery.trained_on = self.trained_on
        if not steps:
            if len(self.trained_on):
                require_untrained(pipeline.settled_by(enrolled), self.trained_on, held_out)
            return None
        if episodes.data:
            with descent.running():
                rows = training_rows(samples_in(Path(episodes.data).expanduser()))
                photos = TrainingPhotos.read(pipeline, rows)
            photos.warn_of_refused()
        else:  # enrolment takes these crops too, and speaks for its own photos
            photos = TrainingPhotos.read(pipeline, enrolled)
        gallery.trained_on = joined_keys(self.trained_on, photos.keys())
        require_untrained(photos.pipeline, gallery.trained_on, held_out)
        began = [weight.detach().to("cpu", copy=True) for weight in model.parameters()]
        with descent.running():
            gallery.trained_on = training.train_episodes(
                model,
                *photos.tensors(),
                settings=episodes,
                hardware=self.hardware,
                logs=logs and logs / "episodes",
                seed=self.seed + repeat,
                trained_on=gallery.trained_on,
            )
        if episodes.resume:  # which brought the photos of its own run
            require_untrained(photos.pipeline, gallery.trained_on, held_out)
        if all(was.equal(now.cpu()) for was, now in zip(began, model.parameters(), strict=True)):
            gallery.trained_on = self.trained_on  # nothing was gained, so no weight was kept
        return None if episodes.data else photos

    def _probe(self, gallery: Gallery, split: Split, number: int) -> Repeat:
        # Whole batches are dealt out in turn, so each is what a single process would have made.
        probes = split.probes
        size = gallery.model.batch_size
        processes = self.hardware.devices
        shown = batches(self._track(probes, "probing", len(probes)), size)
        mine = (b for i, b in enumerate(shown) if i % processes == self.hardware.rank)
        shards = self.hardware.gather(probe(gallery, mine, number, self.protocol.name == "holdout"))
        outcomes = []
        for index in range(math.ceil(len(probes) / size)):
            outcomes += shards[index % processes][0][index // processes]
        probe_ms = 1000 * sum(spent for _, spent in shards) / len(probes)
        return Repeat(split, outcomes, probe_ms)

    def _track(self, items: Any, description: str, total: int) -> Any:
        return items if self.hardware.rank or not self.logs else track(items, description, total)
