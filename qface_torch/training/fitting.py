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

    ``held_out`` is read only to refuse weights that were trained on any of it.
    """
    if isinstance(model, FldaFfnn) and model.needs_trainer:
        from .network import NetworkTrainer

        model.trainer = NetworkTrainer(hardware, logs and logs / "network")
    if not episodes.steps_for(model):
        return require_untaught(model, held_out)
    from .episodes import train_episodes

    samples = samples_in(Path(episodes.data).expanduser()) if episodes.data else enrolled
    kind = kind_for(detect) or guess_kind(samples, cascade_detector)
    found = []
    for sample in samples:
        with suppress(NoSingleFace):
            found.append(enrolment_crop(sample, kind, cascade_detector, model.size, False))
    require(found, "no photo to train on shows a face; for crops, set dataset.detect=never")
    photos, crops = zip(*found, strict=True)
    keys = torch.tensor([_key(photo.digest) for photo in photos])
    model.taught = torch.cat([model.taught.cpu(), keys])
    require_untaught(model, held_out)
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
    if episodes.resume:  # which brought the photos of its own run
        require_untaught(model, held_out)


def require_untaught(model: Recogniser, probes: Sequence[Sample]) -> None:
    """Refuse any of ``probes`` that trained the weights of ``model``."""
    taught = set(model.taught.tolist())
    for sample in probes if taught else ():
        with suppress(BlankImage):
            trained = _key(sample.read().digest()) in taught
            require(not trained, f"the probe {sample.name} is one of the model's training photos")


def _key(digest: str) -> int:
    return int(digest[:15], 16)
