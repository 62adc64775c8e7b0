"""Models as plain data, for Hydra's options and a ``.qface`` file's metadata alike.

A module is a dict with its class under ``_target_`` and its arguments beside that.
"""

import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import nn

from .. import models
from .. import nn as stages
from ..errors import QFaceError, require
from ..nn.stage import Stage, settings

Spec = dict[str, Any]
Maker = Callable[..., nn.Module]
# A user's class, a function that makes the module, a ready module, or a dotted name to import.
Supplied = type[nn.Module] | Maker | nn.Module | str

# Public names, so that a file outlives any change to the layout behind them.
BUILT_IN: dict[str, type[nn.Module]] = {"torch.nn.Identity": nn.Identity} | {
    f"{package.__name__}.{name}": member
    for package in (stages, models)
    for name, member in inspect.getmembers(package, inspect.isclass)
    if issubclass(member, Stage)
}
_NAMES = {member: name for name, member in BUILT_IN.items()}


def describe(module: nn.Module) -> Spec:
    """The spec of ``module``. A plain module has arguments only if it lists ``arguments``."""
    kind = type(module)
    arguments = settings(module) if isinstance(module, Stage) else getattr(module, "arguments", {})
    target = _NAMES.get(kind, f"{kind.__module__}.{kind.__qualname__}")
    return {"_target_": target} | {name: _plain(value) for name, value in arguments.items()}


def build(spec: Mapping[str, Any], find: Callable[[str], Maker]) -> nn.Module:
    """The module that ``spec`` describes. ``find`` is asked for each class that is not ours."""
    require("_target_" in spec, f"a stage needs a _target_ that names its class: {dict(spec)}")
    target = str(spec["_target_"])
    arguments = {
        name: build(value, find) if isinstance(value, Mapping) and "_target_" in value else value
        for name, value in spec.items()
        if name != "_target_"
    }
    maker = BUILT_IN.get(target) or find(target)
    try:
        module = maker(**arguments)
    except TypeError as error:
        raise QFaceError(f"cannot build {target}: {error}") from error
    require(isinstance(module, nn.Module), f"{target} is not a torch.nn.Module")
    if not isinstance(module, Stage) and not hasattr(module, "arguments"):
        object.__setattr__(module, "arguments", arguments)
    return module


def imported(target: str) -> Maker:
    """Import a dotted name. Only for names that the user gave, never for those in a file."""
    module, _, name = target.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise QFaceError(f"cannot import {target}: {error}") from error


def among(supplied: Iterable[Supplied]) -> Callable[[str], Maker]:
    """A ``find`` for :func:`build` that knows only what the user supplies, by its class's name."""
    makers: dict[str, Maker] = {}
    for item in supplied:
        if isinstance(item, nn.Module):
            makers[type(item).__name__] = lambda _ready=item, **_: _ready
        else:
            maker = imported(item) if isinstance(item, str) else item
            makers[maker.__name__] = maker

    def find(target: str) -> Maker:
        name = target.rpartition(".")[2]
        require(
            name in makers,
            f"needs the class {target}; supply it with Gallery.load(path, stages=[{name}]), "
            f"--stage {target}, or stages=[{target}]",
        )
        return makers[name]

    return find


def _plain(value: Any) -> Any:
    if isinstance(value, nn.Module):
        return describe(value)
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
