"""The two jobs behind ``train.py``, ``evaluate.py``, ``qface train`` and ``qface evaluate``."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from . import config
from .config import Job, make_dataset, make_model, section
from .console import one_line_errors, print_table, say
from .data.protocols import Protocol
from .errors import QFaceError, require
from .evaluation.runs import Result, Trial
from .evaluation.summary import STANDIN, headline, title
from .gallery import Gallery, specs, storage
from .training.hardware import Hardware
from .training.settings import Episodes

SECTIONS = ("model", "preprocess", "protocol", "trainer", "dataset", "episodes")


def run_job(name: str, arguments: Sequence[str] | None = None) -> None:
    """Run ``train`` or ``evaluate`` with Hydra's command line, or with these ``arguments``."""
    command = sys.argv

    @hydra.main(str(config.CONF), name, version_base="1.3")
    @one_line_errors()  # here too, or Hydra adds a line of its own
    def job(cfg: DictConfig) -> None:
        sys.argv = command  # Lightning starts each other process with the whole command
        runtime = HydraConfig.get()
        require(
            runtime.mode != RunMode.MULTIRUN or cfg.trainer.devices == 1,
            "a sweep (-m) cannot use several processes; run each setting on its own",
        )
        cfg.output_dir = runtime.runtime.output_dir
        given = {override.lstrip("+~").split("=")[0] for override in runtime.overrides.task}
        train(cfg) if name == "train" else evaluate(cfg, given)

    config.register()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us
    sys.argv = command if arguments is None else [command[0], *arguments]
    with one_line_errors():
        try:
            job()
        except (HydraException, OmegaConfBaseException) as error:
            raise QFaceError(_hydra_cause(error)) from error
        finally:
            sys.argv = command


def train(cfg: DictConfig) -> Result:
    """Fit the model, test it, and save the first repeat's as ``model.qface``."""
    values = config.plain(cfg)
    job = _job(values)
    require(not job.checkpoint, "checkpoint= is for evaluate; to go on from a file, use weights=")
    require(not job.experiment, "experiment= is for evaluate")
    file = Path(job.output_dir, "model.qface")
    if file.exists():  # find out now, rather than after training, if it may not be replaced
        require(
            storage.read(file).metadata["origin"],
            f"{file}: holds enrolments made since it was trained; choose another output_dir",
        )
    trial = _trial(job, values)
    result = _fit_and_test(job, trial, values)
    if not trial.hardware.rank:
        result.gallery.origin["dataset"] = values["dataset"]
        file.parent.mkdir(parents=True, exist_ok=True)
        result.gallery.save(file)
        _publish(result, job, values)
        print(f"Model: {file}")
    return result


def evaluate(cfg: DictConfig, given: set[str] | frozenset[str] = frozenset()) -> Result:
    """Test a model, fitting it first unless it is a checkpoint; or run an experiment.

    ``given`` names the settings that the user chose, which win over a checkpoint's own.
    """
    values = config.plain(cfg)
    job = _job(values)
    if job.checkpoint:
        require(not job.experiment, "an experiment fits its own models, so it takes no checkpoint=")
        gallery = Gallery.load(job.checkpoint, stages=_supplied(job, values))
        name = gallery.origin.get("model", Path(job.checkpoint).stem)
        values |= _as_trained(values, gallery.origin, given) | {
            "model": specs.describe(gallery.model)
        }
        gallery.threshold = gallery.choose_threshold(
            job.fpir if "fpir" in given else None, job.threshold
        )
        trial = _trial(job := _job(values), values)
        result = trial.test(name, gallery)
    elif job.experiment:
        from .experiments import run_experiment

        trial = _trial(job, values)
        result = run_experiment(job.experiment, trial, values, Path(job.output_dir))
    else:
        result = _fit_and_test(job, trial := _trial(job, values), values)
    if not trial.hardware.rank:
        _publish(result, job, values)
    return result


def _job(values: dict[str, Any]) -> Job:
    return section(Job, {name: value for name, value in values.items() if name not in SECTIONS})


def _trial(job: Job, values: dict[str, Any]) -> Trial:
    dataset, protocol = make_dataset(values["dataset"]), section(Protocol, values["protocol"])
    hardware, episodes = section(Hardware, values["trainer"]), section(Episodes, values["episodes"])
    if not (job.checkpoint or job.weights):
        make_model(values["model"], values["preprocess"])  # refuse a bad setting before any work
    samples = dataset.samples()
    protocol.split(samples, job.seed)
    hardware.launch()
    if dataset.label == "mpik-standin" and not hardware.rank:
        say(STANDIN)
    detect: Any = getattr(dataset, "detect", "never")
    options = (job.repeats, job.seed, job.fpir, job.threshold, job.calibrate, episodes, hardware)
    return Trial(dataset.label, samples, protocol, detect, *options, Path(job.output_dir, "logs"))


def _fit_and_test(job: Job, trial: Trial, values: dict[str, Any]) -> Result:
    if not job.weights:
        return trial.run(
            values["model"]["name"], lambda: make_model(values["model"], values["preprocess"])
        )
    source = Gallery.load(job.weights, stages=_supplied(job, values))
    values["model"] = specs.describe(source.model)
    trial = replace(trial, episodes=replace(trial.episodes, steps=trial.episodes.steps or 0))
    return trial.run(source.origin.get("model", Path(job.weights).stem), source.model.spare)


def _as_trained(
    values: dict[str, Any], origin: dict[str, Any], given: set[str] | frozenset[str]
) -> dict[str, Any]:
    """The data set, protocol and seed of a checkpoint, less whatever the user chose instead."""
    restored = {
        "repeats": 1,
        "seed": values["seed"] if "seed" in given else origin.get("seed", values["seed"]),
    }
    for group in ("dataset", "protocol"):
        trained = origin.get(group)
        if trained and (group not in given or trained["name"] == values[group]["name"]):
            chosen = {k: v for k, v in values[group].items() if f"{group}.{k}" in given}
            restored[group] = trained | chosen
    return restored


def _supplied(job: Job, values: dict[str, Any]) -> list[str]:
    """The user's classes: those in ``stages``, and any that the command names as a stage."""
    stages = [values["preprocess"], values["model"], *values["model"].values()]
    named = [
        stage["_target_"] for stage in stages if isinstance(stage, dict) and "_target_" in stage
    ]
    return [target for target in (*map(str, job.stages), *named) if target not in specs.BUILT_IN]


def _publish(result: Result, job: Job, values: dict[str, Any]) -> None:
    from .evaluation.report import write_report

    folder, figures = Path(job.output_dir), result.metrics()
    result.write(folder)
    shown = values | {"dataset": values["dataset"] | {"name": figures["dataset"]}}
    OmegaConf.save(OmegaConf.create(shown), folder / "config.yaml")
    if not job.experiment:  # an experiment has written its own
        write_report(result, folder)
        print_table(*headline(figures), title(figures))
    print(f"Report: {folder / 'report.html'}")


def _hydra_cause(error: Exception) -> str:
    lines = [line.strip() for line in str(error).split("Config search path")[0].splitlines()]
    return " ".join(line for line in lines if line and not line.startswith("See http"))
