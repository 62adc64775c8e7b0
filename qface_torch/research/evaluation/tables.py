"""Tables of results, as CSV for a program and LaTeX for a paper."""

import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...basics.text import printable, write_csv
from ...console import print_table
from . import metrics

Rows = Sequence[Sequence[Any]]

MISSING = "–"
GAP = 3  # characters between the columns of a printed table
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, these two would be read as options of the \\ before
        "*": "{*}",
        "±": r"$\pm$",
        "Δ": r"$\Delta$",
        "–": "--",
    }
)


def percent(rate: float | None, digits: int = 2) -> str:
    return MISSING if rate is None else f"{100 * rate:.{digits}f}"


@dataclass(frozen=True)
class Estimate:
    """A cell that holds a rate and its 95% interval.

    >>> print(Estimate(0.9, (0.826, 0.945)))
    90.0 (82.6–94.5)
    """

    rate: float | None
    interval: Sequence[float] | None

    @classmethod
    def of(cls, outcomes: metrics.Outcomes, rate: str) -> "Estimate":
        return cls(metrics.mean_rate(outcomes, rate), metrics.interval(outcomes, rate))

    @property
    def bounds(self) -> str:
        return "" if self.interval is None else "–".join(percent(end, 1) for end in self.interval)

    def __str__(self) -> str:
        return MISSING if self.rate is None else f"{percent(self.rate, 1)} ({self.bounds})"


def print_in_parts(columns: Sequence[str], rows: Rows, title: str) -> None:
    """Print a table. One too wide for the terminal comes in parts, each with the first column."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    widths = [GAP + max(len(str(cell)) for cell in c) for c in zip(columns, *rows, strict=True)]
    parts = [[0]]
    for column in range(1, len(columns)):
        if len(parts[-1]) > 1 and sum(widths[c] for c in (*parts[-1], column)) > room:
            parts.append([0])
        parts[-1].append(column)
    for part in parts:
        cells = [[row[c] for c in part] for row in rows]
        print_table([columns[c] for c in part], cells, title if part is parts[0] else "")
        print()


def latex(columns: Sequence[str], rows: Rows) -> str:
    """A ``tabular`` that needs no package, with every cell escaped."""
    head, *body = (
        " & ".join(printable(str(cell)).translate(LATEX) for cell in row) + r" \\"
        for row in (columns, *rows)
    )
    start = r"\begin{tabular}{l" + "r" * (len(columns) - 1) + "}"
    return "\n".join([start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def save_table(folder: Path, name: str, columns: Sequence[str], rows: Rows) -> None:
    """Write ``name.tex`` and ``name.csv``, where the ends of intervals get columns of their own."""
    (folder / f"{name}.tex").write_text(latex(columns, rows), encoding="utf-8")
    records = [_record(columns, row) for row in rows]
    titles = list(dict.fromkeys([*columns, *(title for record in records for title in record)]))
    with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, titles, records)


def _record(columns: Sequence[str], row: Sequence[Any]) -> dict[str, Any]:
    record = dict(zip(columns, row, strict=True))
    for column, cell in zip(columns, row, strict=True):
        if isinstance(cell, Estimate):
            low, high = cell.interval or (None, None)
            record[column] = percent(cell.rate)
            record |= {f"{column}, low": percent(low), f"{column}, high": percent(high)}
    return record
