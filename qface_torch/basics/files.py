"""Writing a file that may hold faces or names. A new one is for its owner's eyes only.

A path that the user named is replaced whole or not at all, by :func:`replacing`. A path that we
made up never replaces anything: :func:`new_file` gives it a number instead.
"""

import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import QFaceError, require, warn

PathLike = str | os.PathLike[str]

OWNER_ONLY = 0o600
WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
BRIEF_WAIT = 0.5  # seconds for a lock, which nobody need be told of


def file_hash(path: PathLike) -> bytes:
    """The SHA-256 of a file's bytes."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def new_file(wanted: Path) -> BinaryIO:
    """Create ``wanted`` or, if that is taken, the first of ``name-2``, ``name-3``, … that isn't."""
    return _create(next(path for path in numbered_paths(wanted) if not os.path.lexists(path)))


def numbered_paths(wanted: Path) -> Iterator[Path]:
    """``wanted``, and then ``name-2``, ``name-3``, … without end."""
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_stem(f"{wanted.stem}-{number}")


def replace_file(path: Path, *pieces: bytes, mode: int | None = None) -> None:
    """Write ``pieces`` through :func:`replacing`."""
    with replacing(path, mode) as file:
        file.writelines(pieces)


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """A file that becomes ``path``, durably, once the block ends. The caller keeps others away.

    Unless a ``mode`` is given, whoever could open the old file can open the new one.
    """
    require_writable(path)
    target, partial = path.resolve(), partial_of(path)  # write through a link, rather than over it
    try:
        partial.unlink(missing_ok=True)
        with _create(partial) as file:
            if mode is None and target.exists() and target.stat().st_size:
                _keep_access(target, partial)
            elif mode not in (None, OWNER_ONLY):
                partial.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise QFaceError(f"{path}: not saved: {error.strerror}", "not_saved") from error
    finally:
        with suppress(OSError):
            partial.unlink()
    with suppress(OSError):  # not every system can sync a folder, and the file is saved either way
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def partial_of(path: Path) -> Path:
    """Where the next version of ``path`` is written. A kill may leave it behind."""
    target = path.resolve()
    return target.with_name(f".{target.name}.partial")


@contextmanager
def locked(path: Path, patience: float | None = None) -> Iterator[None]:
    """Keep other writers of ``path``, threads or processes, waiting. One that dies lets go.

    This waits for ``patience`` seconds or, with None, for as long as it takes, and says so.
    """
    from filelock import FileLock, Timeout  # readers need no lock, and need not pay to import one

    target = path.resolve()
    require(target.parent.is_dir(), f"{path.parent}: no such folder")
    require(not target.is_dir(), f"{path}: is a folder, not a file")
    # It is empty, and everyone who shares the file must be able to take it.
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666, is_singleton=True)
    try:
        lock.acquire(BRIEF_WAIT if patience is None else max(patience, 0))
    except Timeout:
        require(patience is None, f"{path}: another writer has it; try again soon", "busy")
        warn(f"{path}: waiting for another writer to finish", "busy")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_writable(path: Path) -> None:
    """Refuse a file that is write-protected, which renaming over it would not notice."""
    if path.exists():
        writable = path.stat().st_mode & WRITABLE and os.access(path, os.W_OK)
        require(writable, f"{path}: not saved: it is write-protected", "not_saved")


def require_free(output: Path, in_use: Iterable[object], overwrite: bool) -> None:
    """Refuse, before a long job, an ``output`` that cannot be written or would cost a file.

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
        require(overwrite, f"{output}: exists already; choose another name", "file_exists")
        require_writable(output)


def _create(path: Path) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY))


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


def _same_file(first: Path, second: PathLike) -> bool:
    if first.exists() and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
