"""Getting a model ready to enrol: whatever gradient descent it needs, and no more."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..basics.errors import require
from ..data.images import BlankImage
from ..data.samples import Sample
from ..data.sources import samples_in
from ..models import FldaFfnn, Recogniser
from ..recognition import Pipeline
from ..store.roster import digest_keys
from ..training.hardware import Hardware
from ..training.photos import TrainingPhotos
from ..training.settings import Episodes
from .protocols import Split


class Prepared(NamedTuple):
    """What training leaves for the gallery."""

    trained_on: np.ndarray  # the keys of every photo behind the model's weights
    enrolled: TrainingPhotos | None  # the photos to enrol, if training has already cut them out


def trains_network(model: Recogniser) -> bool:
    """Whether fitting ``model`` trains a network, with a trainer that is ours to supply."""
    return isinstance(model, FldaFfnn) and model.needs_trainer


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
    if trains_network(model):
        from ..training.network import NetworkTrainer

        # Of a run's two trainings, the user's options are meant for the episodes.
        own = replace(hardware, options={}) if steps else hardware
        model.trainer = NetworkTrainer(own, logs and logs / "network")  # type: ignore[assignment]
    if not steps:
        require_untrained(trained_on, split.probes)
        return Prepared(trained_on, None)
    from ..training.episodes import train_episodes

    samples = samples_in(Path(episodes.data).expanduser()) if episodes.data else split.enrolled
    photos = TrainingPhotos.read(pipeline, samples)
    if episodes.data:  # enrolment speaks for its own photos
        photos.warn_of_refused()
    trained_on = np.union1d(trained_on, photos.keys())
    require_untrained(trained_on, split.probes)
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
        require_untrained(trained_on, split.probes)
    return Prepared(trained_on, None if episodes.data else photos)


def require_untrained(trained_on: np.ndarray, probes: Sequence[Sample]) -> None:
    """Refuse any of ``probes`` whose key is among those that a model was ``trained_on``."""
    for sample in probes if len(trained_on) else ():
        with suppress(BlankImage):
            trained = np.isin(digest_keys(sample.digests()), trained_on).any()
            require(not trained, f"the probe {sample.name} is one of the model's training photos")
