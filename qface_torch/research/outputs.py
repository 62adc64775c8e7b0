"""What a job leaves in its ``output_dir``, and on the terminal."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from ..basics.text import printable
from ..console import print_table
from .checkpoints import anchored
from .evaluation.results import Result
from .evaluation.summary import headline, paper_facts, sizes, title
from .overrides import Values

SCRIPTS = ("train.py", "evaluate.py")


def publish(result: Result, values: Values, folder: Path) -> None:
    """Write all of a run's files but its model, and print its table."""
    from .evaluation.report import write_report

    result.labels |= provenance(values)
    record(result, values, folder)
    write_report(result, folder)
    figures = result.metrics()
    print(printable(title(figures)))
    print_facts(paper_facts(figures) | sizes(figures))
    print()
    print_table(*headline(figures))
    print(f"Report: {folder / 'report.html'}")


def print_facts(facts: Mapping[str, str]) -> None:
    for name, fact in facts.items():
        print(printable(f"{name}: {fact}"))


def provenance(values: Values) -> dict[str, Any]:
    """The command that made a run, and where its photos are."""
    dataset = anchored(values["dataset"])
    labels: dict[str, Any] = {
        "data": dataset.get("root") or dataset.get("file"),
        "command": None,
        "overrides": [],
    }
    if HydraConfig.initialized():
        runtime = HydraConfig.get()
        script = Path(sys.argv[0]).name
        name = str(runtime.job.config_name)
        program = ["python", script] if script in SCRIPTS else ["qface", name]
        labels["command"] = shlex.join([*program, *runtime.overrides.task])
        labels["overrides"] = [o for o in runtime.overrides.task if not o.startswith("output_dir=")]
    return labels


def record(result: Result, values: Values, folder: Path) -> None:
    """Write the scores, the figures and the settings."""
    result.write(folder)
    shown = values | {"dataset": values["dataset"] | {"name": result.labels["dataset"]}}
    OmegaConf.save(OmegaConf.create(shown), folder / "config.yaml")
