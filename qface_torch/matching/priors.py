"""Whether a model's prior, which was measured on its defaults, holds for it as it is set up."""

import functools
from typing import Any

import torch

from ..models import QFace
from ..models.base import Prior, Recogniser
from ..nn import FaceCheck

GAIN_TOLERANCE = 1e-5


def trusted_prior(model: Recogniser) -> Prior | None:
    """``model.prior()``, unless the model's class only inherits it, or its stages were changed."""
    kind = type(model)
    if "prior" not in vars(kind):
        return None
    default = _default(kind)  # type: ignore[arg-type]
    unchanged = default is not None and _stages(model) == _stages(default)
    return model.prior() if default and unchanged and _same_gains(model, default) else None


def drop_unsuited_check(model: Recogniser) -> None:
    """Take the default face check out of a fitted ``QFace`` whose prior does not hold.

    The check's constants were fitted to the default stages, and it spreads impostors' scores so
    widely that a tail with no prior would name almost nobody.
    """
    default_check = isinstance(model, QFace) and repr(model.check) == repr(FaceCheck())
    if default_check and trusted_prior(model) is None:
        model.check = None  # type: ignore[assignment]


@functools.cache
def _default(kind: type[Recogniser]) -> Recogniser | None:
    try:
        return kind()
    except TypeError:  # it has settings with no default
        return None


def _stages(model: Recogniser) -> list[Any]:
    stages = [(name, type(part), part.extra_repr()) for name, part in model.named_children()]
    return [model.size, stages]


def _same_gains(model: Recogniser, default: Recogniser) -> bool:
    """Whether the fuzzy layer, whose few weights scale the scores, is still untrained."""
    ours, theirs = (getattr(m, "fuzzy", torch.nn.Identity()).parameters() for m in (model, default))
    return all(
        torch.allclose(a.detach().cpu().float(), b.float(), atol=GAIN_TOLERANCE)
        for a, b in zip(ours, theirs, strict=True)
    )
