"""Where an experiment runs its variants and keeps their tables and figures."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ..config import make_model
from ..console import print_table, track
from ..errors import QFaceWarning
from ..evaluation.pages import Page
from ..evaluation.runs import Result, Trial
from ..evaluation.summary import STANDIN
from ..text import write_csv

Model = Mapping[str, Any]
Plan = dict[tuple[str, str], tuple[Trial, Model]]  # by row and column of a table


def changed(model: Model, **changes: Any) -> dict[str, Any]:
    """``model`` with other settings; a dict changes only the settings of a stage that it names."""
    return dict(model) | {
        name: model[name] | value if isinstance(value, dict) and model[name] else value
        for name, value in changes.items()
    }


class Notebook:
    """Everything goes to the report; a table also to the terminal and a CSV, a figure to a PDF."""

    def __init__(self, title: str, folder: Path, preprocess: Mapping[str, Any]) -> None:
        self.folder, self.page, self._preprocess = folder, Page(title), preprocess
        self._title = title
        if title.endswith("mpik-standin"):
            self.page.paragraph(STANDIN)

    def run_all(self, plan: Plan) -> dict[tuple[str, str], Result]:
        """Run every variant into its own folder, under one progress bar. Twins run once."""
        results: dict[tuple[str, str], Result] = {}
        for key, (trial, model) in track(plan.items(), "runs", len(plan), slow=True):
            twin = next((k for k in results if plan[k][0] is trial and plan[k][1] == model), None)
            with warnings.catch_warnings(
                action="ignore" if results else "always", category=QFaceWarning
            ):
                results[key] = (
                    results[twin]
                    if twin
                    else trial.run(key[0], partial(make_model, model, self._preprocess))
                )
            results[key].write(self.folder / "runs" / _slug(" ".join(key)))
        return results

    def table(
        self, name: str, caption: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> None:
        rows = list(rows)
        self._section(name, caption)
        self.page.table(columns, rows)
        print_table(columns, rows, f"{name}: {self._title}")
        print()
        with (self.folder / f"{_slug(name)}.csv").open("w", encoding="utf-8", newline="") as file:
            write_csv(file, columns, (dict(zip(columns, row, strict=True)) for row in rows))

    def figure(self, name: str, caption: str, figure: Figure) -> None:
        self._section(name, caption)
        self.page.plot(figure, name)
        figure.savefig(self.folder / f"{_slug(name)}.pdf")

    def close(self) -> None:
        self.page.write(self.folder / "report.html")

    def _section(self, name: str, caption: str) -> None:
        self.page.heading(name)
        self.page.paragraph(caption)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
