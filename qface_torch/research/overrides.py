"""Checks that each option of a job means something, so that no run quietly tests another thing.

An option that contradicts another is refused. One that merely does nothing in this run gets a
warning, since a sweep may need it for its other runs.
"""

from collections.abc import Mapping, Set
from typing import Any

from ..basics.errors import require, warn
from ..gallery import Gallery
from ..models import Recogniser
from .config import Job
from .evaluation.runs import Trial

Values = dict[str, Any]
Given = Set[str]  # the settings that the user chose, by their dotted names

PATHS = (
    "checkpoint",
    "weights",
    "dataset.root",
    "dataset.file",
    "episodes.data",
    "episodes.resume",
)


def value_at(tree: Any, key: str) -> Any:
    """The setting with the dotted name ``key``, or None."""
    for name in key.split("."):
        tree = tree.get(name) if isinstance(tree, Mapping) else None
    return tree


def within(given: Given, section: str) -> list[str]:
    """Those of ``given`` that choose ``section``, or anything in it."""
    return sorted(key for key in given if key.split(".")[0] == section)


def refuse_contradictions(job: Job, values: Values, given: Given) -> None:
    """Refuse options that cannot all be obeyed."""
    for key in PATHS:  # as an unset shell variable leaves it
        require(value_at(values, key) != "", f"{key}= is empty; give it a path")
    require("fpir" not in given or job.threshold is None, "give fpir= or threshold=, not both")
    require(
        value_at(values, "episodes.steps") is None or "max_steps" not in values["trainer"],
        "give episodes.steps or trainer.max_steps, not both",
    )
    trains = within(given, "episodes")
    if job.checkpoint:
        require(not trains, "a checkpoint is tested as it is; for episodes, use weights=")
    if job.experiment:
        for option, chosen in {
            "checkpoint=": job.checkpoint,
            "weights=": job.weights,
            "episodes": trains,
            "calibrate=false": not job.calibrate,
        }.items():
            require(not chosen, f"an experiment fits its own models, so it takes no {option}")


def refuse_other_data(dataset: Values, given: Given) -> None:
    """Refuse a setting of real MPIK images for the stand-in, or the reverse."""
    if dataset["name"] != "mpik":
        return
    if dataset["root"] is None:
        require("dataset.pattern" not in given, "dataset.pattern needs dataset.root=FOLDER")
    else:
        for key in ("dataset.people", "dataset.size"):
            require(key not in given, f"{key} is for the stand-in; all of dataset.root is used")


def warn_of_unused(job: Job, trial: Trial, given: Given) -> None:
    """Name the options that do nothing on this data, or under this protocol."""
    holdout = trial.protocol.name == "holdout" and job.experiment != "wong2013"
    if holdout and "protocol.probes" in given:
        warn("protocol.probes has no effect: under holdout, every photo not enrolled is a probe")
    if job.stages and not (job.checkpoint or job.weights):
        warn("stages has no effect without checkpoint= or weights=; name a stage by its _target_")
    if holdout and trial.repeats > 1 and trial.samples[0].split and not trial.protocol.strangers:
        warn("the manifest has its own split, so every repeat enrols and probes the same photos")


def warn_of_no_training(trial: Trial, model: Recogniser, given: Given) -> None:
    """Name a setting of episodes or of the trainer, if there will be none."""
    if trial.episodes.steps_for(model):
        return
    reason = "nothing is trained unless episodes.steps is above 0"
    if unused := [key for key in within(given, "episodes") if key != "episodes.steps"]:
        warn(f"{unused[0]} has no effect: {reason}")
    if not model.needs_trainer:
        warn_of_no_trainer(trial, reason)


def warn_of_no_trainer(trial: Trial, reason: str) -> None:
    """Name the options that only Lightning's trainer reads, in a run that will make none."""
    hardware = trial.hardware
    unused = [f"trainer.{name}" for name in hardware.options] + ["logger"] * bool(hardware.logger)
    if unused and not hardware.rank:
        warn(f"{', '.join(unused)} {'have' if unused[1:] else 'has'} no effect: {reason}")


def warn_of_no_detection(gallery: Gallery, dataset: Values, given: Given) -> None:
    """Say so if a detector was chosen, but the pictures were taken as they are."""
    if within(given, "detector") and gallery.kind == "crops":
        advice = "; set dataset.detect=always" * ("detect" in dataset)
        warn(f"the detector had no effect: the pictures were taken as ready-made crops{advice}")
