"""Training the FFNN of ``model=flda_ffnn``."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from .hardware import Hardware
from .trainers import lightning_trainer, require_logged

STEPS = 20  # in an epoch
OBSERVERS = ("callbacks", "profiler", "logger", "enable_progress_bar", "enable_model_summary")


class NetworkTraining(LightningModule):
    """Full-batch steps on noisy copies of the inputs.

    Every process draws the same noise and takes its own slice, so that their mean gradient is
    the gradient of a single process.
    """

    def __init__(self, network: Any, inputs: Tensor, labels: Tensor) -> None:
        super().__init__()
        self.network = network
        self.inputs = inputs.cpu()
        self.labels = labels.cpu()
        self.random = torch.Generator().manual_seed(network.seed)

    def training_step(self, batch: int, index: int) -> Tensor:
        noise = torch.randn(self.inputs.shape, generator=self.random) / self.inputs.shape[1] ** 0.5
        share = slice(self.global_rank, None, self.trainer.world_size)
        inputs = F.normalize(self.inputs + self.network.noise * noise)[share]
        weight = next(self.parameters())
        losses = self.network.loss(inputs.to(weight), self.labels[share].to(self.device))
        loss = losses.sum() * self.trainer.world_size / len(self.labels)
        self.log("loss", loss, prog_bar=True, logger=bool(self.logger), sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.network.learning_rate)


@dataclass
class NetworkTrainer:
    """What ``FldaFfnn.trainer`` wants. With ``logs``, it shows progress and logs its curve.

    The network has an output for each enrolled person, so nobody else can validate it.
    """

    hardware: Hardware = field(default_factory=Hardware)
    logs: Path | None = None

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None:
        hardware = self.hardware
        if quiet:  # calibration's networks are trained alike, but nobody watches them
            options = {k: v for k, v in hardware.options.items() if k not in OBSERVERS}
            hardware = replace(hardware, options=options)
        epochs = -1 if hardware.sets_length else network.epochs
        with lightning_trainer(
            hardware, None if quiet else self.logs, max_epochs=epochs
        ) as trainer:
            require_logged(trainer, ["loss"])
            trainer.fit(NetworkTraining(network.train(), inputs, labels), range(STEPS))
        network.eval().to(inputs)  # Lightning leaves it on the CPU, in the trainer's precision
