"""Reading ONNX graphs, and running them with ONNX Runtime."""

import functools
import importlib.machinery
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

ELEMENTS = {1: np.float32, 3: np.int8, 7: np.int64}  # by ONNX's number for the type
ERRORS_ONLY = 3  # ONNX Runtime's level of logging


def parse(data: bytes) -> Any:
    """The ``ModelProto`` in ``data``, without the weights that old exporters list as inputs."""
    model = _schema().ModelProto.FromString(data)
    needed = {name for node in model.graph.node for name in node.input}
    needed -= {tensor.name for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name in needed]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    return model


def float_weights(model: Any) -> dict[str, np.ndarray]:
    """The weights of a graph from OpenCV's zoo, which stores most as blocks of 8-bit numbers."""
    stored = _initializers(model)
    floats = {name: array.copy() for name, array in stored.items() if array.dtype == np.float32}
    for name in [name.removesuffix("_quantized") for name in stored if name.endswith("_quantized")]:
        scales = floats.pop(f"{name}_scales").reshape(-1, 1)
        blocks = stored[f"{name}_quantized"].reshape(len(scales), -1).astype(np.float32)
        blocks -= stored[f"{name}_zero_point"].reshape(-1, 1).astype(np.float32)
        blocks *= scales
        floats[name] = blocks.reshape(stored[f"{name}_shape"])
    return floats


def dequantise(model: Any) -> None:
    """Give such a graph its weights as floats, since ONNX Runtime refuses a tensor of one block."""
    floats, graph = float_weights(model), model.graph
    for node in list(graph.node):
        name, _, suffix = node.output[0].rpartition("_")
        if suffix in ("dequantized", "reshaped"):
            graph.node.remove(node)
            tensor = graph.initializer.add(name=node.output[0], data_type=1)
            tensor.dims.extend(floats[name].shape)
            tensor.raw_data = floats[name].tobytes()


def _initializers(model: Any) -> dict[str, np.ndarray]:
    return {
        tensor.name: (
            np.frombuffer(tensor.raw_data, ELEMENTS[tensor.data_type])
            if tensor.HasField("raw_data")
            else np.array(tensor.float_data, np.float32)
        ).reshape(tensor.dims)
        for tensor in model.graph.initializer
    }


def outside_files(model: Any) -> list[str]:
    """The files that hold a large graph's weights, by their paths from its own folder."""
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def session(model: Any, threads: int, folder: Path | None = None) -> Any:
    """A session on the CPU, which threads may share. ``folder`` holds any outside files."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = ERRORS_ONLY
    options.enable_mem_pattern = False  # it would keep a plan for every size of picture
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # So that 8-bit weights are turned into floats once, rather than at every run.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(folder))
    data = model.SerializeToString()
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


@functools.cache
def _schema() -> Any:
    """The onnx package's protobuf classes alone. Importing all of it takes 0.4 s at each start."""
    package: Any = importlib.util.find_spec("onnx")
    finder = importlib.machinery.PathFinder
    spec: Any = finder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
