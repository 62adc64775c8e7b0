"""Manifests: CSV files with ``path`` and ``person``, and maybe ``view``, ``split``, ``box``."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..basics.errors import QFaceError, require, warn
from ..basics.text import cell_text, person_name
from .samples import Sample

REQUIRED = ("path", "person")
KNOWN = (*REQUIRED, "view", "split", "box")
SPLITS = ("train", "test")
MAX_BYTES = 100_000_000
BOX = re.compile(r"(-?\d{1,9})\s+(-?\d{1,9})\s+(\d{1,9})\s+(\d{1,9})")
UNNAMED_GROUP = re.compile(r"group-\d{3,}")
CURLY_QUOTES = str.maketrans("‘’“”", "''\"\"")  # as spreadsheets correct them while one types


def read_manifest(file: Path) -> list[Sample]:
    """The rows of ``file``, with each path resolved beside it.

    A ``box`` is "x y width height" in the upright photo. Where there is such a column, rows with
    no person are faces that nobody has named yet, and are skipped. So are the numbered groups
    of ``qface group``, unless the file names nobody else.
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
    _warn_of_two_spellings(file, (sample.person for sample in samples))
    return samples


def unnamed_group(number: int, total: int) -> str:
    """What stands for a name in group ``number`` of ``total``. No such name begins another."""
    return f"group-{number:0{max(3, len(str(total)))}}"


def view_name(view: str) -> str:
    """One spelling for each angle, so that ``+30``, ``30.0`` and ``30,0`` are the same view."""
    try:
        return f"{float(view.replace(',', '.').replace('−', '-')) + 0:g}"
    except ValueError:
        return view


def _without_unnamed_groups(file: Path, samples: list[Sample]) -> list[Sample]:
    groups = {sample.person for sample in samples if UNNAMED_GROUP.fullmatch(sample.person)}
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
    path = file.parent / row.pop("path").replace("\\", "/")
    require(path.is_file(), f"{place}: no such file: {path}")
    split = row.get("split", "").lower()
    require(
        "split" not in row or split in SPLITS,
        f"{place}: the split must be train or test, not {row.pop('split', '')!r}",
    )
    person = person_name(row.pop("person"))
    require(
        all(unicodedata.category(character) != "Cc" for character in person),
        f"{place}: the person {person!r} holds a tab or another control character",
    )
    view = view_name(row.pop("view", ""))
    box = _box(place, row.pop("box", ""))
    return Sample(path, person, str(path), view, split, row, box=box)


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


def _warn_of_two_spellings(file: Path, people: Iterable[str]) -> None:
    """Point out names that differ only in case, spacing or the shape of a quotation mark."""
    spellings: dict[str, str] = {}
    for person in dict.fromkeys(people):
        plain = unicodedata.normalize("NFKC", person).translate(CURLY_QUOTES).casefold()
        first = spellings.setdefault(" ".join(plain.split()), person)
        if first != person:
            warn(f"{file}: {first!r} and {person!r} are taken as two people")
