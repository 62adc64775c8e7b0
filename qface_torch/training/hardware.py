"""Where a job runs: the device, and the processes that share it.

Lightning takes seconds to import, so one process that trains nothing never imports it.
"""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from ..errors import require
from ..nn.stage import Count, check_settings


@dataclass
class Hardware:
    """More than one of ``devices`` means one process each, joined by Lightning's DDP strategy."""

    accelerator: Literal["cpu", "gpu"] = "cpu"
    devices: Count = 1

    def __post_init__(self) -> None:
        check_settings(self)
        self.rank, self.device = 0, torch.device("cuda" if self.accelerator == "gpu" else "cpu")

    def launch(self) -> None:
        """Start the other processes, if any. Each runs the same command, and arrives here too."""
        if self.accelerator == "gpu":
            found = torch.cuda.device_count()
            require(
                found >= self.devices,
                f"the trainer needs {self.devices} CUDA GPU(s), and found {found}",
            )
        if self.devices > 1:
            with quiet_lightning():
                from lightning.fabric import Fabric

                fabric = Fabric(accelerator=self.accelerator, devices=self.devices, strategy="ddp")
                fabric.launch()
            self.rank, self.device = fabric.global_rank, fabric.device
            torch.set_num_threads(max(1, (os.cpu_count() or 1) // self.devices))

    def gather(self, value: Any) -> list[Any]:
        """Every process's ``value``, in the order of their ranks."""
        values = [value] * self.devices
        if self.devices > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def trainer(self, logs: Path | None, **options: Any) -> Iterator[Any]:
        """A Lightning trainer on this hardware. With ``logs``, it shows progress and logs there."""
        with quiet_lightning():
            from lightning.pytorch import Trainer
            from lightning.pytorch.loggers import CSVLogger
            from lightning.pytorch.strategies import DDPStrategy

            # Fitted buffers differ in shape between processes, and a stage may sit a step out.
            ddp = {"broadcast_buffers": False, "find_unused_parameters": True}
            yield Trainer(
                accelerator=self.accelerator,
                devices=self.devices,
                strategy=DDPStrategy(**ddp) if self.devices > 1 else "auto",  # type: ignore[arg-type]
                logger=CSVLogger(logs.parent, logs.name, version="") if logs else False,
                enable_progress_bar=logs is not None,
                enable_model_summary=False,
                use_distributed_sampler=False,
                log_every_n_steps=1,
                enable_checkpointing="callbacks" in options,
                **options,
            )


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's tips, and its advice on data loaders that we do not use."""
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        logging.disable(logging.NOTSET)
