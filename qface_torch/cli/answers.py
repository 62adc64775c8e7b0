"""What ``qface identify`` and ``qface verify`` print: a row for each face, in three formats."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..console import print_table
from ..errors import QFaceError
from ..gallery import Match
from ..text import write_csv

Row = dict[str, Any]
COLUMNS = ("path", "status", "person", "best_match", "score", "threshold", "box")


def rows_for(path: Path, answer: list[Match] | QFaceError, threshold: float, top: int) -> list[Row]:
    """A row for each face in one photo, or a single row that says why there is none."""
    blank = dict.fromkeys(COLUMNS) | {"path": str(path), "threshold": threshold}
    if isinstance(answer, QFaceError):
        return [blank | {"status": "error", "error": str(answer)}]
    rows = [
        blank
        | {name: getattr(found, name) for name in COLUMNS[1:]}
        | ({"candidates": [c._asdict() for c in found.candidates]} if top > 1 else {})
        for found in answer
    ]
    return rows or [blank | {"status": "no_face"}]


def print_rows(rows: Iterable[Row], style: str, top: int) -> None:
    """Print ``rows``. JSON and CSV are written as they come, so any number fit in memory."""
    columns = [*COLUMNS, *(["runners_up"] if top > 1 else [])]
    if style == "json":
        print("[", end="")
        for count, row in enumerate(rows):
            print(",\n " if count else "\n ", json.dumps(row), sep="", end="")
        print("\n]")
    elif style == "csv":
        write_csv(sys.stdout, [*columns, "error"], (_flat(row, 4) for row in rows))
    else:
        flat = [_flat(row, 2) for row in rows]
        print_table(columns, ([("" if r.get(c) is None else r[c]) for c in columns] for r in flat))


def _flat(row: Row, digits: int) -> Row:
    others = row.get("candidates", [])[1:]
    return (
        row
        | {
            name: round(row[name], digits)
            for name in ("score", "threshold")
            if row[name] is not None
        }
        | {"box": " ".join(map(str, row["box"] or ()))}
        | {"runners_up": "; ".join(f"{c['person']} ({c['score']:.2f})" for c in others)}
    )
