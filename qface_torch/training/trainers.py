"""Lightning's ``Trainer``, from our defaults and the user's options."""

import difflib
import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning.fabric import Fabric
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Callback, Checkpoint, ProgressBar
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from ..basics.errors import QFaceError, require
from ..basics.files import replace_file
from .hardware import Hardware


class PrivateCheckpoints(TorchCheckpointIO):
    """Weights that were trained on people's faces are for their owner's eyes only."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        contents = io.BytesIO()
        torch.save(checkpoint, contents)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        replace_file(Path(path), contents.getvalue())


@contextmanager
def lightning_trainer(hardware: Hardware, logs: Path | None, **defaults: Any) -> Iterator[Trainer]:
    """A trainer on ``hardware``. With ``logs``, it shows progress and logs there.

    The user's options win over ``defaults``, but their callbacks and plugins are added to ours.
    """
    with torch.enable_grad(), quiet_lightning():
        trainer = _build(hardware, logs, defaults)
        try:
            yield trainer
        except MisconfigurationException as error:
            raise QFaceError(f"trainer: {_one_line(error)}") from error


def check_options(hardware: Hardware) -> None:
    """Refuse, before any work, options that make no trainer or a logger that cannot be made."""
    known = list(inspect.signature(Trainer).parameters)
    for name in hardware.options:
        hint = "".join(f"; did you mean {n}?" for n in difflib.get_close_matches(name, known, 1))
        require(name in known, f"Lightning's Trainer has no option called {name}{hint}")
    with quiet_lightning():
        _build(hardware, None, {})
        _users_loggers(hardware)


def require_logged(trainer: Trainer, logged: Sequence[str]) -> None:
    """Refuse a callback that watches a metric which this training will never log."""
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        watched = getattr(callback, "monitor", None)
        require(
            watched is None or watched in logged,
            f"{type(callback).__name__} watches {watched}, "
            f"but this training logs only {', '.join(logged)}",
        )


def start_processes(hardware: Hardware) -> tuple[int, torch.device]:
    """Run this command again for each other device. It gives this process's rank and device."""
    with quiet_lightning():
        fabric = Fabric(
            accelerator=hardware.accelerator,
            devices=hardware.devices,
            strategy="ddp",
            plugins=[_own_processes(hardware)],
        )
        fabric.launch()
    return fabric.global_rank, fabric.device


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's tips, and its advice on data loaders that we do not use."""
    banners = (
        "lightning.pytorch.utilities.rank_zero",
        "lightning.fabric",
        "lightning.pytorch.accelerators",
    )
    levels = {logger: logger.level for logger in map(logging.getLogger, banners)}
    try:
        for logger in levels:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _build(hardware: Hardware, logs: Path | None, defaults: Mapping[str, Any]) -> Trainer:
    options = _instantiated(hardware.options, "trainer")
    callbacks = [*defaults.get("callbacks", ()), *_listed(options.pop("callbacks", None))]
    for callback in callbacks:
        require(
            isinstance(callback, Callback),
            f"trainer.callbacks: {callback!r} is not a callback; name its class with _target_",
        )
    if not options.get("enable_checkpointing", True):
        callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
    plugins: list[Any] = [
        _own_processes(hardware),
        PrivateCheckpoints(),
        *_listed(options.pop("plugins", None)),
    ]
    loggers = (
        [CSVLogger(logs.parent, logs.name, version=""), *_users_loggers(hardware)] if logs else []
    )
    # Buffers never need to agree between processes, and a stage may sit a step out.
    ddp: dict[str, Any] = {"broadcast_buffers": False, "find_unused_parameters": True}
    ours = {
        "accelerator": hardware.accelerator,
        "devices": hardware.devices,
        "strategy": DDPStrategy(**ddp) if hardware.devices > 1 else "auto",
        "default_root_dir": logs,
        "logger": loggers,
        "log_every_n_steps": 1,
        "enable_progress_bar": bool(logs) or any(isinstance(c, ProgressBar) for c in callbacks),
        "enable_checkpointing": any(isinstance(c, Checkpoint) for c in callbacks),
        "enable_model_summary": False,
        "use_distributed_sampler": False,
    }
    try:
        return Trainer(**{**ours, **defaults, **options, "callbacks": callbacks}, plugins=plugins)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise QFaceError(f"trainer: {_one_line(error)}") from error


def _own_processes(hardware: Hardware) -> LightningEnvironment:
    """A run starts its own processes, so SLURM's count of tasks and their ranks say nothing."""
    environment = LightningEnvironment()
    if hardware.devices == 1:
        environment.set_global_rank(0)  # only rank 0 writes logs
    return environment


def _users_loggers(hardware: Hardware) -> list[Logger]:
    if hardware.logger is None:
        return []
    logger = _instantiated(hardware.logger, "logger")
    require(isinstance(logger, Logger), f"{hardware.logger['_target_']} is not a Lightning logger")
    return [logger]


def _instantiated(values: Mapping[str, Any], section: str) -> Any:
    """``values``, with an object in place of each mapping that has a ``_target_``."""
    try:
        return instantiate(values, _convert_="all")
    except InstantiationException as error:
        raise QFaceError(f"{section}: {_one_line(error.__cause__ or error)}") from error


def _listed(value: Any) -> list[Any]:
    """One object, a list or a mapping by name, as a list. A null entry has been switched off."""
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    return [item for item in items if item is not None]


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
