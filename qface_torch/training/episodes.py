"""End-to-end training: enrol a few people, identify other photos of them, follow the gradient."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor, nn
from torchvision.transforms import v2

from ..errors import QFaceError, require
from ..models import FldaFfnn, Recogniser
from ..nn.stage import clone, forget
from .hardware import Hardware
from .settings import Episodes

DIVERGED = "training diverged; lower episodes.learning_rate"
EPOCH = 25  # steps between checkpoints
FASTER = 5  # the rate of widths and gains, against that of weights


class EpisodeTraining(LightningModule):
    """Each step fits ``model`` to references and scores probes, with gradients through both.

    An episode depends only on the seed, the step and the process, so a resumed run goes on exactly.
    """

    def __init__(
        self,
        model: Recogniser,
        images: Tensor,
        labels: Tensor,
        views: Tensor,
        settings: Episodes,
        seed: int,
        trained_on: Tensor,
    ) -> None:
        super().__init__()
        self.model, self.images, self.views, self.settings, self.seed = (
            model,
            images,
            views,
            settings,
            seed,
        )
        self.photos = [
            rows for p in labels.unique() if len(rows := (labels == p).nonzero()[:, 0]) > 1
        ]
        require(len(self.photos) > 1, "training end to end needs two people with two photos each")
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(settings.sharpness)))
        # A change to all of one person's photos makes a new person; one to a single photo must
        # not change who it is.
        self.new_person = v2.ColorJitter(0.15, 0.15, 0.2, 0.02)
        self.new_photo = v2.RandomHorizontalFlip()
        self.trained_on = trained_on

    def on_train_start(self) -> None:
        """A checkpoint has been restored by now; this run's rate must still count."""
        for group, factor in zip(self.trainer.optimizers[0].param_groups, (1, FASTER), strict=True):
            group["lr"] = factor * self.settings.learning_rate

    def training_step(self, batch: int, index: int) -> Tensor:
        with torch.random.fork_rng(devices=[]):
            step = self.global_step * self.trainer.world_size + self.global_rank
            torch.default_generator.manual_seed(self.seed * 1_000_003 + step)
            images, labels, views, enrolled = (t.to(self.device) for t in self._episode())
        templates = self.model.encode(images)
        self.model.fit(templates[enrolled], labels[enrolled], views[enrolled])
        scores = self.model.score(templates[~enrolled])
        loss = F.cross_entropy(scores * self.log_sharpness.exp(), labels[~enrolled])
        require(loss.isfinite(), DIVERGED)
        right = (scores.argmax(1) == labels[~enrolled]).float().mean()
        if self.logger:
            self.log_dict({"loss": loss, "rank1": right}, prog_bar=True, sync_dist=True)
        return loss

    def configure_optimizers(self) -> Any:
        learned = [p for p in self.parameters() if p.requires_grad]
        # A handful of widths and gains must move further than a network's many weights.
        groups: list[dict[str, Any]] = [
            {"params": [p for p in learned if p.numel() > 3]},
            {"params": [p for p in learned if p.numel() <= 3]},
        ]
        return torch.optim.Adam(groups)  # on_train_start sets the rates

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        weights = {
            f"model.{name}": value for name, value in forget(self.model).state_dict().items()
        }
        checkpoint["state_dict"] |= weights  # the last episode's faces have no place in it
        checkpoint["trained_on"] = self.trained_on

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.trained_on = torch.cat([self.trained_on, checkpoint["trained_on"].cpu()]).unique()

    def _episode(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Images, labels, views, and which are references. Probes prefer an unenrolled view."""
        unseen = torch.randperm(int(self.views.max()) + 1) < 0.4 * (self.views.max() + 1) - 0.01
        images: list[Tensor] = []
        labels, views, enrolled = [], [], []
        for label, person in enumerate(torch.randperm(len(self.photos))[: self.settings.people]):
            rows = self.photos[person]
            rows = rows[(unseen[self.views[rows]] + torch.rand(len(rows))).argsort()]
            references = min(self.settings.references, len(rows) - 1)
            rows = torch.cat([rows[:references], rows[references:][-self.settings.probes :]])
            images += map(self.new_photo, self.new_person(self.images[rows] / 255))
            labels += [label] * len(rows)
            views.append(self.views[rows])
            enrolled.append(torch.arange(len(rows)) < references)
        return torch.stack(images), torch.tensor(labels), torch.cat(views), torch.cat(enrolled)


def train_episodes(
    model: Recogniser,
    images: Tensor,
    labels: Tensor,
    views: Tensor | None = None,
    *,
    settings: Episodes | None = None,
    hardware: Hardware | None = None,
    logs: Path | None = None,
    seed: int = 0,
    trained_on: np.ndarray | None = None,
) -> np.ndarray:
    """Train ``model`` in place on uint8 ``images`` of its size. ``logs`` gets ``last.ckpt``.

    If it fails, ``model`` is as it was. It returns ``trained_on``, the keys of the training photos,
    with those of a run that it resumed.
    """
    settings, hardware = settings or Episodes(), hardware or Hardware()
    views = torch.zeros_like(labels) if views is None else views
    resume = settings.resume
    require(resume is None or Path(resume).is_file(), f"{resume}: no such checkpoint")
    learnable = (
        p.requires_grad and not n.startswith("network.") for n, p in model.named_parameters()
    )
    require(
        any(learnable), f"{type(model).__name__} has nothing to learn from episodes as it is set up"
    )
    student = clone(model).train()
    if isinstance(student, FldaFfnn):  # episodes train its features alone
        student.network = student.check = None
    keys = torch.empty(0, dtype=torch.int64) if trained_on is None else torch.from_numpy(trained_on)
    module = EpisodeTraining(student, images, labels, views, settings, seed, keys)
    steps = settings.steps_for(model) or settings.DEFAULT_STEPS
    options: dict[str, Any] = {
        "max_steps": steps,
        "max_epochs": math.ceil(steps / EPOCH) + bool(resume),
        "gradient_clip_val": 1.0,
    }
    if logs:
        saver = ModelCheckpoint(
            logs, "last", enable_version_counter=False, save_on_train_epoch_end=True
        )
        options["callbacks"] = [saver]
    with torch.enable_grad(), hardware.trainer(logs, **options) as trainer:
        if resume:
            _require_fits(module, resume)
        try:
            trainer.fit(module, range(min(EPOCH, steps)), ckpt_path=resume, weights_only=True)
        except torch.linalg.LinAlgError as error:
            raise QFaceError(DIVERGED) from error
    model.load_state_dict(forget(student).state_dict(), strict=False)
    forget(model).eval().to(hardware.device)
    return module.trained_on.numpy()


def _require_fits(module: nn.Module, checkpoint: str) -> None:
    try:
        module.load_state_dict(torch.load(checkpoint, "cpu", weights_only=True)["state_dict"])
    except Exception as error:  # a damaged archive raises many kinds
        raise QFaceError(
            f"{checkpoint}: is damaged, or is not a checkpoint of this model"
        ) from error
