"""Training the FFNN of ``model=flda_ffnn``."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from .hardware import Hardware

STEPS = 20  # in an epoch


class NetworkTraining(LightningModule):
    """Full-batch steps on noisy copies of the inputs.

    Every process draws the same noise and takes its own slice, so that their mean gradient is
    the gradient of a single process.
    """

    def __init__(self, network: Any, inputs: Tensor, labels: Tensor) -> None:
        super().__init__()
        self.network, self.inputs, self.labels = network, inputs.cpu(), labels.cpu()
        self.random = torch.Generator().manual_seed(network.seed)

    def training_step(self, batch: int, index: int) -> Tensor:
        noise = torch.randn(self.inputs.shape, generator=self.random) / self.inputs.shape[1] ** 0.5
        share = slice(self.global_rank, None, self.trainer.world_size)
        inputs = F.normalize(self.inputs + self.network.noise * noise)[share].to(self.device)
        losses = self.network.loss(inputs, self.labels[share].to(self.device))
        loss = losses.sum() * self.trainer.world_size / len(self.labels)
        if self.logger:
            self.log("loss", loss, prog_bar=True, sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.network.learning_rate)


@dataclass
class NetworkTrainer:
    """What ``FldaFfnn.trainer`` wants. With ``logs``, it shows progress and logs its curve."""

    hardware: Hardware = field(default_factory=Hardware)
    logs: Path | None = None

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None:
        logs = None if quiet else self.logs
        with torch.enable_grad(), self.hardware.trainer(logs, max_epochs=network.epochs) as trainer:
            trainer.fit(NetworkTraining(network.train(), inputs, labels), range(STEPS))
        network.eval().to(inputs.device)  # Lightning leaves it on the CPU
