"""The time that a run spends on gradient descent, which is no part of its time to enrol."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from ... import training
from ...training.hardware import Hardware


@dataclass
class Stopwatch:
    """The total time of the blocks that it has timed; None before the first."""

    seconds: float | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds = (self.seconds or 0) + time.perf_counter() - start

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # a gallery fits copies of its model, which must all report here


@dataclass
class TimedNetworkTrainer:
    """A ``NetworkTrainer`` on a stopwatch, which also takes the time to import Lightning."""

    stopwatch: Stopwatch
    hardware: Hardware
    logs: Path | None

    def __call__(self, network: nn.Module, inputs: Tensor, labels: Tensor, quiet: bool) -> None:
        with self.stopwatch.running():
            training.NetworkTrainer(self.hardware, self.logs)(network, inputs, labels, quiet)
