"""Reconciling a job's settings with those of the ``.qface`` file that it is given."""

from pathlib import Path
from typing import Any

from .config import Job
from .detection import kind_for
from .errors import require, warn
from .gallery import Gallery, specs

Values = dict[str, Any]
Given = set[str] | frozenset[str]  # the settings that the user chose, by their dotted names


def supplied(job: Job, values: Values) -> list[str]:
    """The user's classes: those in ``stages``, and any that the command names as a stage."""
    stages = [values["preprocess"], values["model"], *values["model"].values()]
    named = [
        stage["_target_"] for stage in stages if isinstance(stage, dict) and "_target_" in stage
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
    for key in sorted(given):
        path = key.split(".")
        if path[0] in own:
            asked, held = (
                _at(v, path if len(path) > 1 else [key, "_target_"]) for v in (values, own)
            )
            same = asked == held or isinstance(asked, dict) or path[-1] == "name"
            require(same, f"{key} is {held} in the .qface file, and cannot be changed")
    return own


def as_trained(gallery: Gallery, values: Values, given: Given) -> Values:
    """The data set, protocol and seed of a checkpoint, less whatever the user chose instead."""
    detect = kind_for(values["dataset"].get("detect", "auto"))
    require(
        detect in (None, gallery.kind),
        f"dataset.detect cannot change a checkpoint of {gallery.kind}",
    )
    require(
        "calibrate" not in given or values["calibrate"] == gallery.calibrated,
        "calibrate= cannot change a checkpoint; use weights= to enrol afresh",
    )
    if values["repeats"] > 1:
        warn("a checkpoint holds the first repeat's model, so only that repeat is tested")
    seed = values["seed"] if "seed" in given else gallery.origin.get("seed", values["seed"])
    restored = {"repeats": 1, "seed": seed}
    for group in ("dataset", "protocol"):
        trained = gallery.origin.get(group)
        if trained and (group not in given or trained["name"] == values[group]["name"]):
            chosen = {k: v for k, v in values[group].items() if f"{group}.{k}" in given}
            restored[group] = trained | chosen
    return restored


def _at(tree: Any, path: list[str]) -> Any:
    for name in path:
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree
