"""The template of ``model=qface``: one row of numbers, each sized to round to 8 bits.

It holds a feature map (channels last), the map's sketch, an appearance vector, and that vector's
scale as a power of 2^¼.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..nn.parts import MAP_RMS, standardised
from ..nn.pose import sketch


class Layout(NamedTuple):
    channels: int
    height: int
    width: int
    sketch_length: int

    def maps(self, templates: Tensor) -> Tensor:
        """A ``(N, C, h, w)`` view, still 8-bit if the templates are."""
        cells = templates[:, : self._map_length]
        return cells.unflatten(1, (self.height, self.width, self.channels)).permute(0, 3, 1, 2)

    def sketches(self, templates: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """The flattened sketches of ``rows``, at unit length."""
        stored = templates.narrow(1, self._map_length, self.sketch_length)
        stored = stored[rows] if isinstance(rows, slice) else stored.index_select(0, rows)
        scale = 1 / (MAP_RMS * math.sqrt(self.sketch_length))
        return stored * scale if stored.is_floating_point() else stored.float().mul_(scale)

    def looks(self, templates: Tensor) -> Tensor:
        """The appearance vectors."""
        stored = real(templates[:, self._map_length + self.sketch_length :])
        return stored[:, :-1] * (torch.exp2(stored[:, -1:].detach() / 4) / 127)

    @property
    def _map_length(self) -> int:
        return self.channels * self.height * self.width


def pack(maps: Tensor, looks: Tensor) -> tuple[Tensor, Layout]:
    """Templates of ``(N, C, h, w)`` maps and ``(N, D)`` vectors. A map's own scale is dropped."""
    maps = standardised(maps)
    sketches = sketch(maps).flatten(1)
    layout = Layout(maps.shape[1], maps.shape[2], maps.shape[3], sketches.shape[1])
    exponent = (4 * looks.detach().abs().amax(1, keepdim=True).log2()).ceil().clamp(-127, 127)
    sections = [
        maps.permute(0, 2, 3, 1).flatten(1),
        sketches * (MAP_RMS * math.sqrt(layout.sketch_length)),
        looks * (127 / torch.exp2(exponent / 4)),
        exponent,
    ]
    return torch.cat(sections, 1), layout


def real(values: Tensor) -> Tensor:
    """``values`` as floats."""
    return values if values.is_floating_point() else values.float()
