"""The Python examples of docs/networks.md, run as they are written."""

import re
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "networks.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def example(holding):
    (code,) = (code for code in EXAMPLES if holding in code)
    return code


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", [c for c in EXAMPLES if "\nassert " in c], ids=lambda _: "page")
def test_an_example_passes_its_own_assertion(code):
    if "torch.onnx" in code:
        pytest.importorskip("onnxscript")
    exec(code, {})


def test_the_dlib_example_names_people(weights, folder_of, orl, monkeypatch, tmp_path):
    pytest.importorskip("dlib")
    (tmp_path / "dlib_faces.py").write_text(example("def dlib_embedding"), encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    folder_of(list("abcde"), photos=2)
    exec(example("from dlib_faces import"), names := {})
    del sys.modules["dlib_faces"]
    best = [names["gallery"].identify(orl[person, 5])[0].best_match for person in range(5)]
    assert best == list("abcde")
