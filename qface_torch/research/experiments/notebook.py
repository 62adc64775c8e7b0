"""Where an experiment runs its variants and keeps their tables and figures."""

import re
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ...basics.errors import QFaceWarning
from ...console import track
from ..config import make_model
from ..evaluation import plots
from ..evaluation.pages import Page
from ..evaluation.results import Result
from ..evaluation.runs import Trial
from ..evaluation.summary import STANDIN, faces, facts
from ..evaluation.tables import Rows, print_in_parts, save_table

Model = Mapping[str, Any]
Plan = dict[tuple[str, str], tuple[Trial, Model]]  # by row and column of a table
Results = dict[tuple[str, str], Result]


def changed(model: Model, **changes: Any) -> dict[str, Any]:
    """``model`` with other settings; a dict changes only the settings of a stage that it names."""
    return dict(model) | {
        name: model[name] | value if isinstance(value, dict) and model[name] else value
        for name, value in changes.items()
    }


class Notebook:
    """All goes to the report; a table also to the terminal, CSV and LaTeX, and a figure to PDF."""

    def __init__(self, title: str, folder: Path, preprocess: Mapping[str, Any]) -> None:
        self.folder = folder
        self.page = Page(title)
        self.runs: list[str] = []  # the folders under runs/, in the order of the plan
        self._title = title
        self._preprocess = preprocess
        if title.endswith("mpik-standin"):
            self.page.paragraph(STANDIN)

    def run_all(self, plan: Plan) -> Results:
        """Run every variant into its own folder, under one progress bar. Twins run once."""
        results: Results = {}
        self.runs = [_slug(" ".join(key)) for key in plan]
        # Last to first: the first row is the unit of time, so it must not pay for warming up.
        for key, (trial, model) in track(reversed(plan.items()), "runs", len(plan), slow=True):
            name, variant = key
            twin = next((k for k in results if plan[k][0] is trial and plan[k][1] == model), None)
            warned = any(plan[k][0].protocol.name == trial.protocol.name for k in results)
            with warnings.catch_warnings(
                action="ignore" if warned else "always", category=QFaceWarning
            ):
                result = (
                    copy(results[twin])
                    if twin
                    else trial.run(name, partial(make_model, model, self._preprocess))
                )
            result.labels = result.labels | {"model": name, "variant": variant}
            result.write(self.folder / "runs" / _slug(" ".join(key)))
            results[key] = result
        return results

    def table(self, name: str, caption: str, columns: Sequence[str], rows: Rows) -> None:
        self._section(name, caption)
        self.page.table(columns, rows)
        print_in_parts(columns, rows, f"{name}: {self._title}")
        save_table(self.folder, _slug(name), columns, rows)

    def figure(self, name: str, caption: str, figure: Figure) -> None:
        self._section(name, caption)
        self.page.plot(figure, name)
        plots.save(figure, self.folder / f"{_slug(name)}.pdf")

    def close(self, main: Result) -> None:
        """Write the report, headed by what the ``main`` run was tested on."""
        self.page.facts(facts(main.metrics()) | {"Faces": faces(main.gallery)})
        self.page.write(self.folder / "report.html")

    def _section(self, name: str, caption: str) -> None:
        self.page.heading(name)
        self.page.paragraph(caption)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
