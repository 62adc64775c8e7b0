"""Getting a model ready to enrol: whatever gradient descent it needs, and no more."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from ..data.images import BlankImage
from ..data.samples import Sample
from ..data.sources import samples_in
from ..detection import Detect, cascade_detector, guess_kind, kind_for
from ..errors import require
from ..gallery.enrolment import NoSingleFace, enrolment_crop, numbered
from ..models import FldaFfnn, Recogniser
from .hardware import Hardware
from .settings import Episodes


def prepare(
    model: Recogniser,
    enrolled: Sequence[Sample],
    held_out: Sequence[Sample],
    detect: Detect,
    episodes: Episodes,
    hardware: Hardware,
    logs: Path | None,
    seed: int,
) -> None:
    """Hand ``model`` its trainer, and train it on episodes if it has weights to learn.

    ``held_out`` is read only to refuse training data that holds any of it.
    """
    if isinstance(model, FldaFfnn) and model.needs_trainer:
        from .network import NetworkTrainer

        model.trainer = NetworkTrainer(hardware, logs and logs / "network")
    if not episodes.steps_for(model):
        return
    from .episodes import train_episodes

    samples = samples_in(Path(episodes.data).expanduser()) if episodes.data else enrolled
    kind = kind_for(detect) or guess_kind(samples, cascade_detector)
    found = []
    for sample in samples:
        with suppress(NoSingleFace):
            found.append(enrolment_crop(sample, kind, cascade_detector, model.size, False))
    require(found, "no photo to train on shows a face; for crops, set dataset.detect=never")
    photos, crops = zip(*found, strict=True)
    names = {photo.digest: photo.name for photo in photos}
    for sample in held_out:
        with suppress(BlankImage):
            name = names.get(sample.read().digest())
            require(
                name is None, f"the probe {sample.name} is the same photo as the training {name}"
            )
    labels, views = numbered([p.person for p in photos]), numbered([p.view for p in photos])
    train_episodes(
        model,
        torch.stack(crops),
        labels,
        views,
        settings=episodes,
        hardware=hardware,
        logs=logs and logs / "episodes",
        seed=seed,
    )
