"""What the commands print: rows in three formats, and counts in words."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..basics.text import counted, write_csv
from ..console import print_table
from ..gallery import Gallery
from ..recognition.answers import Row

DIGITS = {"table": 2, "csv": 4}
KINDS = {
    "photos": "This gallery holds photos: faces are found in each picture.",
    "crops": "This gallery holds ready-made crops: each picture is taken as one face.",
}


def print_rows(
    rows: Iterable[Row], style: str, columns: Sequence[str], extend: Callable[[Row], Row] = dict
) -> None:
    """Print ``rows``. JSON and CSV are written as they come, so any number fit in memory.

    JSON has every key. A table and CSV have ``columns``, of the rows that ``extend`` gives.
    """
    if style == "json":
        print("[", end="")
        for count, row in enumerate(rows):
            print(",\n " if count else "\n ", json.dumps(row), sep="", end="")
        print("\n]")
        return
    flat = ({name: _cell(v, DIGITS[style]) for name, v in extend(row).items()} for row in rows)
    if style == "csv":
        write_csv(sys.stdout, columns, flat)
    else:
        print_table(columns, [[row.get(column, "") for column in columns] for row in flat])


def summary(gallery: Gallery) -> str:
    people, photos = counted(len(gallery.people), "person"), counted(len(gallery.photos), "photo")
    return f"The gallery has {people} and {photos}."


def _cell(value: Any, digits: int) -> Any:
    if isinstance(value, list | tuple):
        return " ".join(str(_cell(item, digits)) for item in value)
    return round(value, digits) if isinstance(value, float) else "" if value is None else value
