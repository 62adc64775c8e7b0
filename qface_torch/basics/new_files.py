"""Files that hold faces or names, and so are for their owner alone; and free paths for them."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

OWNER_ONLY = 0o600


def create_private(file: Path) -> BinaryIO:
    """Open a ``file`` that does not exist yet. Nobody else can open it, even for a moment."""
    return open(file, "xb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY))


def write_private(file: Path, data: bytes) -> None:
    """Write ``file`` anew, so that nobody else can open it even for a moment."""
    file.unlink(missing_ok=True)  # an earlier file would keep its mode
    with create_private(file) as stream:
        stream.write(data)


def free_path(wanted: Path) -> Path:
    """``wanted`` or, if that is taken, the first of ``name-2``, ``name-3``, … that is not."""
    return next(path for path in numbered_paths(wanted) if not os.path.lexists(path))


def numbered_paths(wanted: Path) -> Iterator[Path]:
    """``wanted``, and then ``name-2``, ``name-3``, … without end."""
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_stem(f"{wanted.stem}-{number}")
