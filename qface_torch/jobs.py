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
from .checkpoints import Given, anchored, as_trained, model_of, supplied
from .config import Job, make_dataset, make_detector, make_model, section
from .console import one_line_errors, print_table, say
from .data.protocols import Protocol
from .errors import QFaceError, require
from .evaluation.runs import Result, Trial
from .evaluation.summary import STANDIN, headline, title
from .gallery import Gallery, storage
from .gallery.sealing import key_from
from .training.hardware import Hardware
from .training.settings import Episodes

SECTIONS = ("model", "preprocess", "protocol", "trainer", "dataset", "detector", "episodes")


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
        require(
            runtime.mode != RunMode.MULTIRUN or not Path(cfg.output_dir, "metrics.json").exists(),
            f"{cfg.output_dir}: holds a run of an earlier sweep; choose another output_dir",
        )
        given = {override.lstrip("+~").split("=")[0] for override in runtime.overrides.task}
        train(cfg, given) if name == "train" else evaluate(cfg, given)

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


def train(cfg: DictConfig, given: Given = frozenset()) -> Result:
    """Fit the model, test it, and save the first repeat's as ``model.qface``."""
    values = config.plain(cfg)
    job = _job(values)
    require(not job.checkpoint, "checkpoint= is for evaluate; to go on from a file, use weights=")
    require(not job.experiment, "experiment= is for evaluate")
    file = Path(job.output_dir, "model.qface")
    if file.exists():  # find out now, rather than after training, if it may not be replaced
        require(
            storage.read(file, key_from(None)).metadata["origin"],
            f"{file}: holds enrolments made since it was trained; choose another output_dir",
        )
    trial = _trial(job, values)
    result = _fit_and_test(job, trial, values, given)
    if not trial.hardware.rank:
        result.gallery.origin["dataset"] = anchored(values["dataset"])
        file.parent.mkdir(parents=True, exist_ok=True)
        result.gallery.save(file)
        _publish(result, job, values)
        print(f"Model: {file}")
    return result


def evaluate(cfg: DictConfig, given: Given = frozenset()) -> Result:
    """Test a model, fitting it first unless it is a checkpoint; or run an experiment.

    ``given`` names the settings that the user chose, which win over a checkpoint's own.
    """
    values = config.plain(cfg)
    job = _job(values)
    if job.checkpoint:
        require(not job.experiment, "an experiment fits its own models, so it takes no checkpoint=")
        gallery = Gallery.load_source(job.checkpoint, stages=supplied(job, values))
        name = gallery.origin.get("model", Path(job.checkpoint).stem)
        values |= model_of(gallery, values, given) | as_trained(gallery, values, given)
        fpir = job.fpir if "fpir" in given else None
        gallery.threshold = gallery.snapshot(fpir=fpir, threshold=job.threshold).threshold
        trial = _trial(job := _job(values), values)
        result = trial.test(name, gallery)
    elif job.experiment:
        from .experiments import run_experiment

        trial = _trial(job, values)
        result = run_experiment(job.experiment, trial, values, Path(job.output_dir))
    else:
        result = _fit_and_test(job, trial := _trial(job, values), values, given)
    if not trial.hardware.rank:
        _publish(result, job, values)
    return result


def _job(values: dict[str, Any]) -> Job:
    return section(Job, {name: value for name, value in values.items() if name not in SECTIONS})


def _trial(job: Job, values: dict[str, Any]) -> Trial:
    dataset, protocol = (
        make_dataset(anchored(values["dataset"])),
        section(Protocol, values["protocol"]),
    )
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
    logs, detector = Path(job.output_dir, "logs"), make_detector(values["detector"])
    return Trial(dataset.label, samples, protocol, detect, *options, logs, detector)


def _fit_and_test(job: Job, trial: Trial, values: dict[str, Any], given: Given) -> Result:
    if not job.weights:
        return trial.run(
            values["model"]["name"], lambda: make_model(values["model"], values["preprocess"])
        )
    source = Gallery.load_source(job.weights, stages=supplied(job, values))
    values |= model_of(source, values, given)
    if trial.episodes.steps is None and not (trial.episodes.data or trial.episodes.resume):
        trial = replace(trial, episodes=replace(trial.episodes, steps=0))
    trial = replace(trial, trained_on=source.trained_on, detector=trial.detector or source.detector)
    return trial.run(
        source.origin.get("model", Path(job.weights).stem), lambda: source.pipeline.model
    )


def _publish(result: Result, job: Job, values: dict[str, Any]) -> None:
    from .evaluation.report import write_report

    chosen = HydraConfig.get().overrides.task if HydraConfig.initialized() else []
    result.labels["overrides"] = [o for o in chosen if not o.startswith("output_dir=")]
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
