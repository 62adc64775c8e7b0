"""Users' text, kept as text wherever it goes."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from .errors import require

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-?\d+)?")


def person_name(name: str) -> str:
    """The one spelling under which ``name`` is stored: trimmed, with accents composed."""
    require(isinstance(name, str) and name.strip(), f"a person's name must be text, not {name!r}")
    return unicodedata.normalize("NFC", name.strip())


def printable(text: str) -> str:
    """``text`` on one line, with anything that a terminal would obey shown as an escape."""
    return "".join(
        c.encode("unicode_escape").decode() if unicodedata.category(c) in ("Cc", "Cs") else c
        for c in text
    )


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write ``rows``, with an apostrophe before any text that a spreadsheet would run."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    formula = cell.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return "'" * formula + printable(cell)
