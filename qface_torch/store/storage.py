"""Reading and saving a ``.qface`` file: of any format, sealed or not."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..basics.errors import QFaceError, require, warn
from ..basics.files import PathLike, locked, partial_of, replacing, require_writable
from . import database, earlier_formats, sealing
from .database import Contents, Outline
from .records import Records, thumbnail_check
from .sealing import Key, key_from
from .tables import Table

COARSEST_CLOCK = 2 * 10**9  # nanoseconds, within which two changes may give a file the same time
LARGEST_SEALED = 2_000_000_000  # bytes; SQLite cannot hand over a larger database in one piece
NOT_A_DATABASE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)


class Signature(NamedTuple):
    """What changes when a file is written or replaced."""

    inode: int
    size: int
    modified: int


@dataclass
class Receipt:
    """What was loaded from ``path`` or saved to it, for a later save to start from.

    Attributes:
        held: the file's rows, if it is a database that can be changed where it lies.
        settled: the file was found unchanged so long after its last change, that another would
            show in its signature.
    """

    path: Path
    signature: Signature | None
    checksum: str
    held: Mapping[str, Outline] | None = None
    settled: bool = False

    def is_current(self) -> bool:
        """Whether the file is still as it was. This costs a request very little."""
        now = time.time_ns()
        if self.signature is None or signature(self.path) != self.signature:
            return False
        if self.held is None or self.settled:
            return True
        with suppress(QFaceError), _reading(self.path), database.connected(self.path) as db:
            if database.checksum_of(db) == self.checksum:
                self.settled = now - self.signature.modified > COARSEST_CLOCK
                return True
        return False


def signature(path: Path) -> Signature | None:
    """None if the file cannot be reached."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Signature(status.st_ino, status.st_size, status.st_mtime_ns)


def read(path: Path, key: bytes | None = None) -> tuple[Contents, Receipt]:
    """Everything in the file, verified. Nothing is unpickled."""
    found = signature(path)  # first, so that a change meanwhile shows
    sealed, is_database = is_sealed(path), _is_database(path)
    with _reading(path):
        # A large file of another kind is refused before it is read.
        ours = sealed or is_database or earlier_formats.begins(_start(path))
        require(ours, earlier_formats.FOREIGN, "damaged")
        # Whoever has a key relies on the file being the one that they sealed.
        require(sealed or key is None, "is not sealed, but a key was given", "not_sealed")
        if is_database:
            with database.connected(path) as db:
                contents, checksum = database.read(db, path)
            held = database.outlines(contents.records)
            return contents, Receipt(path.resolve(), found, checksum, held)
        data = sealing.unseal(path.read_bytes(), key) if sealed else path.read_bytes()
        if data.startswith(database.MAGIC):
            with database.connected() as db:
                db.deserialize(data)
                del data
                contents, checksum = database.read(db, None)
        else:
            parsed = earlier_formats.parse(data)
            del data
            contents, checksum = earlier_formats.read(*parsed)
    return contents, Receipt(path.resolve(), found, checksum)


def write(
    path: Path, contents: Contents, key: bytes | None = None, known: Receipt | None = None
) -> Receipt:
    """Save, durably and whole or not at all; sealed, if there is a ``key``.

    Only a sound ``.qface`` file with that key is ever changed; if it is ``known``, only that one.
    A known database gets just the rows that differ.
    """
    with writing(path):
        require_writable(path)
        found = signature(path)
        if not (found and found.size):
            known = None
        elif not (known and known.is_current()):
            present = read(path, key)[1]
            require(
                known is None or present.checksum == known.checksum,
                f"{path}: has changed since it was loaded; load it again",
                "changed",
            )
            known = known if present.held else None
        # A hard link is somebody's backup, which a change in place would reach too.
        if known and known.held and key is None and path.stat().st_nlink == 1:
            with _saving(path), database.connected(path) as db:
                checksum = database.update(db, contents, known.checksum, known.held)
            if checksum:
                held = database.outlines(contents.records)
                return Receipt(path.resolve(), signature(path), checksum, held)
        return _write_whole(path, contents, key)


@contextmanager
def writing(path: Path, patience: float | None = None) -> Iterator[None]:
    """Hold the file's lock, and clear what a killed save left, which may hold anyone's face."""
    with locked(path, patience):
        with suppress(OSError):  # whatever is then saved will say why
            partial_of(path).unlink(missing_ok=True)
        yield


def rekey(path: PathLike, key: Key | None, new_key: Key | None) -> None:
    """Set, change or remove the key of a gallery's file. It needs neither photos nor weights.

    Args:
        key: the present key, as text, bytes or the ``Path`` of a file. By default ``QFACE_KEY``.
            It is not used if the file is not sealed.
        new_key: the key from now on, or None to leave the file unsealed.
    """
    file = Path(path)
    new = None if new_key is None else new_key_from(new_key)
    with writing(file):
        _write_whole(file, read(file, key_from(key) if is_sealed(file) else None)[0], new)


def new_key_from(key: Key | None) -> bytes | None:
    """The secret to seal a file with. A gallery is none: it changes, and the secret is lost."""
    secret = key_from(key)
    marks = sealing.MAGIC, database.MAGIC, earlier_formats.FORMAT_KEY.encode()
    require(
        not (secret and any(mark in secret for mark in marks)),
        "the key is a gallery's own contents, which change as it is saved; choose another key",
    )
    return secret


def is_sealed(path: Path) -> bool:
    """Whether the file at ``path`` needs a key."""
    require(path.is_file(), f"{path}: no such file")
    return not _is_database(path) and _start(path).startswith(sealing.MAGIC)


def thumbnails(records: Records, ids: np.ndarray, salvage: bool = False) -> list[bytes]:
    """The JPEG of each of these faces, from memory or from a file. Empty where there is none."""
    face, at_hand = records.face, records.thumbnail
    checks = dict(zip(ids.tolist(), face["thumbnail"][face.rows_of(ids)].tolist(), strict=True))
    rows = np.isin(at_hand["id"], ids)
    found = dict(zip(at_hand["id"][rows].tolist(), at_hand["jpeg"][rows], strict=True))
    for path in records.thumbnail_files:
        missing = np.array([id for id, check in checks.items() if check and id not in found])
        if len(missing) and path.is_file() and _is_database(path):
            with _reading(path), database.connected(path) as db:
                stored = database.read_thumbnails(db, missing, salvage)
            # By now the file may be another gallery's.
            found |= {
                n: jpeg for n, jpeg in stored.items() if thumbnail_check(jpeg) == checks.get(n)
            }
    return [found.get(id, b"") for id in checks]


def _write_whole(path: Path, contents: Contents, key: bytes | None) -> Receipt:
    held = None if key else database.outlines(contents.records)
    contents = contents._replace(records=_with_every_thumbnail(contents.records))
    with _saving(path), replacing(path) as file:
        with database.connected(None if key else Path(file.name)) as db:
            checksum = database.create(db, contents)
            if key:
                ((size,),) = db.execute(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                )
                require(size <= LARGEST_SEALED, "a sealed gallery holds at most 2 GB")
                file.writelines(sealing.seal(db.serialize(), key))
        # A journal that was left by a kill would be played back into the new file.
        Path(f"{path.resolve()}-journal").unlink(missing_ok=True)
    return Receipt(path.resolve(), signature(path), checksum, held)


def _with_every_thumbnail(records: Records) -> Records:
    if not records.thumbnail_files:
        return records
    ids = records.face["id"][records.face["thumbnail"] != 0]
    jpegs = thumbnails(records, ids, salvage=True)
    found = {id: jpeg for id, jpeg in zip(ids.tolist(), jpegs, strict=True) if jpeg}
    if lost := len(ids) - len(found):
        warn(f"{records.thumbnail_files[0]}: no longer has {lost} of the faces' thumbnails")
    rows = {"id": list(found), "jpeg": list(found.values())}
    return replace(records, thumbnail=Table.of("thumbnail", len(found), rows))


def _is_database(path: Path) -> bool:
    """SQLite is asked, since opening and closing the file would drop this process's locks."""
    with _reading(path):
        try:
            with database.connected(path) as db:
                db.execute("PRAGMA application_id")
        except sqlite3.Error as error:
            if error.sqlite_errorcode not in NOT_A_DATABASE:
                raise
            return False
    return True


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(database.MAGIC))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except QFaceError as error:
        raise error.about(path) from None
    except (sqlite3.Error, *database.DAMAGE) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY_ROLLBACK":
            problem = "a change was interrupted, and only a user who may write it can undo that"
            raise QFaceError(f"{path}: {problem}") from error
        raise QFaceError(f"{path}: {earlier_formats.FOREIGN}", "damaged") from error


@contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise QFaceError(f"{path}: not saved: {error}", "not_saved") from error
    except QFaceError as error:
        raise error if error.code == "not_saved" else error.about(path) from None
