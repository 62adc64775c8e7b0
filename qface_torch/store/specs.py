"""Stages as plain data, for Hydra's options and a ``.qface`` file's settings alike.

A *spec* is a dict with a module's class under ``_target_``, and its arguments beside that.
"""

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import nn

from .. import detection, models
from .. import nn as stages
from ..basics.errors import QFaceError, require
from ..nn.stage import Stage, settings

Spec = dict[str, Any]
Maker = Callable[..., nn.Module]

# Our classes by their public names, so that a file outlives any change to the layout behind them.
BUILT_IN: dict[str, type[nn.Module]] = {"torch.nn.Identity": nn.Identity} | {
    f"{package.__name__}.{name}": member
    for package in (stages, models, detection)
    for name, member in inspect.getmembers(package, inspect.isclass)
    if issubclass(member, Stage)
}
TARGETS = {member: name for name, member in BUILT_IN.items()}
# Settings that change no template, or only how it is framed.
INESSENTIAL = ("min_face", "path", "longer_side", "check", "background", "margin")


def describe(module: nn.Module) -> Spec:
    """The spec of ``module``. A plain module has arguments only if it lists ``arguments``."""
    kind = type(module)
    target = TARGETS.get(kind, f"{kind.__module__}.{kind.__qualname__}")
    arguments = settings(module) if isinstance(module, Stage) else getattr(module, "arguments", {})
    return {"_target_": target} | {name: _plain(value) for name, value in arguments.items()}


def build(spec: Mapping[str, Any], find: Callable[[str], Maker]) -> nn.Module:
    """The module that ``spec`` describes. ``find`` is asked for each class that is not ours."""
    require("_target_" in spec, f"a stage needs a _target_ that names its class: {dict(spec)}")
    target = str(spec["_target_"])
    arguments = {k: build(v, find) if is_spec(v) else v for k, v in spec.items() if k != "_target_"}
    maker = BUILT_IN.get(target) or find(target)
    try:
        module = maker(**arguments)
    except TypeError as error:
        raise QFaceError(f"cannot build {target}: {error}") from error
    require(isinstance(module, nn.Module), f"{target} is not a torch.nn.Module")
    if not isinstance(module, Stage) and not hasattr(module, "arguments"):
        object.__setattr__(module, "arguments", arguments)  # for ``describe``, and not as a child
    return module


def imported(target: str) -> Maker:
    """Import a dotted name. Only for names that the user gave, never for those in a file."""
    module, _, name = target.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise QFaceError(f"cannot import {target}: {error}") from error


def parts(spec: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Every spec within ``spec``, and then itself: the order in which :func:`build` makes them."""
    for value in filter(is_spec, spec.values()):
        yield from parts(value)
    yield spec


def class_name(spec: Mapping[str, Any]) -> str:
    return spec["_target_"].rpartition(".")[2]


def outside_names(spec: Mapping[str, Any]) -> list[str]:
    """The classes in ``spec`` that are a user's own, or run a user's function or weights."""
    outside = (None, detection.CallableDetector)
    return [class_name(part) for part in parts(spec) if BUILT_IN.get(part["_target_"]) in outside]


def identity(module: nn.Module) -> list[str]:
    """What a model's name on the command line settles: its class, and its weights' hashes."""
    spec = describe(module)
    return [spec["_target_"], *(part["sha256"] for part in parts(spec) if "sha256" in part)]


def essentials(spec: Spec) -> Spec:
    """``spec``, less the settings in which two galleries may differ and still be merged."""
    return {k: essentials(v) if is_spec(v) else v for k, v in spec.items() if k not in INESSENTIAL}


def is_spec(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def _plain(value: Any) -> Any:
    if isinstance(value, nn.Module):
        return describe(value)
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
