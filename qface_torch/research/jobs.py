"""The two jobs behind ``train.py``, ``evaluate.py``, ``qface train`` and ``qface evaluate``."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..basics.errors import Code, QFaceError, require, warn
from ..console import one_line_errors, say
from ..gallery import Gallery
from ..store import storage
from ..store.sealing import key_from
from ..training.groups import parameter_groups
from ..training.settings import Episodes
from . import config, overrides
from .checkpoints import (
    anchored,
    as_trained,
    model_name,
    model_of,
    names_data,
    repeats_training,
    supplied,
)
from .config import Job, make_dataset, make_detector, make_hardware, make_model, section
from .evaluation.results import Result
from .evaluation.runs import Trial
from .evaluation.summary import STANDIN, paper_facts
from .outputs import print_facts, provenance, publish, record
from .overrides import Given, Values
from .protocols import Protocol

SECTIONS = (
    "model",
    "preprocess",
    "protocol",
    "trainer",
    "logger",
    "dataset",
    "detector",
    "episodes",
)
# What the scripts add to an error of the library, by its code.
ADVICE: dict[Code, str] = {
    "no_face": "for crops, set dataset.detect=never",
    "needs_key": "give it in QFACE_KEY",
    "needs_stage": "supply it with stages=[MODULE.CLASS]",
    "needs_detector": "supply it with stages=[MODULE.FUNCTION]",
    "needs_network": "if it has moved, give it with stages=[FILE.onnx]",
    "no_weights": "`qface download DIR` fills one",
    "bad_weights": "run `qface download` on that folder",
}


def run_job(name: str, arguments: Sequence[str] | None = None) -> None:
    """Run ``train`` or ``evaluate`` with Hydra's command line, or with these ``arguments``."""
    command = sys.argv

    @hydra.main(str(config.CONF), name, version_base="1.3")
    def job(cfg: DictConfig) -> None:
        # A parallel launcher pickles this function, and runs it in a process of its own.
        sys.argv = command  # Lightning starts each other process with the whole command
        with one_line_errors(ADVICE):  # here too, or Hydra adds a line of its own
            _run_one(name, cfg)
            sys.stdout.flush()  # a worker lives on, and is killed if another run fails

    config.register()
    OmegaConf.register_new_resolver("run_name", _run_name, replace=True)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves errors to us
    sys.argv = command if arguments is None else [command[0], *arguments]
    with one_line_errors(ADVICE):
        try:
            job()
        except (HydraException, OmegaConfBaseException) as error:
            raise QFaceError(_hydra_cause(error)) from error
        finally:
            sys.argv = command


def _run_one(name: str, cfg: DictConfig) -> None:
    """Run the command's one job, or one of its sweep."""
    launched = HydraConfig.get()
    if launched.runtime.cwd not in sys.path:
        sys.path.append(launched.runtime.cwd)  # for a user's stage; last, so it hides no package
    sweeping = launched.mode == RunMode.MULTIRUN
    require(
        not sweeping or cfg.trainer.devices == 1,
        "each run of a sweep (-m) takes one device; "
        "for runs side by side, add hydra/launcher=joblib in place of trainer=ddp",
    )
    cfg.output_dir = launched.runtime.output_dir
    require(
        not sweeping or not Path(cfg.output_dir, "metrics.json").exists(),
        f"{cfg.output_dir}: holds a run of an earlier sweep; choose another output_dir",
    )
    given = {override.lstrip("+~").split("=")[0] for override in launched.overrides.task}
    train(cfg, given) if name == "train" else evaluate(cfg, given)


def train(cfg: DictConfig, given: Given = frozenset()) -> Result:
    """Fit the model, test it, and save the first repeat's as ``model.qface``."""
    values = config.plain(cfg)
    job = _job(values)
    require(not job.checkpoint, "checkpoint= is for evaluate; to go on from a file, use weights=")
    require(not job.experiment, "experiment= is for evaluate")
    overrides.refuse_contradictions(job, values, given)
    file = Path(job.output_dir, "model.qface")
    if file.exists():  # find out now, rather than after training, if it may not be replaced
        require(
            storage.read(file, key_from(None))[0].settings["origin"],
            f"{file}: holds enrolments made since it was trained; choose another output_dir",
        )
    trial, result = _fit_and_test(job, values, given)
    if not trial.hardware.rank:
        overrides.warn_of_no_detection(result.gallery, values["dataset"], given)
        result.gallery.origin["dataset"] = anchored(values["dataset"])
        file.parent.mkdir(parents=True, exist_ok=True)
        result.gallery.save(file)
        publish(result, values, Path(job.output_dir))
        print(f"Model: {file}")
    return result


def evaluate(cfg: DictConfig, given: Given = frozenset()) -> Result:
    """Test a model, fitting it first unless it is a checkpoint; or run an experiment.

    ``given`` names the settings that the user chose, which win over a checkpoint's own.
    """
    values = config.plain(cfg)
    job = _job(values)
    overrides.refuse_contradictions(job, values, given)
    if job.experiment:
        return _experiment(job, values, given)
    trial, result = (_test_checkpoint if job.checkpoint else _fit_and_test)(job, values, given)
    if not trial.hardware.rank:
        overrides.warn_of_no_detection(result.gallery, values["dataset"], given)
        publish(result, values, Path(job.output_dir))
    return result


def _job(values: Values) -> Job:
    job = section(Job, {name: value for name, value in values.items() if name not in SECTIONS})
    folder = Path(job.output_dir)
    experiment = (folder / "metrics.json").exists() and any(folder.glob("runs/*/metrics.json"))
    require(
        job.experiment or not experiment,
        f"{folder}: holds an experiment; choose another output_dir",
    )
    return job


def _trial(job: Job, values: Values, given: Given) -> Trial:
    overrides.refuse_other_data(values["dataset"], given)
    dataset = make_dataset(anchored(values["dataset"]))
    trial = Trial(
        dataset=dataset.label,
        samples=(),
        protocol=section(Protocol, values["protocol"]),
        detect=getattr(dataset, "detect", "never"),
        repeats=job.repeats,
        seed=job.seed,
        fpir=job.fpir,
        threshold=job.threshold,
        calibrate=job.calibrate,
        episodes=section(Episodes, values["episodes"]),
        hardware=make_hardware(values["trainer"], values.get("logger", {})),
        logs=Path(job.output_dir, "logs"),
        detector=make_detector(values["detector"]),
    )
    trial.samples = dataset.samples()  # last, so that a bad setting is refused before any work
    if not job.checkpoint:
        trial.protocol.split(trial.samples, job.seed)
    trial.hardware.launch()
    if not trial.hardware.rank:
        overrides.warn_of_unused(job, trial, given)
        if dataset.label == "mpik-standin":
            say(STANDIN)
    return trial


def _fit_and_test(job: Job, values: Values, given: Given) -> tuple[Trial, Result]:
    if job.weights:
        return _enrol_afresh(job, values, given)
    fresh_model = partial(make_model, values["model"], values["preprocess"])
    model, name = fresh_model(), values["model"]["name"]
    require(
        not name.endswith("_learned") or parameter_groups(model)["weights"],
        f"these options replace the learned stage of {name}; start from the model without _learned",
    )
    trial = _trial(job, values, given)
    overrides.warn_of_no_training(trial, model, given)
    return trial, trial.run(name, fresh_model)


def _opened(file: str, job: Job, values: Values, given: Given) -> tuple[Gallery, str]:
    """The gallery in ``file``, and its model's name. ``values`` take that model's settings."""
    gallery = Gallery.load_source(file, stages=supplied(job, values))
    name = model_name(gallery, file, values, given)
    values |= model_of(gallery, values, given)
    return gallery, name


def _enrol_afresh(job: Job, values: Values, given: Given) -> tuple[Trial, Result]:
    source, name = _opened(str(job.weights), job, values, given)
    if not names_data(values, given) and source.origin.get("dataset") != anchored(
        values["dataset"]
    ):
        warn(f"weights= takes only the model of {job.weights}; with no dataset=, ORL is used")
    trial = _trial(job, values, given)
    if trial.episodes.steps is None and not (trial.episodes.data or trial.episodes.resume):
        trial.episodes = replace(trial.episodes, steps=0)
    trial.trained_on = source.trained_on
    trial.detector = trial.detector or source.detector
    trial.aligner = source.pipeline.aligner
    overrides.warn_of_no_training(trial, source.pipeline.model, given)
    return trial, trial.run(name, lambda: source.pipeline.model)


def _test_checkpoint(job: Job, values: Values, given: Given) -> tuple[Trial, Result]:
    gallery, name = _opened(str(job.checkpoint), job, values, given)
    values |= as_trained(gallery, values, given)
    fpir = job.fpir if "fpir" in given else None
    gallery.threshold = gallery.snapshot(fpir=fpir, threshold=job.threshold).threshold
    values |= {"threshold": gallery.threshold, "calibrate": gallery.calibrated}
    trial = _trial(_job(values), values, given)
    overrides.warn_of_no_trainer(trial, "a checkpoint is tested as it is")
    return trial, trial.test(name, gallery, repeats_training(gallery, values))


def _experiment(job: Job, values: Values, given: Given) -> Result:
    from .experiments import run_experiment

    make_model(values["model"], values["preprocess"])  # refuse a bad setting before any work
    trial = _trial(job, values, given)
    if trial.hardware.logger:
        warn("logger has no effect: an experiment keeps no logs of training")
    folder = Path(job.output_dir)
    result = run_experiment(str(job.experiment), trial, values, folder, provenance(values))
    record(result, values, folder)
    print_facts(paper_facts(result.metrics()))
    print(f"Report: {folder / 'report.html'}")
    return result


def _run_name(model: str, *files: str | None) -> str:
    """What a sweep calls a run's folder: the model, unless a file brings its own."""
    return next((Path(str(file)).stem for file in files if file), model)


def _hydra_cause(error: Exception) -> str:
    lines = [line.strip() for line in str(error).split("Config search path")[0].splitlines()]
    return " ".join(line for line in lines if line and not line.startswith("See http"))
