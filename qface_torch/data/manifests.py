"""Manifests: CSV files with ``path`` and ``person``, and maybe ``view``, ``split`` and more."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from ..errors import QFaceError, require
from ..text import person_name
from .samples import Sample

REQUIRED = ("path", "person")
KNOWN = (*REQUIRED, "view", "split")
SPLITS = ("train", "test")
MAX_BYTES = 100_000_000


def read_manifest(file: Path) -> list[Sample]:
    """The rows of ``file``, with each path resolved beside it."""
    require(file.is_file(), f"{file}: no such file")
    require(file.stat().st_size <= MAX_BYTES, f"{file}: is over {MAX_BYTES:,} bytes")
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise QFaceError(f"{file}, line {line}: is not UTF-8; save it as CSV UTF-8") from None
    samples = [_sample(file, line, row) for line, row in _rows(file, text)]
    require(samples, f"{file}: has no rows below its header")
    return samples


def view_name(view: str) -> str:
    """One spelling for each angle, so that ``+30``, ``30.0`` and ``30,0`` are the same view."""
    try:
        return f"{float(view.replace(',', '.').replace('−', '-')) + 0:g}"
    except ValueError:
        return view


def _rows(file: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, header = _header(file, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    named = max(i for i, name in enumerate(header) if name) + 1
    previous = 0  # lines read before this row; only an extra column may span several
    try:
        for row in reader:
            line, cells = start + reader.line_num, [cell.strip() for cell in row]
            if not any(cells):
                previous = reader.line_num
                continue
            require(
                not any(
                    "\n" in c or "\r" in c for n, c in zip(header, row, strict=False) if n in KNOWN
                )
                and not (reader.line_num - previous > 1 and text.count('"') % 2),
                f"{file}, line {start + previous + 1}: a quotation mark is not closed",
            )
            previous = reader.line_num
            require(
                len(cells) >= named and not any(cells[len(header) :]),
                f"{file}, line {line}: has {len(cells)} cells, but the header has {named}",
            )
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise QFaceError(f"{file}, line {start + reader.line_num}: {error}") from None


def _header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter, and the column names. Titles may come before it."""
    problem = f"{file}, line 1: needs a header with the columns path and person"
    for number, line in enumerate(lines[:50], 1):
        for delimiter in ",;\t":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [cell.strip().lower() for cell in cells]
            missing = [name for name in REQUIRED if name not in names]
            if not missing:
                for name in filter(None, names):
                    require(names.count(name) == 1, f"{file}, line {number}: two '{name}' columns")
                return number, delimiter, names
            if len(missing) == 1:
                problem = f"{file}, line {number}: the header has no '{missing[0]}' column"
    raise QFaceError(problem)


def _sample(file: Path, line: int, row: dict[str, str]) -> Sample:
    place = f"{file}, line {line}"
    for column in REQUIRED:
        require(row[column], f"{place}: the {column} is empty")
    path = file.parent / row.pop("path").replace("\\", "/")
    require(path.is_file(), f"{place}: no such file: {path}")
    split = row.get("split", "").lower()
    require(
        "split" not in row or split in SPLITS,
        f"{place}: the split must be train or test, not {row.pop('split', '')!r}",
    )
    person, view = person_name(row.pop("person")), view_name(row.pop("view", ""))
    return Sample(path, person, str(path), view, split, row)
