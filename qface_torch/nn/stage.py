"""The base of our modules: a dataclass whose fields are its settings.

Declaring a setting once, as a field, gives its default, its Hydra option and its entry in a
``.qface`` file. A user's stage need not derive from this: any ``nn.Module`` will do.
"""

import copy
import dataclasses
import math
import types
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, Self, TypeVar, dataclass_transform

import numpy as np
import torch
from torch import nn

from ..basics.errors import QFaceError, require

M = TypeVar("M", bound=nn.Module)


@dataclasses.dataclass(frozen=True, repr=False)
class Rule:
    """What a setting must be: in ``words``, for errors and ``help()``, and as a ``test``."""

    words: str
    test: Callable[[Any], bool]

    def __repr__(self) -> str:
        return repr(self.words)


Count = Annotated[int, Rule("a whole number above 0", lambda x: x > 0)]
Natural = Annotated[int, Rule("a whole number, 0 or more", lambda x: x >= 0)]
Positive = Annotated[float, Rule("a number above 0", lambda x: x > 0)]
NonNegative = Annotated[float, Rule("a number, 0 or more", lambda x: x >= 0)]
Fraction = Annotated[float, Rule("a number from 0 to 1", lambda x: 0 <= x <= 1)]
# A stage that a model asks for more than ``forward``. Any module with those methods will do.
Part = Annotated[Any, Rule("a torch.nn.Module", lambda x: isinstance(x, nn.Module))]


def fitted(*, saved: bool = True, init: Literal[False] = False) -> Any:
    """Declare a buffer that ``fit`` fills. One that is not ``saved`` is rebuilt after loading."""
    return dataclasses.field(init=init, metadata={"saved": saved})


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field, fitted))
class Stage(nn.Module):
    """An ``nn.Module`` with checked settings, and buffers whose shapes come from the data."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(eq=False, repr=False)(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A dataclass's __init__ assigns sub-modules, so the module must be ready before it runs.
        self = super().__new__(cls)
        nn.Module.__init__(self)
        for field in dataclasses.fields(typing.cast(Any, cls)):
            if "saved" in field.metadata:
                self.register_buffer(field.name, torch.empty(0), field.metadata["saved"])
        self.register_load_state_dict_pre_hook(_take_buffers)
        return self

    def __post_init__(self) -> None:
        check_settings(self)
        for name, value in settings(self).items():
            if isinstance(value, list):  # as JSON and YAML give it
                setattr(self, name, tuple(value))

    def is_as_published(self) -> bool:
        """Whether its weights are still those that were downloaded, which a file need not hold."""
        return False

    def tuned_part(self) -> nn.Module:
        """The part of it that training end to end may change."""
        return self

    def require_fitted(self) -> None:
        """Refuse to go on while every buffer that ``fit`` fills is still empty."""
        if not any(buffer.numel() for buffer in self.buffers(recurse=False)):
            raise QFaceError(f"{type(self).__name__} has not been fitted: call fit first")

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in plain_settings(self).items())


def settings(owner: Any) -> dict[str, Any]:
    """The arguments that would build the dataclass ``owner`` again."""
    return {f.name: getattr(owner, f.name) for f in dataclasses.fields(owner) if f.init}


def plain_settings(module: nn.Module) -> dict[str, Any]:
    """Those of a stage's settings that are not stages themselves. Other modules declare none."""
    declared = settings(module) if isinstance(module, Stage) else {}
    return {name: value for name, value in declared.items() if not isinstance(value, nn.Module)}


def fitted_names(module: nn.Module, saved: bool | None = None) -> list[str]:
    """The buffers that ``module`` declared with :func:`fitted`: all, or those so ``saved``."""
    fields = dataclasses.fields(typing.cast(Any, module)) if isinstance(module, Stage) else ()
    wanted = (True, False) if saved is None else (saved,)
    return [field.name for field in fields if field.metadata.get("saved") in wanted]


def clone(module: M, shared: Iterable[nn.Module] = ()) -> M:
    """A copy that can be fitted or trained on its own. It holds the very ``shared`` stages."""
    # Fitting replaces buffers, and never writes into them, so the copy can share these too.
    buffers = [getattr(part, name) for part in module.modules() for name in fitted_names(part)]
    return copy.deepcopy(module, {id(item): item for item in (*buffers, *shared)})


def forget(module: M) -> M:
    """Drop, in place, everything about whoever is enrolled. Learned weights stay."""
    for part in module.modules():
        for name in fitted_names(part):
            setattr(part, name, torch.empty(0, device=getattr(part, name).device))
    return module


def check_settings(owner: Any) -> None:
    """Refuse any field of the dataclass ``owner`` that its annotation does not allow."""
    hints = typing.get_type_hints(type(owner), include_extras=True)
    for name, value in settings(owner).items():
        if isinstance(value, np.generic):
            object.__setattr__(owner, name, value := value.item())
        allowed, wanted = _conforms(value, hints[name])
        require(allowed, f"{type(owner).__name__}: {name} must be {wanted}, not {value!r}")


def _take_buffers(stage: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Before ``load_state_dict``, which would refuse a buffer of another shape."""
    for name, buffer in list(stage.named_buffers(recurse=False)):
        if prefix + name in state:
            setattr(stage, name, state[prefix + name].to(buffer.device))


def _conforms(value: Any, hint: Any) -> tuple[bool, str]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        kind, rule = arguments
        return _conforms(value, kind)[0] and rule.test(value), rule.words
    if origin is Literal:
        return value in arguments, "one of " + ", ".join(map(str, arguments))
    if origin in (typing.Union, types.UnionType):
        allowed, wanted = zip(*(_conforms(value, option) for option in arguments), strict=True)
        return any(allowed), " or ".join(wanted)
    if origin is tuple:
        listed = isinstance(value, list | tuple) and len(value) > 0
        allowed_items = listed and all(_conforms(item, arguments[0])[0] for item in value)
        return allowed_items, f"a list, each item {_conforms(None, arguments[0])[1]}"
    if hint is float:
        return type(value) in (int, float) and math.isfinite(value), "a number"
    names = {int: "a whole number", bool: "true or false", str: "text", type(None): "null"}
    if hint in names:
        return type(value) is hint, names[hint]
    return hint is Any or isinstance(value, origin or hint), f"a {hint.__name__}"
