"""The ``qface`` command."""

import io
import sys
from collections.abc import Sequence

from ..console import one_line_errors
from .arguments import JOBS, parse


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if sys.path[0] != "":
        sys.path.append("")  # finds a user's stage in the current folder, as the scripts do
    if argv and argv[0] in JOBS:
        from ..jobs import run_job

        return run_job(argv[0], argv[1:])
    arguments = parse(argv)
    with one_line_errors():
        sys.exit(arguments.run(arguments))
