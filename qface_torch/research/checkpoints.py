"""Reconciling a job's settings with those of the ``.qface`` file that it is given."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..basics.errors import require, warn
from ..detection import kind_for
from ..gallery import Gallery
from ..models import MODELS
from ..store import specs
from .config import Job
from .datasets import Manifest, Orl
from .overrides import Given, Values, value_at, within

AFRESH = "use weights= to enrol afresh"


def supplied(job: Job, values: Values) -> list[str]:
    """The user's classes: those in ``stages``, and any that the command names as a stage."""
    stages = [values["preprocess"], values["detector"], values["model"], *values["model"].values()]
    named = [
        stage["_target_"] for stage in stages if isinstance(stage, dict) and stage.get("_target_")
    ]
    return [target for target in (*map(str, job.stages), *named) if target not in specs.BUILT_IN]


def anchored(dataset: Values) -> Values:
    """A data set's settings, with paths that hold from any folder."""
    paths = {key: dataset[key] for key in ("root", "file") if dataset.get(key) is not None}
    return dataset | {key: str(Path(str(p)).expanduser().resolve()) for key, p in paths.items()}


def model_of(gallery: Gallery, values: Values, given: Given) -> Values:
    """The file's ``model`` and ``preprocess``. The command may repeat them, but not change them."""
    spec = specs.describe(gallery.pipeline.model)
    own = {"preprocess": spec.pop("preprocess"), "model": spec}
    chosen = within(given, "preprocess") + within(given, "model")
    _require_unchanged([key for key in chosen if key != "model.name"], values, own)
    name = values["model"]["name"]
    if "model" in given and name != gallery.origin.get("model"):
        # Presets of one class differ in their settings. A plain class's name settles its stages.
        settings = [key for key in _leaves(values["model"], "model") if key != "model.name"]
        if name in MODELS and not gallery.origin:
            settings = [key for key in settings if key.endswith("._target_")]
        _require_unchanged(settings, values, own)
    return own


def model_name(gallery: Gallery, file: str, values: Values, given: Given) -> str:
    """What results call the model in ``file``."""
    if "model.name" in given:
        return str(values["model"]["name"])
    return gallery.origin.get("model", Path(file).stem)


def as_trained(gallery: Gallery, values: Values, given: Given) -> Values:
    """The data set, protocol and seed of a checkpoint, less whatever the user chose instead."""
    require(
        "dataset" in gallery.origin or names_data(values, given),
        f"{values['checkpoint']}: does not say what to test it on; "
        "add dataset=folder dataset.root=PHOTOS, or dataset=manifest dataset.file=FILE.csv",
    )
    _require_same_pipeline(gallery, values, given)
    if values["repeats"] > 1:
        warn("a checkpoint holds the first repeat's model, so only that repeat is tested")
    seed = values["seed"] if "seed" in given else gallery.origin.get("seed", values["seed"])
    restored = {"repeats": 1, "seed": seed}
    for group in ("dataset", "protocol"):
        trained = gallery.origin.get(group)
        if trained and (group not in given or trained["name"] == values[group]["name"]):
            chosen = {k: v for k, v in values[group].items() if f"{group}.{k}" in given}
            restored[group] = trained | chosen
    _require_no_new_split(gallery, values | restored, given)
    return restored


def repeats_training(gallery: Gallery, values: Values) -> bool:
    """Whether ``values`` ask for the very test that followed the checkpoint's training."""
    asked = values | {"dataset": anchored(values["dataset"])}
    return all(asked[key] == gallery.origin.get(key) for key in ("dataset", "protocol", "seed"))


def names_data(values: Values, given: Given) -> bool:
    """Whether the data set was chosen, on the command line or in a config, or is the default."""
    return "dataset" in given or values["dataset"]["name"] != Orl.name


def _require_same_pipeline(gallery: Gallery, values: Values, given: Given) -> None:
    require(
        kind_for(values["dataset"].get("detect", "auto")) in (None, gallery.kind),
        f"dataset.detect cannot change a checkpoint of {gallery.kind}; {AFRESH}",
    )
    require(
        "calibrate" not in given or values["calibrate"] == gallery.calibrated,
        f"calibrate= cannot change a checkpoint; {AFRESH}",
    )
    if values["detector"]["_target_"]:
        own = {"detector": specs.describe(gallery.detector)}
        _require_unchanged(within(given, "detector"), values, own, f"; {AFRESH}")


def _require_no_new_split(gallery: Gallery, values: Values, given: Given) -> None:
    for key in ("protocol.strangers", "protocol.train_per_person"):
        require(
            key not in given or value_at(values, key) == value_at(gallery.origin, key),
            f"{key} cannot change whom a checkpoint has enrolled; {AFRESH}",
        )
    seed = values["seed"]
    new_seed = "seed" in given and seed != gallery.origin.get("seed")
    if new_seed and values["protocol"]["name"] == "holdout":
        require(
            anchored(values["dataset"]) != gallery.origin.get("dataset")
            or values["dataset"]["name"] == Manifest.name,
            f"seed={seed} would probe the checkpoint with enrolled photos, "
            f"which holdout forbids; {AFRESH}",
        )
        warn("seed has no effect: every photo that the checkpoint has not enrolled is a probe")


def _require_unchanged(keys: Iterable[str], asked: Values, held: Values, advice: str = "") -> None:
    """A key that chooses from a group, as ``model`` does, is compared by its class alone."""
    for key in keys:
        for leaf in _leaves(value_at(asked, key), key) if "." in key else [f"{key}._target_"]:
            require(
                value_at(asked, leaf) == value_at(held, leaf),
                f"{leaf.removesuffix('._target_')} is {value_at(held, leaf)} in the .qface file, "
                f"and cannot be changed{advice}",
            )


def _leaves(value: Any, key: str) -> list[str]:
    """The dotted name of each setting in ``value``, which is itself called ``key``."""
    if not isinstance(value, dict):
        return [key]
    return [leaf for name, inner in value.items() for leaf in _leaves(inner, f"{key}.{name}")]
