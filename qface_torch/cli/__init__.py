"""The ``qface`` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

from ..console import one_line_errors
from .advice import ADVICE
from .arguments import JOBS, parse


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    if argv is None:  # the process ends with the command, and need not sweep torch's objects then
        atexit.register(gc.freeze)
    argv = sys.argv[1:] if argv is None else list(argv)
    _set_streams()
    if sys.path[0] != "":
        sys.path.append("")  # finds a user's stage in the current folder, as the scripts do
    if argv and argv[0] in JOBS:
        from ..research.jobs import run_job

        return run_job(argv[0], argv[1:])
    arguments = parse(argv)
    if getattr(arguments, "format", "table") != "table":  # read by programs, not by a console
        _set_streams("utf-8")
    with one_line_errors(ADVICE, arguments.trouble):
        sys.exit(arguments.run(arguments))


def _set_streams(output_encoding: str | None = None) -> None:
    for stream, encoding in (sys.stdout, output_encoding), (sys.stderr, None):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
