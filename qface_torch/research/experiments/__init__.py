"""The two papers' experiments: ``python evaluate.py experiment=NAME``."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...basics.errors import require
from ..evaluation.results import Result
from ..evaluation.runs import Trial
from .notebook import Notebook


def run_experiment(
    name: str, trial: Trial, values: dict[str, Any], folder: Path, labels: dict[str, Any]
) -> Result:
    """Write the experiment's tables, figures and report, and return its main run.

    ``labels`` say what made it, such as the ``command``.
    """
    require(trial.hardware.devices == 1, "an experiment runs in one process")
    experiment = importlib.import_module(f".{name}", __name__)
    notebook = Notebook(f"{experiment.TITLE} on {trial.dataset}", folder, values["preprocess"])
    result = experiment.run(notebook, replace(trial, logs=None), values["model"])
    del result.labels["variant"]
    result.labels |= labels | {"model": values["model"]["name"], "runs": notebook.runs}
    notebook.close(result)
    return result
