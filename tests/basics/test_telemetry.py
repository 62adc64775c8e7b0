"""No dependency reports on its user."""

import os
import subprocess
import sys

PROGRAM = """
import os
from huggingface_hub import constants  # before us, as a user's program may
import qface_torch
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"  # or the import below would start it
from onnx import TensorProto, helper
from qface_torch.nn import onnx_graphs

x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negate", [x], [y])
model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
assert onnx_graphs.session(model, 1).run(None, {"x": [2.0]})[0] == -2
assert constants.HF_HUB_DISABLE_TELEMETRY
"""


def test_running_a_network_writes_no_device_id(tmp_path):
    # Nothing is inherited: ONNX Runtime also keeps quiet where it sees the variables of a CI.
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
