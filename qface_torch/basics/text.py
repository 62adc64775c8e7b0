"""Users' text, kept as text wherever it goes."""

import csv
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TextIO

from .errors import require

LISTED = 3  # names or photos in one message
REMEMBERED_NAMES = 1 << 18  # so that a large gallery's are not simplified again at each enrolment

# Spaces and punctuation, unless they keep two numbers apart.
_SEPARATORS = re.compile(r"(?<!\d)[\s_.,'‘’\"“”-]+|[\s_.,'‘’\"“”-]+(?!\d)")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-?\d+)?")
# Text that a spreadsheet would run, or that would become such text by losing an apostrophe.
_FORMULA = re.compile(r"'*[=+\-@]")
# Joiners and the left-to-right and right-to-left marks are not here: real names need them.
_OBEYED = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # control codes
    r"\u2028\u2029"  # line and paragraph separators
    r"\u202a-\u202e\u2066-\u2069"  # embeddings, overrides and isolates, which reorder what follows
    r"\ud800-\udfff]"  # the bytes of a file name that is not UTF-8
)
_ESCAPE = re.compile(
    r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})"
)  # what is shown in place of one of those


def person_name(name: str) -> str:
    """The one spelling under which ``name`` is stored: trimmed, with accents composed."""
    require(isinstance(name, str) and name.strip(), f"a person's name must be text, not {name!r}")
    return unicodedata.normalize("NFC", name.strip())


def namesakes(names: Iterable[str], others: Iterable[str] = ()) -> Iterator[tuple[str, str]]:
    """Each of ``names`` that differs from an earlier one, or from one of ``others``, only in its
    capitals, spaces or punctuation; and that name.

    >>> list(namesakes(["tony blair", "1-12", "11-2"], ["Tony_Blair"]))
    [('tony blair', 'Tony_Blair')]
    """
    simple = {name: _simplified(name) for name in names}
    wanted, others = set(simple.values()), list(others if simple else ())
    alike = itertools.compress(others, map(wanted.__contains__, map(_simplified, others)))
    first = {_simplified(other): other for other in alike}
    for name, key in simple.items():
        if first.setdefault(key, name) != name:
            yield name, first[key]


def listed(names: Sequence[str]) -> str:
    """The first few of ``names``, and how many more there are."""
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more


def counted(number: int, noun: str) -> str:
    """``number`` with its ``noun``.

    >>> counted(1, "photo"), counted(1260, "known person")
    ('1 photo', '1,260 known people')
    """
    many = noun.replace("person", "people") if noun.endswith("person") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else many}"


def printable(text: str) -> str:
    r"""``text`` on one line, with anything that a terminal would obey shown as an escape.

    >>> print(printable("Zoë\u202e\n"))
    Zoë\u202e\n
    """
    return _OBEYED.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def unescaped(text: str) -> str:
    """``text``, as it may have been before :func:`printable`."""
    return _ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), text)


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write ``rows``, with an apostrophe before any text that a spreadsheet would run."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def cell_text(cell: str) -> str:
    """A CSV cell without the apostrophe that :func:`write_csv` may have put before it."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


@functools.lru_cache(REMEMBERED_NAMES)
def _simplified(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    formula = _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return printable(f"'{cell}" if formula else cell)
