"""One pass of YuNet's network (Wu, Peng and Yu, 2023), and the faces in its outputs."""

import functools
import os
from typing import Any

import cv2
import numpy as np

from ...nn import onnx_graphs, weights
from ..faces import SAME_FACE, Face

STRIDES = (8, 16, 32)
HEADS = ("cls", "obj", "bbox", "kps")
OUTPUTS = [f"{head}_{stride}" for stride in STRIDES for head in HEADS]


def scan(pixels: np.ndarray, threshold: float) -> list[Face]:
    """The faces above a confidence of ``threshold`` in RGB ``pixels``, most confident first."""
    height, width = (-(-side // STRIDES[-1]) * STRIDES[-1] for side in pixels.shape[:2])
    planes = np.zeros((1, 3, height, width), np.float32)
    planes[0, ::-1, : pixels.shape[0], : pixels.shape[1]] = pixels.transpose(2, 0, 1)  # as BGR
    outputs = iter(_session(os.getpid()).run(OUTPUTS, {"input": planes}))
    levels = []
    for stride in STRIDES:
        is_face, is_object, boxes, points = (next(outputs)[0] for _ in HEADS)
        squared = (is_face * is_object)[:, 0]
        cells = np.flatnonzero(squared >= threshold**2)
        if len(cells):
            row, column = np.divmod(cells, width // stride)
            corner = np.stack([column, row], 1)
            sizes = np.exp(boxes[cells, 2:]) * stride
            starts = (corner + boxes[cells, :2]) * stride - sizes / 2
            landmarks = (np.tile(corner, 5) + points[cells]) * stride
            levels.append(np.column_stack([starts, sizes, np.sqrt(squared[cells]), landmarks]))
    if not levels:
        return []
    found = np.concatenate(levels)
    kept = cv2.dnn.NMSBoxes(found[:, :4], found[:, 4], 0, SAME_FACE)  # type: ignore[arg-type]
    return [
        Face(x, y, w, h, 0.0, confidence, tuple(zip(rest[::2], rest[1::2], strict=True)))
        for x, y, w, h, confidence, *rest in found[kept].tolist()
    ]


@functools.cache
def _session(process: int) -> Any:
    """The file declares one size of picture, but its network takes any multiple of 32."""
    model = onnx_graphs.parse(weights.contents(weights.YUNET))
    onnx_graphs.dequantise(model)
    graph = model.graph
    for axis in 2, 3:
        graph.input[0].type.tensor_type.shape.dim[axis].Clear()
    for output in graph.output:
        output.type.tensor_type.shape.dim[1].Clear()
    del graph.value_info[:]
    return onnx_graphs.session(model, threads=1)  # pictures share the cores better than layers do
