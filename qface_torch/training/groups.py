"""Parameter groups: which of a model's weights episodes train, and of what sort each is."""

from collections.abc import Iterator
from typing import Literal, get_args

from torch import nn

from ..basics.errors import require
from ..models import Recogniser
from ..nn import Stage

# ``weights`` start at random, so a model that has any is trained unasked. ``pretrained`` weights
# and ``gains``, a few numbers that scale the scores, already work.
Group = Literal["weights", "pretrained", "gains"]


def parameter_groups(model: Recogniser) -> dict[Group, list[nn.Parameter]]:
    """The parameters that episodes train, by group.

    A stage of your own declares its group as ``parameter_group = "pretrained"``. That also holds
    for the modules inside it, unless they declare another.
    """
    group_of: dict[nn.Parameter, Group] = {}
    left_out = [getattr(model, name) for name in model.stages_fitted_later]
    for parameter, group in _declared(model, "weights", left_out):
        group_of.setdefault(parameter, group)  # two stages may share one
    return {
        wanted: [p for p, group in group_of.items() if group == wanted and p.requires_grad]
        for wanted in get_args(Group)
    }


def _declared(
    module: nn.Module, inherited: Group, left_out: list[nn.Module]
) -> Iterator[tuple[nn.Parameter, Group]]:
    group = getattr(module, "parameter_group", inherited)
    require(
        group in get_args(Group),
        f"{type(module).__name__}.parameter_group must be one of {', '.join(get_args(Group))}",
    )
    if isinstance(module, Stage):
        module = module.tuned_part()
    for parameter in module.parameters(recurse=False):
        yield parameter, group
    for child in module.children():
        if child not in left_out:
            yield from _declared(child, group, left_out)
