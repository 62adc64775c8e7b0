"""A recogniser from an ONNX file, with ArcFace's convention."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..basics.files import file_hash
from . import onnx_graphs
from .stage import Stage

SIDE = 112
FACE_SHAPES = ([3, SIDE, SIDE], [SIDE, SIDE, 3])
ARITHMETIC = ("Sub", "Mul", "Div", "Add")
PASSIVE = ("Identity", "Transpose", "Cast")
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxEmbedding(Stage):
    """``(N, 3, 112, 112)`` aligned RGB faces in [0, 1] to the vectors of the network at ``path``.

    The network gets pixels from −1 to 1, or from 0 to 255 if it begins by scaling them itself. It
    cannot be trained, and stays in its own file.

    Args:
        sha256: the hash that the file, with any weights beside it, must have.
            By default, the one that it has now.
    """

    path: str
    sha256: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        file = Path(self.path).expanduser().resolve()
        if not file.is_file():
            raise QFaceError(
                f"{self.path}: no such file", "needs_network" if self.sha256 else "refused"
            )
        network = _network(str(file), file.stat().st_mtime_ns)
        sha256 = network.sha256
        require(
            self.sha256 in (None, sha256),
            f"{self.path}: is not this gallery's network (SHA-256 {self.sha256})",
            "needs_network",
        )
        self.path, self.sha256 = str(file), sha256
        self.run = lambda images: network(images)  # inside a function, copies can share it

    def forward(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self.run(images.detach().cpu().numpy())).to(images)


class _Network:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            data, folder = Path(path).read_bytes(), Path(path).parent
            model = onnx_graphs.parse(data)
            self.session = onnx_graphs.session(model, torch.get_num_threads(), folder)
            digest = hashlib.sha256(data)
            for name in onnx_graphs.outside_files(model):
                digest.update(file_hash(folder / name))
            self.sha256 = digest.hexdigest()
        except Exception as error:  # protobuf and the runtime each have several kinds
            cause = str(error).strip().splitlines()[0]
            raise QFaceError(f"{path}: is not an ONNX model that can be run: {cause}") from error
        inputs = self.session.get_inputs()
        shape = [n if isinstance(n, int) else SIDE for n in inputs[0].shape[1:]] if inputs else []
        require(
            len(inputs) == 1 and shape in FACE_SHAPES and inputs[0].type in INPUT_TYPES,
            f"{path}: must take one input of floats, (N, 3, {SIDE}, {SIDE}), as ArcFace does; "
            f"it takes {', '.join(f'{i.type} {i.shape}' for i in inputs)}",
        )
        self.input = inputs[0]
        self.channels_last = shape[-1] == 3
        self.scales_itself = _scales_itself(model.graph)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        pixels = images * 255 if self.scales_itself else images * 2 - 1
        pixels = pixels.transpose(0, 2, 3, 1) if self.channels_last else pixels
        pixels = np.ascontiguousarray(pixels, INPUT_TYPES[self.input.type])
        fixed = self.input.shape[0] if isinstance(self.input.shape[0], int) else len(pixels)
        vectors = []
        for start in range(0, len(pixels), fixed):
            batch = np.resize(pixels[start : start + fixed], (fixed, *pixels.shape[1:]))
            vectors.append(self.session.run(None, {self.input.name: batch})[0])
        require(
            vectors[0].shape[:1] == (fixed,) and vectors[0].squeeze().ndim <= 2,
            f"{self.path}: must give a vector for each face, not the shape {vectors[0].shape}",
        )
        return np.concatenate(vectors)[: len(images)].reshape(len(images), -1)


@functools.lru_cache(maxsize=1)
def _network(path: str, modified: int) -> _Network:
    return _Network(path)


def _scales_itself(graph: Any) -> bool:
    """Whether the first thing done to the pixels is arithmetic, as in networks from MXNet."""
    pixels = graph.input[0].name
    for node in graph.node:
        if pixels in node.input:
            if node.op_type not in PASSIVE:
                return node.op_type in ARITHMETIC
            pixels = node.output[0]
    return False
