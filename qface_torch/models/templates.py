"""The template of ``model=qface``: one row of numbers, each sized to round to 8 bits.

| Section | Scaled so that |
|---|---|
| The feature map, channels last | its root mean square is ``MAP_RMS`` |
| The map's sketch | the same |
| The appearance vector | its largest value is just within ``LARGEST`` |
| That vector's own scale | it is a logarithm, in ``STEPS_PER_OCTAVE`` |
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..nn.parts import MAP_RMS, standardised
from ..nn.pose import sketch

LARGEST = 127  # that 8 bits hold with either sign
STEPS_PER_OCTAVE = 4


class Layout(NamedTuple):
    """The sizes of a template's sections. Its methods read ``(N, length)`` templates."""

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
        scale = 1 / _stored_norm(self.sketch_length)
        return stored * scale if stored.is_floating_point() else stored.float().mul_(scale)

    def appearances(self, templates: Tensor) -> Tensor:
        """The appearance vectors, at their own scale."""
        stored = as_float(templates[:, self._map_length + self.sketch_length :])
        vectors = stored[:, :-1]
        steps = stored[:, -1:].detach()
        return vectors * (torch.exp2(steps / STEPS_PER_OCTAVE) / LARGEST)

    @property
    def _map_length(self) -> int:
        return self.channels * self.height * self.width


def pack(maps: Tensor, appearances: Tensor) -> tuple[Tensor, Layout]:
    """Templates of ``(N, C, h, w)`` maps and ``(N, D)`` vectors. A map's own scale is dropped."""
    maps = standardised(maps)
    sketches = sketch(maps).flatten(1)
    layout = Layout(maps.shape[1], maps.shape[2], maps.shape[3], sketches.shape[1])
    octaves = appearances.detach().abs().amax(1, keepdim=True).log2()
    steps = (STEPS_PER_OCTAVE * octaves).ceil().clamp(-LARGEST, LARGEST)
    sections = [
        maps.permute(0, 2, 3, 1).flatten(1),
        sketches * _stored_norm(layout.sketch_length),
        appearances * (LARGEST / torch.exp2(steps / STEPS_PER_OCTAVE)),
        steps,
    ]
    return torch.cat(sections, 1), layout


def quantised(templates: Tensor) -> Tensor:
    """``templates`` in 8 bits, unless a gradient must pass through them."""
    if templates.requires_grad or not templates.is_floating_point():
        return templates
    return templates.round().clamp_(-LARGEST, LARGEST).to(torch.int8)


def as_float(values: Tensor) -> Tensor:
    """``values`` as they are, or as float32 if they are 8-bit."""
    return values if values.is_floating_point() else values.float()


def _stored_norm(length: int) -> float:
    return MAP_RMS * math.sqrt(length)
