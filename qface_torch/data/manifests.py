"""Manifests: CSV files with ``path`` and ``person``, and maybe ``view``, ``split``, ``box``."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ..basics.errors import QFaceError, require, warn
from ..basics.text import cell_text, namesakes, person_name, unescaped
from .samples import Sample, pile_of

REQUIRED = ("path", "person")
KNOWN = (*REQUIRED, "view", "split", "box")
SPLITS = ("train", "test")
MAX_BYTES = 100_000_000
BOX = re.compile(r"(-?\d{1,9})\s+(-?\d{1,9})\s+(\d{1,9})\s+(\d{1,9})")


def read_manifest(file: Path) -> list[Sample]:
    """The rows of ``file``, with each path resolved beside it.

    A ``box`` is "x y width height" in the upright photo. Where there is such a column, rows with
    no person are faces that nobody has named yet, and are skipped. So are the numbered groups
    of a sorted pile, unless the file names nobody else.
    """
    require(file.is_file(), f"{file}: no such file")
    require(file.stat().st_size <= MAX_BYTES, f"{file}: is over {MAX_BYTES:,} bytes")
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise QFaceError(f"{file}, line {line}: is not UTF-8; save it as CSV UTF-8") from None
    rows = list(_rows(file, text))
    require(rows, f"{file}: has no rows below its header")
    samples = [_sample(file, line, row) for line, row in rows if row["person"] or "box" not in row]
    require(samples, f"{file}: no row names a person")
    if len(samples) < len(rows):
        warn(f"{file}: skipped {len(rows) - len(samples)} of {len(rows)} rows, with no person")
    if any(sample.box for sample in samples):
        samples = _without_unnamed_groups(file, samples)
    for name, first in namesakes(sample.person for sample in samples):
        warn(f"{file}: {first!r} and {name!r} are taken as two people")
    return samples


def view_name(view: str) -> str:
    """One spelling for each angle, so that ``+30``, ``30.0`` and ``30,0`` are the same view."""
    try:
        return f"{float(view.replace(',', '.').replace('−', '-')) + 0:g}"
    except ValueError:
        return view


def _without_unnamed_groups(file: Path, samples: list[Sample]) -> list[Sample]:
    groups = {sample.person for sample in samples if sample.pile}
    named = [sample for sample in samples if sample.person not in groups]
    if not named:
        warn(f"{file}: no names were typed in, so each numbered group is taken as a person")
    elif groups:
        warn(f"{file}: skipped {len(groups)} of its groups, which still have a number for a name")
    return named or samples


def _rows(file: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, header = _header(file, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    named = max(i for i, name in enumerate(header) if name) + 1
    previous = 0  # lines read before this row; only an extra column may span several
    try:
        for row in reader:
            line, cells = start + reader.line_num, [cell_text(cell.strip()) for cell in row]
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
    # A backslash parts folders on Windows, is in a file's name, or is an escape in our own CSV.
    readings = row["path"].replace("\\", "/"), row["path"], unescaped(row["path"])
    paths = [file.parent / reading for reading in readings]
    path = next(filter(os.path.isfile, paths), paths[0])
    require(path.is_file(), f"{place}: no such file: {path}")
    split = row.get("split", "").lower()
    require(
        "split" not in row or split in SPLITS,
        f"{place}: the split must be train or test, not {row.get('split')!r}",
    )
    person = person_name(row["person"])
    require(
        all(unicodedata.category(character) != "Cc" for character in person),
        f"{place}: the person {person!r} holds a tab or another control character",
    )
    view, box = view_name(row.get("view", "")), _box(place, row.get("box", ""))
    extras = {column: cell for column, cell in row.items() if column not in KNOWN}
    return Sample(path, person, str(path), view, split, extras, box=box, pile=pile_of(person, file))


def _box(place: str, cell: str) -> tuple[int, int, int, int] | None:
    if not cell:
        return None
    match = BOX.fullmatch(cell)
    if not match:
        raise QFaceError(
            f"{place}: the box must be 'x y width height' in whole pixels, not {cell!r}"
        )
    x, y, width, height = map(int, match.groups())
    require(width and height, f"{place}: the box {cell!r} has no width or no height")
    return x, y, width, height
