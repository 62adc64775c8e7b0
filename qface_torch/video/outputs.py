"""Where a watch may write."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..basics.errors import require
from ..basics.files import require_writable


def require_free(output: Path, in_use: Iterable[object], overwrite: bool) -> None:
    """Refuse an ``output`` that cannot be written, or that would cost the user a file.

    ``in_use`` is what the job reads or writes besides. ``overwrite`` never reaches those.
    """
    for other in in_use:
        if isinstance(other, str | os.PathLike):
            require(not _same_file(output, other), f"{output}: is already used by this job")
    require(output.suffix != ".qface", f"{output}: is named as a gallery")
    require(output.parent.is_dir(), f"{output.parent}: no such folder")
    require(os.access(output.parent, os.W_OK), f"{output.parent}: is write-protected")
    if os.path.lexists(output):
        require(output.is_file(), f"{output}: is not a plain file")
        require(overwrite, f"{output}: exists already; choose another name, or use --overwrite")
        require_writable(output)


def _same_file(first: Path, second: str | os.PathLike[str]) -> bool:
    if first.exists() and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
