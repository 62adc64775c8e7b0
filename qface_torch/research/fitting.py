"""Getting a model ready to enrol: whatever gradient descent it needs, and no more."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..basics.errors import ignoring, require
from ..data.samples import Sample
from ..data.sources import samples_in
from ..recognition import Pipeline
from ..recognition.subjects import NO_SINGLE_FACE, recorded_subject, training_rows
from ..store.faces import digest_key, joined_keys
from ..training.hardware import Hardware
from ..training.photos import TrainingPhotos
from ..training.settings import Episodes
from .protocols import Split


class Prepared(NamedTuple):
    """What training leaves for the gallery."""

    trained_on: np.ndarray  # the keys of every photo behind the model's weights
    enrolled: TrainingPhotos | None  # the photos to enrol, if training has already cut them out


def prepare(
    pipeline: Pipeline,
    split: Split,
    *,
    trained_on: np.ndarray,
    episodes: Episodes,
    hardware: Hardware,
    logs: Path | None,
    seed: int,
) -> Prepared:
    """Hand the pipeline's model its trainer, and train it on episodes if it has weights to learn.

    The split's probes are read only to refuse weights that were trained on any of them.
    """
    model = pipeline.model
    steps = episodes.steps_for(model)
    if model.needs_trainer:
        from ..training.network import NetworkTrainer

        # Of a run's two trainings, the user's options are meant for the episodes.
        own = replace(hardware, options={}) if steps else hardware
        model.trainer = NetworkTrainer(own, logs and logs / "network")  # type: ignore[assignment]
    if not steps:
        if len(trained_on):
            require_untrained(pipeline.settled_by(split.enrolled), trained_on, split.probes)
        return Prepared(trained_on, None)
    from ..training.episodes import train_episodes

    samples = split.enrolled
    if episodes.data:
        samples = training_rows(samples_in(Path(episodes.data).expanduser()))
    photos = TrainingPhotos.read(pipeline, samples)
    if episodes.data:  # enrolment speaks for its own photos
        photos.warn_of_refused()
    trained_on = joined_keys(trained_on, photos.keys())
    require_untrained(photos.pipeline, trained_on, split.probes)
    trained_on = train_episodes(
        model,
        *photos.tensors(),
        settings=episodes,
        hardware=hardware,
        logs=logs and logs / "episodes",
        seed=seed,
        trained_on=trained_on,
    )
    if episodes.resume:  # which brought the photos of its own run
        require_untrained(photos.pipeline, trained_on, split.probes)
    return Prepared(trained_on, None if episodes.data else photos)


def require_untrained(pipeline: Pipeline, trained_on: np.ndarray, probes: Sequence[Sample]) -> None:
    """Refuse any of ``probes`` whose face is among those that a model was ``trained_on``."""
    for sample in probes if len(trained_on) else ():
        with ignoring("blank_image", *NO_SINGLE_FACE):
            digests = sample.digests(pipeline.read(sample))
            if sample.box or np.isin(list(map(digest_key, digests)), trained_on[:, 0]).any():
                face = recorded_subject(pipeline, sample).new
                trained = face and face.is_among(trained_on)
                require(
                    not trained, f"the probe {sample.name} is one of the model's training photos"
                )
