"""Reading ONNX graphs, and running them with ONNX Runtime."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

ELEMENTS = {1: np.float32, 3: np.int8, 7: np.int64}  # by ONNX's number for the type
ERRORS_ONLY = 3  # ONNX Runtime's level of logging
# The fields that we use, with their numbers in ONNX's published format. Protobuf keeps the rest.
MESSAGES = {
    "Model": {"graph": (7, "Graph")},
    "Graph": {
        "node": (1, "Node[]"), "initializer": (5, "Tensor[]"), "input": (11, "Value[]"),
        "output": (12, "Value[]"), "value_info": (13, "Value[]"),
    },
    "Node": {"input": (1, "string[]"), "output": (2, "string[]"), "op_type": (4, "string")},
    "Tensor": {
        "dims": (1, "int64[]"), "data_type": (2, "int32"), "float_data": (4, "float[]"),
        "name": (8, "string"), "raw_data": (9, "bytes"), "external_data": (13, "Entry[]"),
    },
    "Entry": {"key": (1, "string"), "value": (2, "string")},
    "Value": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"shape": (2, "Shape")},
    "Shape": {"dim": (1, "Dimension[]")},
    "Dimension": {},  # one that says nothing may have any size
}  # fmt: skip


def parse(data: bytes) -> Any:
    """The ``ModelProto`` in ``data``, without the weights that old exporters list as inputs."""
    model = _model_class().FromString(data)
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
def _model_class() -> Any:
    """``ModelProto``, from ``MESSAGES``. The onnx package would add 0.4 s to every start."""
    from google.protobuf import descriptor_pb2, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="qface_onnx.proto", package="qface_onnx")
    for message, fields in MESSAGES.items():
        declared = file.message_type.add(name=message).field
        for name, (number, kind) in fields.items():
            label = kinds.LABEL_REPEATED if kind.endswith("[]") else kinds.LABEL_OPTIONAL
            field = declared.add(name=name, number=number, label=label)
            if (kind := kind.removesuffix("[]")) in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".qface_onnx.{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["qface_onnx.Model"]
