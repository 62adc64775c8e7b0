"""The terminal: tables on standard output; progress, warnings and errors on standard error.

rich is imported late: a command that prints JSON to a pipe need not wait for it.
"""

import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from .basics.errors import Code, QFaceError, QFaceWarning
from .basics.text import printable

T = TypeVar("T")

_bars: list[Any] = []  # the display, while there is one, so that bars can nest


def say(message: str) -> None:
    """One line on standard error."""
    print(printable(message), file=sys.stderr)


def advised(trouble: object, advice: Mapping[Code, str]) -> str:
    """The text of an error or a warning, with what ``advice`` has to say to its code."""
    ours = isinstance(trouble, QFaceError | QFaceWarning) and advice.get(trouble.code)
    return f"{trouble}; {ours}" if ours else str(trouble)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """A table on standard output. No cell is cut short, or read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if title:
        print(printable(title))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def track(items: Iterable[T], description: str, total: int, slow: bool = False) -> Iterator[T]:
    """Yield ``items`` under a progress bar. Off a terminal, a long job prints a few lines."""
    if not sys.stderr.isatty():
        for done, item in enumerate(items, 1):
            yield item
            if slow or (total >= 400 and done * 4 // total > (done - 1) * 4 // total):
                say(f"{description}: {done}/{total}")
        return
    from rich.console import Console
    from rich.progress import Progress

    if not _bars:
        _bars.append(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
        _bars[0].start()
    task = _bars[0].add_task(description, total=total)
    try:
        for item in items:
            yield item
            _bars[0].advance(task)
    finally:
        _bars[0].remove_task(task)
        if not _bars[0].tasks:
            _bars.pop().stop()


@contextmanager
def one_line_errors(advice: Mapping[Code, str], status: int = 1) -> Iterator[None]:
    """Show our warnings as single lines, and turn bad input into one line and exit ``status``.

    A crash keeps its traceback, and has that status too: to some commands, Python's 1 means "no".
    """
    with warnings.catch_warnings():
        warnings.simplefilter("always", QFaceWarning)
        warnings.filterwarnings("ignore", module=r"PIL\.")  # of metadata, or of a file we refuse
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {advised(message, advice)}")
        try:
            yield
        except BrokenPipeError:  # the reader, such as `head`, has what it wanted
            sys.stdout = None
            raise SystemExit(status) from None
        except (QFaceError, OSError) as error:
            if isinstance(error, OSError) and error.filename:
                say(f"error: {error.filename}: {error.strerror}")
            else:
                say(f"error: {advised(error, advice)}")
            raise SystemExit(status) from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        except Exception:
            if status == 1:
                raise
            traceback.print_exc()
            raise SystemExit(status) from None
