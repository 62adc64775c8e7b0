"""Getting a model ready to enrol: whatever gradient descent it needs, and no more."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..data.images import BlankImage
from ..data.samples import Sample
from ..data.sources import samples_in
from ..errors import QFaceError, require
from ..gallery import Pipeline
from ..gallery.enrolment import NoSingleFace, enrolment_crop
from ..gallery.roster import Numbering, digest_keys
from ..models import FldaFfnn
from .hardware import Hardware
from .settings import Episodes


def prepare(
    pipeline: Pipeline,
    enrolled: Sequence[Sample],
    held_out: Sequence[Sample],
    trained_on: np.ndarray,
    episodes: Episodes,
    hardware: Hardware,
    logs: Path | None,
    seed: int,
) -> np.ndarray:
    """Hand the pipeline's model its trainer, and train it on episodes if it has weights to learn.

    It returns ``trained_on``, with the keys of any photos that it trained on. ``held_out`` is read
    only to refuse weights that were trained on any of it.
    """
    model = pipeline.model
    if isinstance(model, FldaFfnn) and model.needs_trainer:
        from .network import NetworkTrainer

        model.trainer = NetworkTrainer(hardware, logs and logs / "network")
    if not episodes.steps_for(model):
        require_untrained(trained_on, held_out)
        return trained_on
    from .episodes import train_episodes

    samples = samples_in(Path(episodes.data).expanduser()) if episodes.data else enrolled
    pipeline = pipeline.settled_by(samples)
    read = pipeline.map(partial(enrolment_crop, pipeline, largest=True), samples)
    for error in read:
        if isinstance(error, QFaceError) and not isinstance(error, NoSingleFace):
            raise error
    found = [pair for pair in read if not isinstance(pair, QFaceError)]
    require(found, "no photo to train on shows a face; for crops, set dataset.detect=never")
    photos = [offer.photo for offer, _ in found]
    trained_on = np.union1d(trained_on, digest_keys(photo.digest for photo in photos))
    require_untrained(trained_on, held_out)
    labels = Numbering().extended([photo.person for photo in photos]).numbers
    views = Numbering().extended([photo.view for photo in photos]).numbers
    trained_on = train_episodes(
        model,
        torch.stack([crop.pixels for _, crop in found]),
        torch.from_numpy(labels),
        torch.from_numpy(views),
        settings=episodes,
        hardware=hardware,
        logs=logs and logs / "episodes",
        seed=seed,
        trained_on=trained_on,
    )
    if episodes.resume:  # which brought the photos of its own run
        require_untrained(trained_on, held_out)
    return trained_on


def require_untrained(trained_on: np.ndarray, probes: Sequence[Sample]) -> None:
    """Refuse any of ``probes`` whose key is among those that a model was ``trained_on``."""
    for sample in probes if len(trained_on) else ():
        with suppress(BlankImage):
            trained = np.isin(digest_keys(sample.digests()), trained_on).any()
            require(not trained, f"the probe {sample.name} is one of the model's training photos")
