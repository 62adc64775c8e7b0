"""Replacing a private file atomically and durably, as its owner left it."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .errors import QFaceError, require
from .new_files import create_private

WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class Signature(NamedTuple):
    """What changes when a file is written or replaced."""

    inode: int
    size: int
    modified: int


def signature(file: Path | int) -> Signature | None:
    """Of a path or an open descriptor; None if there is no such file."""
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return None
    return Signature(status.st_ino, status.st_size, status.st_mtime_ns)


def require_writable(path: Path) -> None:
    """Refuse a file that is write-protected, which renaming over it would not notice."""
    if path.exists():
        writable = path.stat().st_mode & WRITABLE and os.access(path, os.W_OK)
        require(writable, f"{path}: not saved: it is write-protected")


def replace_file(path: Path, pieces: Iterable[bytes]) -> Signature:
    """Write ``path`` whole or not at all. A new file is for its owner's eyes only.

    The caller keeps other writers away.
    """
    require_writable(path)
    target = path.resolve()  # write through a link, rather than over it
    partial = target.with_name(f".{target.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # left by a save that was killed
        with create_private(partial) as file:
            if target.exists() and target.stat().st_size:
                _keep_access(target, partial)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        written = signature(partial)
        partial.replace(target)
    except OSError as error:
        raise QFaceError(f"{path}: not saved: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
    _sync_folder(target.parent)
    assert written
    return written


def _keep_access(old: Path, new: Path) -> None:
    """Give ``new`` the mode, access list, group and, where that is allowed, owner of ``old``."""
    status = old.stat()
    if os.name == "posix":
        if new.stat().st_gid != status.st_gid:
            os.chown(new, -1, status.st_gid)
        with suppress(PermissionError):  # only root may give a file away
            os.chown(new, status.st_uid, -1)
    with suppress(PermissionError):  # some mounts have no modes
        shutil.copystat(old, new)


def _sync_folder(folder: Path) -> None:
    """Make the rename durable where the system can. The file is saved either way."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
