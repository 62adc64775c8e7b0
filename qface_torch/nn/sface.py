"""SFace's network (Zhong and others, 2021): a MobileNet from an aligned face to 128 numbers."""

import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..basics.errors import require
from . import onnx_graphs, weights
from .resample import tracing
from .stage import Stage

SIDE = 112
STRIDED = (3, 5, 7, 13)  # the blocks whose depthwise convolution halves the map
BLOCKS = range(2, 15)  # each a depthwise and a pointwise convolution, after the first convolution
# The first layers see light and noise, and the later ones who it is. A few dozen people can teach
# it a camera, but training the later layers on so few makes it forget everyone else.
TUNED_LAYERS = 9
PRECISION_VARIABLE = "QFACE_PRECISION"
# The first layers' maps are large, so a few faces at a time keep them in the processor's cache.
EARLY_LAYERS = 8
EARLY_FACES = {torch.bfloat16: 4, torch.float32: 2}
FACES_AT_ONCE = {torch.bfloat16: 32, torch.float32: 16}


class FrozenNorm(nn.Module):
    """Batch normalisation by its pretrained statistics, which a small batch would only spoil."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, stored: dict[str, Tensor], name: str, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(stored[f"{name}_gamma"])
        self.bias = nn.Parameter(stored[f"{name}_beta"])
        self.register_buffer("mean", stored[f"{name}_moving_mean"])
        self.register_buffer("deviation", (stored[f"{name}_moving_var"] + epsilon).sqrt())

    def affine(self) -> tuple[Tensor, Tensor]:
        """The gain and the offset of each channel."""
        gain = self.weight / self.deviation
        return gain, self.bias - gain * self.mean

    def forward(self, x: Tensor) -> Tensor:
        gain, offset = (part.view(-1, *[1] * (x.ndim - 2)) for part in self.affine())
        return x * gain + offset


class Folded(NamedTuple):
    """A layer with its normalisation folded into its convolution."""

    weight: Tensor
    bias: Tensor
    slopes: Tensor
    stride: int


class Layer(nn.Module):
    """A convolution, a normalisation and a PReLU."""

    def __init__(self, stored: dict[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(stored[f"{name}_conv2d_weight"])
        self.norm = FrozenNorm(stored, f"{name}_batchnorm", 1e-3)
        self.slopes = nn.Parameter(stored[f"{name}_relu_gamma"].flatten())
        self.stride = stride

    def folded(self) -> Folded:
        gain, offset = self.norm.affine()
        return Folded(self.weight * gain[:, None, None, None], offset, self.slopes, self.stride)

    def forward(self, maps: Tensor) -> Tensor:
        return _through([self.folded()], maps)


class SFaceNetwork(Stage):
    """``(N, 3, 112, 112)`` aligned RGB faces in [0, 1] to vectors ``(N, 128)``.

    It starts from the published weights, and trains as any module does. Without gradients, on a
    CPU, it runs a folded copy of itself, in bfloat16 where the processor has instructions for that
    and ``QFACE_PRECISION`` is not ``float32``.

    Args:
        sha256: of the published weights, which a gallery's file records.
    """

    sha256: str = weights.SFACE.sha256

    parameter_group = "pretrained"

    def __post_init__(self) -> None:
        super().__post_init__()
        weights.require_pinned(self.sha256, weights.SFACE)
        with torch.inference_mode(False):
            published = _published(weights.contents(weights.SFACE))
            stored = {name: torch.from_numpy(array.copy()) for name, array in published.items()}
            self.layers = nn.Sequential(Layer(stored, "conv_1", 1))
            for block in BLOCKS:
                self.layers.append(Layer(stored, f"conv_{block}_dw", 1 + (block in STRIDED)))
                self.layers.append(Layer(stored, f"conv_{block}", 1))
            self.map_norm = FrozenNorm(stored, "bn1", 2e-5)
            self.weight = nn.Parameter(stored["pre_fc1_weight"])
            self.bias = nn.Parameter(stored["pre_fc1_bias"])
            self.vector_norm = FrozenNorm(stored, "fc1", 2e-5)
        self._derived: tuple[Any, dict[Any, Any]] = None, {}

    def forward(self, images: Tensor) -> Tensor:
        require(
            images.shape[1:] == (3, SIDE, SIDE),
            f"SFace takes faces of the shape (N, 3, {SIDE}, {SIDE}), not {tuple(images.shape)}",
        )
        maps = (images * 255 - 127.5) / 128
        plain = tracing() or torch.is_grad_enabled() or not maps.is_cpu
        if plain or maps.dtype != torch.float32:
            maps = self.map_norm(self.layers(maps))
            return self.vector_norm(F.linear(maps.flatten(1), self.weight, self.bias))
        dtype = fastest_dtype()
        return torch.cat([self._quickly(some, dtype) for some in maps.split(FACES_AT_ONCE[dtype])])

    def is_as_published(self) -> bool:
        derived = self._cache()
        if "published" not in derived:
            pairs = zip(self._tensors(), SFaceNetwork()._tensors(), strict=True)
            derived["published"] = all(ours.cpu().equal(theirs) for ours, theirs in pairs)
        return derived["published"]

    def tuned_part(self) -> nn.Module:
        return self.layers[:TUNED_LAYERS]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_derived": (None, {})}

    def _quickly(self, maps: Tensor, dtype: torch.dtype) -> Tensor:
        derived = self._cache()
        if dtype not in derived:
            derived[dtype] = self._folded(dtype)
        layers, weight, bias = derived[dtype]
        maps = maps.to(dtype, memory_format=torch.channels_last)
        early = [_through(layers[:EARLY_LAYERS], few) for few in maps.split(EARLY_FACES[dtype])]
        maps = _through(layers[EARLY_LAYERS:], torch.cat(early) if len(early) > 1 else early[0])
        return F.linear(maps.flatten(1), weight).float() + bias

    def _folded(self, dtype: torch.dtype) -> tuple[list[Folded], Tensor, Tensor]:
        """The layers, and the linear layer's weight and bias with both its norms folded in."""
        layers = [_cast(layer.folded(), dtype) for layer in self.layers if isinstance(layer, Layer)]
        cells = self.weight.shape[1] // len(self.map_norm.weight)
        map_gain, map_offset = (part.repeat_interleave(cells) for part in self.map_norm.affine())
        gain, offset = self.vector_norm.affine()
        weight = (self.weight * map_gain).mul_(gain[:, None])
        return layers, weight.to(dtype), (self.weight @ map_offset + self.bias) * gain + offset

    def _cache(self) -> dict[Any, Any]:
        """What was derived from the weights as they are now. Training or moving them empties it."""
        stamp = [(t.data_ptr(), t.is_inference() or t._version) for t in self._tensors()]
        derived = self._derived
        if derived[0] != stamp:
            derived = self._derived = stamp, {}
        return derived[1]

    def _tensors(self) -> list[Tensor]:
        """``parameters()`` and ``buffers()``, without their cost of a tenth of one face's time."""
        parts: list[Any] = [self]
        for part in parts:
            parts += part._modules.values()
        return [t for part in parts for t in (*part._parameters.values(), *part._buffers.values())]


def fastest_dtype() -> torch.dtype:
    """bfloat16 where the processor computes in it; elsewhere it is only emulated, and slow."""
    precision = os.environ.get(PRECISION_VARIABLE) or "auto"
    require(precision in ("auto", "float32"), f"{PRECISION_VARIABLE} must be auto or float32")
    native = precision == "auto" and torch.backends.mkldnn.enabled and _has_bfloat16()
    return torch.bfloat16 if native else torch.float32


@functools.cache
def _has_bfloat16() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    allowed = any(word in limit for word in ("BF16", "FP16", "AMX", "AVX10", "DEFAULT", "ALL"))
    if hasattr(torch.cpu, "get_capabilities"):
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    else:  # an older torch has no public way to ask
        native = torch.cpu._is_avx512_bf16_supported()
    return allowed and torch.backends.mkldnn.is_available() and native


def _through(layers: Sequence[Folded], maps: Tensor) -> Tensor:
    for weight, bias, slopes, stride in layers:
        groups = maps.shape[1] // weight.shape[1]
        lone = not tracing() and len(maps) == 1 and maps.dtype == torch.bfloat16
        if (
            lone and weight.shape[-1] == 1
        ):  # a convolution would spend longer reordering its weights
            maps = F.linear(maps.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
        else:
            maps = F.conv2d(maps, weight, bias, stride, weight.shape[-1] // 2, groups=groups)
        maps = F.prelu(maps, slopes.to(maps.dtype))
    return maps


def _cast(layer: Folded, dtype: torch.dtype) -> Folded:
    weight = layer.weight.to(dtype, memory_format=torch.channels_last)
    return Folded(weight, layer.bias.to(dtype), layer.slopes.to(dtype), layer.stride)


@functools.cache
def _published(data: bytes) -> dict[str, np.ndarray]:
    return onnx_graphs.float_weights(onnx_graphs.parse(data))
