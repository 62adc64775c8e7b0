"""Models as plain data, for Hydra's options and a ``.qface`` file's metadata alike.

A module is a dict with its class under ``_target_`` and its arguments beside that.
"""

import importlib
import inspect
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from .. import detection, models
from .. import nn as stages
from ..basics.errors import QFaceError, require
from ..nn.stage import Stage, clone, settings

Spec = dict[str, Any]
Maker = Callable[..., nn.Module]
# A user's class, a function that makes the module, a ready module, a dotted name to import, or
# the path of an ONNX file that has moved.
Supplied = type[nn.Module] | Maker | nn.Module | str

# Public names, so that a file outlives any change to the layout behind them.
BUILT_IN: dict[str, type[nn.Module]] = {"torch.nn.Identity": nn.Identity} | {
    f"{package.__name__}.{name}": member
    for package in (stages, models, detection)
    for name, member in inspect.getmembers(package, inspect.isclass)
    if issubclass(member, Stage)
}
_NAMES = {member: name for name, member in BUILT_IN.items()}


def target_of(kind: type[nn.Module]) -> str:
    """What a spec calls the class ``kind``."""
    return _NAMES.get(kind, f"{kind.__module__}.{kind.__qualname__}")


def is_built_in(module: nn.Module) -> bool:
    """Whether ``module`` runs nothing but our own code."""
    return not outside_names(describe(module))


def outside_names(spec: Mapping[str, Any]) -> list[str]:
    """The classes in ``spec`` that are a user's own, or run a user's function or weights."""
    ours = BUILT_IN.get(spec["_target_"]) not in (None, detection.CallableDetector)
    inner = [name for value in spec.values() if _is_spec(value) for name in outside_names(value)]
    return inner if ours else [_last(spec["_target_"]), *inner]


def describe(module: nn.Module) -> Spec:
    """The spec of ``module``. A plain module has arguments only if it lists ``arguments``."""
    arguments = settings(module) if isinstance(module, Stage) else getattr(module, "arguments", {})
    target = target_of(type(module))
    return {"_target_": target} | {name: _plain(value) for name, value in arguments.items()}


def identity(module: nn.Module) -> tuple[Any, ...]:
    """What a model's name on the command line settles: its class, and any outside file's hash."""
    return type(module), *(part.sha256 for part in module.modules() if hasattr(part, "sha256"))


def build(spec: Mapping[str, Any], find: Callable[[str], Maker]) -> nn.Module:
    """The module that ``spec`` describes. ``find`` is asked for each class that is not ours."""
    require("_target_" in spec, f"a stage needs a _target_ that names its class: {dict(spec)}")
    target = str(spec["_target_"])
    arguments = {
        name: build(value, find) if _is_spec(value) else value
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


def candidates(spec: Mapping[str, Any], supplied: Sequence[Supplied]) -> Iterator[nn.Module]:
    """Each module that ``spec`` could mean, given only our classes and those ``supplied``.

    They are matched by their class's name. Several may share one, as two adapters do.
    """
    makers = [_named_maker(item) for item in supplied if not _is_onnx(item)]
    choices = []
    for target in _foreign_targets(spec):
        choices.append([maker for name, maker in makers if name == _last(target)])
        require(
            choices[-1],
            f"needs the class {target}; supply it with "
            f"Gallery.load(path, stages=[{_last(target)}]), --stage {target}, or stages=[{target}]",
        )
    for chosen in itertools.product(*choices):
        remaining = iter(chosen)
        yield build(spec, lambda _, remaining=remaining: next(remaining))  # type: ignore[misc]


def functions(supplied: Sequence[Supplied]) -> dict[str, Any]:
    """Those of ``supplied`` that are neither classes nor modules, by name."""
    plain = [item for item in supplied if not (_is_onnx(item) or isinstance(item, nn.Module))]
    return {name: maker for name, maker in map(_named_maker, plain) if not inspect.isclass(maker)}


def relocated(spec: Spec, supplied: Sequence[Supplied]) -> Spec:
    """``spec``, with its ONNX network at the path that is ``supplied``, if one is."""
    paths = [str(item) for item in supplied if _is_onnx(item)]
    if paths and spec["_target_"] == target_of(stages.OnnxEmbedding):
        return spec | {"path": paths[0]}
    return {k: relocated(v, supplied) if _is_spec(v) else v for k, v in spec.items()}


def essentials(module: nn.Module) -> Spec:
    """The spec of ``module``, less the settings that change no template, or only its framing."""
    harmless = ("min_face", "path", "longer_side", "check", "background", "margin")

    def kept(spec: Spec) -> Spec:
        settings = {k: v for k, v in spec.items() if k not in harmless}
        return {k: kept(v) if _is_spec(v) else v for k, v in settings.items()}

    return kept(describe(module))


def _is_onnx(item: Supplied) -> bool:
    return isinstance(item, str | os.PathLike) and str(item).lower().endswith(".onnx")


def _named_maker(item: Supplied) -> tuple[str, Maker]:
    if isinstance(item, nn.Module):
        return type(item).__name__, lambda **_: clone(item)
    maker = imported(item) if isinstance(item, str) else item
    require(callable(maker), f"{item!r} is not a stage's class, a module or a dotted name")
    return getattr(maker, "__name__", type(maker).__name__), maker


def _foreign_targets(spec: Mapping[str, Any]) -> list[str]:
    """In the order that :func:`build` asks for them."""
    inner = [t for value in spec.values() if _is_spec(value) for t in _foreign_targets(value)]
    return inner if spec["_target_"] in BUILT_IN else [*inner, spec["_target_"]]


def _is_spec(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def _last(target: str) -> str:
    return target.rpartition(".")[2]


def _plain(value: Any) -> Any:
    if isinstance(value, nn.Module):
        return describe(value)
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
