"""End-to-end training: enrol a few people, identify other photos of them, follow the gradient."""

import math
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor, nn

from ..basics.errors import QFaceError, require, warn
from ..models import Recogniser
from ..nn.stage import clone, forget, plain_settings
from ..store.faces import face_keys, joined_keys
from .data import EPOCH, Episode, EpisodeData
from .groups import parameter_groups
from .hardware import Hardware
from .settings import Episodes
from .trainers import lightning_trainer, require_logged

DIVERGED = "training diverged; lower episodes.learning_rate"
NO_GAIN = "training never lowered val_loss, so the model keeps the weights that it began with"
GAINS_RATE = 5  # against that of weights: a handful of gains must move further than many weights
PRETRAINED_RATE = 0.1  # against that of random weights, in a model that has both
GRADIENT_CLIP = 1.0
EPOCH_OPTIONS = {"accumulate_grad_batches", "limit_train_batches"}  # change its count of steps
LOGGED = ("loss", "rank1")
VALIDATED = ("val_loss", "val_rank1")


class EpisodeTraining(LightningModule):
    """Each step fits a model to references and scores probes, with gradients through both.

    It logs ``loss``, ``rank1``, ``val_loss`` and ``val_rank1``. When ``fit`` ends, it holds the
    weights that had the lowest ``val_loss``, which may be those that it started with.

    Args:
        model: is copied, and never changed. :meth:`trained_model` gives the result.
        settings: their ``learning_rate``, ``sharpness`` and ``anchor`` count here.

    Attributes:
        trained_on: the keys of the photos behind the weights, with those of any resumed run.

    Example:
        >>> from lightning.pytorch import Trainer
        >>> from qface_torch.models import QFace
        >>> model, faces = QFace(), torch.randint(256, (8, 3, 112, 96), dtype=torch.uint8)
        >>> module = EpisodeTraining(model)
        >>> trainer = Trainer(accelerator="cpu", max_steps=1, barebones=True)
        >>> trainer.fit(module, EpisodeData(faces, torch.arange(8) // 2, model=model))
        >>> type(module.trained_model()).__name__
        'QFace'
    """

    def __init__(self, model: Recogniser, settings: Episodes | None = None) -> None:
        super().__init__()
        require(
            any(parameter_groups(model).values()),
            f"{type(model).__name__} has nothing to learn from episodes as it is set up",
        )
        self.recipe = (settings or Episodes()).recipe_for(model)
        self.model = forget(clone(model)).train()
        self.left_out = {name: getattr(self.model, name) for name in model.stages_fitted_later}
        for name in self.left_out:
            setattr(self.model, name, None)
        trained = {p for group in parameter_groups(self.model).values() for p in group}
        self.frozen = [
            name
            for name, p in self.model.named_parameters()
            if p.requires_grad and p not in trained
        ]
        for name in self.frozen:  # which spares their gradients
            self.model.get_parameter(name).requires_grad_(False)
        # In a list, so that it is no part of this module's weights or checkpoints.
        self._starting_model = [clone(self.model).eval()] if self.recipe.anchor else []
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(self.recipe.sharpness)))
        self.trained_on = face_keys()
        self.best_weights: dict[str, Tensor] = {}
        self.best_loss = math.inf
        self.strict_loading = False  # a checkpoint need not list the buffers, which are empty
        self._validated: list[Tensor] = []
        self._best_are_untrained = False

    def trained_model(self) -> Recogniser:
        """A copy of the model with the weights as they are now, ready for a ``Gallery``."""
        model = clone(self.model)
        for name in self.frozen:
            model.get_parameter(name).requires_grad_(True)
        for name, stage in self.left_out.items():
            setattr(model, name, stage and clone(stage))
        return model.float().eval()

    def setup(self, stage: str) -> None:
        require(
            self.trainer.precision not in ("16-true", "bf16-true"),
            f"precision {self.trainer.precision} rounds a step of the weights away; use bf16-mixed",
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self._groups())

    def on_train_start(self) -> None:
        """Measure the weights to beat: the starting ones, or the best of a resumed run."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        require(isinstance(data, EpisodeData), "give Trainer.fit an EpisodeData to train on")
        self.trained_on = joined_keys(self.trained_on, data.trained_on)
        if self.trainer.ckpt_path:  # which restored the rates of its own run
            restored = self.trainer.optimizers[0].param_groups
            for theirs, ours in zip(restored, self._groups(), strict=True):
                theirs["lr"] = ours["lr"]
        self._best_are_untrained = self.global_step == 0 and not self.best_weights
        episodes = data.val_dataloader()
        if not (len(episodes) and self.trainer.enable_validation):
            self.best_weights = {}
            return
        self.best_weights = self.best_weights or self._weights()
        best = clone(self.model).eval()
        best.load_state_dict(self.best_weights, strict=False)
        count = int(sum(self.trainer.num_val_batches)) or len(episodes)  # limit_val_batches
        with torch.no_grad(), self.trainer.precision_plugin.forward_context():
            metrics = _means([self._validate(best, episode) for episode in islice(episodes, count)])
        self.best_loss = metrics["val_loss"]
        for logger in self.loggers if self.global_step == 0 else ():
            logger.log_metrics(metrics, step=0)

    def training_step(self, episode: Episode, index: int) -> Tensor:
        templates = self._encode(self.model, episode)
        loss, rank1 = self._identify(self.model, templates, episode, self.log_sharpness.exp())
        for start in self._starting_model:
            with torch.no_grad():
                anchors = self._encode(start.to(self.log_sharpness), episode)
            loss = loss + self.recipe.anchor * drift(templates, anchors, episode.labels)
        require(loss.isfinite(), DIVERGED)
        self._log({"loss": loss, "rank1": rank1})
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which validates, even in the middle of an epoch

    def validation_step(self, episode: Episode, index: int) -> None:
        self._validated.append(self._validate(self.model, episode))

    def on_validation_epoch_end(self) -> None:
        metrics = _means(self._validated)
        self._validated.clear()
        self._log(metrics)
        competing = self.best_weights and not self.trainer.sanity_checking
        if competing and metrics["val_loss"] < self.best_loss:
            self.best_loss = metrics["val_loss"]
            self.best_weights = self._weights()
            self._best_are_untrained = False

    def on_train_end(self) -> None:
        if self.best_weights:
            self._restore_best()
        require(all(p.isfinite().all() for p in self.parameters()), DIVERGED)
        self.model.after_training(self.trainer.datamodule.val_dataloader())  # type: ignore[attr-defined]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["trained_on"] = torch.from_numpy(self.trained_on)
        checkpoint["best_weights"] = self.best_weights

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        require(self.fits(checkpoint), "the checkpoint is not one of this model")
        if "trained_on" in checkpoint:
            self.trained_on = joined_keys(self.trained_on, checkpoint["trained_on"].cpu().numpy())
        self.best_weights = checkpoint.get("best_weights", {})

    def fits(self, checkpoint: dict[str, Any]) -> bool:
        """Whether ``checkpoint`` holds weights of just the names and shapes that this has."""
        ours, theirs = (
            {name: value.shape for name, value in state.items() if value.numel()}
            for state in (self.state_dict(), checkpoint["state_dict"])
        )
        return ours == theirs

    def _restore_best(self) -> None:
        """A warning from a hook itself would count as Lightning's, and be silenced with them."""
        self.model.load_state_dict(self.best_weights, strict=False)
        if self._best_are_untrained:
            warn(NO_GAIN)

    def _encode(self, model: Recogniser, episode: Episode) -> Tensor:
        """Templates in the precision of the weights, whatever autocasting made of them."""
        return model.encode(episode.images.to(self.log_sharpness)).to(self.log_sharpness)

    def _identify(
        self, model: Recogniser, templates: Tensor, episode: Episode, sharpness: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """The cross-entropy of an episode's probes, and the share of them that rank first."""
        _, labels, views, enrolled = episode
        try:
            with torch.autocast(self.device.type, enabled=False):  # the solves need every digit
                model.fit(templates[enrolled], labels[enrolled], views[enrolled])
                scores = model.score(templates[~enrolled])
        except torch.linalg.LinAlgError as error:
            raise QFaceError(DIVERGED) from error
        finally:
            forget(model)  # so that no checkpoint ever holds a face
        truth = labels[~enrolled]
        right = (scores.argmax(1) == truth).to(scores.dtype)
        return F.cross_entropy(scores * sharpness, truth), right.mean()

    def _validate(self, model: Recogniser, episode: Episode) -> Tensor:
        """The sharpness stays as it began, so that only better weights can lower the loss."""
        episode = self.transfer_batch_to_device(episode, self.device, 0)
        templates = self._encode(model, episode)
        return torch.stack(self._identify(model, templates, episode, self.recipe.sharpness))

    def _log(self, metrics: dict[str, Any]) -> None:
        self.log_dict(metrics, prog_bar=True, logger=bool(self.logger), sync_dist=True)

    def _weights(self) -> dict[str, Tensor]:
        state = self.model.state_dict()
        return {k: value.to("cpu", copy=True) for k, value in state.items() if k not in self.frozen}

    def _groups(self) -> list[dict[str, Any]]:
        """The optimiser's parameter groups, each with its rate."""
        groups = parameter_groups(self.model)
        rate = self.recipe.learning_rate
        rated = [
            {"params": groups["weights"] or groups["pretrained"], "lr": rate},
            {"params": [self.log_sharpness, *groups["gains"]], "lr": GAINS_RATE * rate},
        ]
        if groups["weights"] and groups["pretrained"]:
            rated.append({"params": groups["pretrained"], "lr": PRETRAINED_RATE * rate})
        return rated


class LastCheckpoint(ModelCheckpoint):
    """A class of its own, since Lightning refuses two alike, and the user may add one."""


def drift(templates: Tensor, anchors: Tensor, labels: Tensor) -> Tensor:
    """The mean of (1 − cosine)² between each template and the mean of its person's ``anchors``."""
    anchors = anchors.flatten(1)
    sums = torch.zeros_like(anchors).index_add_(0, labels, anchors)
    return (1 - F.cosine_similarity(templates.flatten(1), sums[labels])).square().mean()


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
    """Train ``model`` in place, as the scripts do. If that fails, ``model`` is as it was.

    Args:
        images, labels, views, seed, trained_on: as :class:`EpisodeData` takes them.
        logs: a folder for ``metrics.csv`` and ``last.ckpt``.

    Returns:
        ``trained_on``, with the keys of the photos of any run that it resumed.
    """
    settings = settings or Episodes()
    settings = replace(settings, steps=settings.steps or None)  # this call asks for training
    hardware = hardware or Hardware()
    module = EpisodeTraining(model, settings)
    if settings.resume:
        _require_resumable(module, Path(settings.resume))
    data = EpisodeData(
        images, labels, views, model=model, settings=settings, seed=seed, trained_on=trained_on
    )
    options: dict[str, Any] = {"gradient_clip_val": GRADIENT_CLIP, "num_sanity_val_steps": 0}
    if settings.steps or not hardware.sets_length:
        steps = module.recipe.steps
        # The steps end the run. The epochs are for the progress bar, where they can be known.
        unknown = settings.resume or EPOCH_OPTIONS & hardware.options.keys()
        options |= {"max_steps": steps, "max_epochs": -1 if unknown else math.ceil(steps / EPOCH)}
    if not data.validation_people:
        options["limit_val_batches"] = 0
    if logs:
        saver = LastCheckpoint(
            logs, "last", enable_version_counter=False, save_on_train_epoch_end=True
        )
        options["callbacks"] = [saver]
    with lightning_trainer(hardware, logs, **options) as trainer:
        require_logged(trainer, LOGGED + VALIDATED if data.validation_people else LOGGED)
        trainer.fit(module, data, ckpt_path=settings.resume, weights_only=True)
    trained = module.trained_model()
    forget(model).load_state_dict(trained.state_dict())
    for name, value in plain_settings(trained).items():  # which ``after_training`` may have changed
        setattr(model, name, value)
    model.eval().to(hardware.device)
    return module.trained_on


def _means(results: list[Tensor]) -> dict[str, float]:
    """The validation metrics, from each episode's loss and rank-1 rate."""
    return dict(zip(VALIDATED, torch.stack(results).mean(0).tolist(), strict=True))


def _require_resumable(module: EpisodeTraining, file: Path) -> None:
    require(file.is_file(), f"{file}: no such checkpoint")
    problem = f"{file}: is damaged, or is not a checkpoint of this model"
    try:
        fits = module.fits(torch.load(file, "cpu", weights_only=True))
    except Exception as error:  # a damaged archive raises many kinds
        raise QFaceError(problem) from error
    require(fits, problem)
