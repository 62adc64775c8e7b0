"""Where a job runs: the device, the processes that share it, and what its trainers are given.

Lightning takes seconds to import, so one process that trains nothing never imports it.
"""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from ..basics.errors import require
from ..nn.stage import Count, check_settings


@dataclass
class Hardware:
    """The ``trainer`` and ``logger`` sections of a job.

    Args:
        devices: more than one means a process for each, joined by Lightning's DDP strategy.
        options: any other arguments of Lightning's ``Trainer``. A mapping with a ``_target_`` is
            built afresh for each trainer.
        logger: such a mapping, for a logger beside the CSV file that the report reads.
    """

    accelerator: Literal["cpu", "gpu"] = "cpu"
    devices: Count = 1
    options: dict = field(default_factory=dict)
    logger: dict | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        require(
            self.options.get("num_nodes", 1) == 1,
            "trainer.num_nodes must be 1: a run's processes share one machine",
        )
        self.rank = 0
        self.device = torch.device("cuda" if self.accelerator == "gpu" else "cpu")

    @property
    def sets_length(self) -> bool:
        """Whether ``options`` say how long to train, in place of our own default."""
        return "max_steps" in self.options or "max_epochs" in self.options

    def launch(self) -> None:
        """Refuse what Lightning would, and start any other processes, which arrive here too."""
        if self.accelerator == "gpu":
            found = torch.cuda.device_count()
            require(
                found >= self.devices,
                f"the trainer needs {self.devices} CUDA GPU(s), and found {found}",
            )
        if self.options or self.logger:
            from .trainers import check_options

            check_options(self)
        if self.devices > 1:
            from .trainers import start_processes

            self.rank, self.device = start_processes(self)
            torch.set_num_threads(max(1, (os.cpu_count() or 1) // self.devices))

    def gather(self, value: Any) -> list[Any]:
        """Every process's ``value``, in the order of their ranks."""
        values = [value] * self.devices
        if self.devices > 1:
            torch.distributed.all_gather_object(values, value)
        return values
