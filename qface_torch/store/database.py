"""Format 3: a gallery's records in SQLite, with the checksums and the erasure that SQLite lacks.

Each block of 128 ids has a SHA-256, and one checksum covers those and everything else. So a change
hashes only the blocks that it touches.

No row is ever deleted or made longer. Either has SQLite move rows between pages, which can leave a
copy behind even under ``secure_delete``. A row is *erased* instead, by setting it to NULL where it
lies; a changed one is erased and added again.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..basics import files
from ..basics.errors import QFaceError, ignoring, require, warn
from .records import Records, TemplateForm
from .tables import SCHEMA, Columns, Kind, Room, Table, as_column, kinds_of

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"qfac")
MAGIC = b"SQLite format 3\0"
BLOCK = 128  # ids
ROWS_AT_ONCE = 8192
PIECE = 1 << 26  # bytes of the model in one row; SQLite takes no value of over 1 GB
# A file of up to this many faces is read, and examined, to its last byte. A larger one keeps its
# thumbnails, which are most of it, until they are wanted.
READ_WHOLE = 10_000
DAMAGE = (ValueError, TypeError, LookupError, OverflowError)  # any value may have any type
DAMAGED = "is damaged: its checksum does not match"

SQL_TYPES = {
    "integer": "INTEGER",
    "text": "TEXT",
    "ascii": "TEXT",
    "packed": "BLOB",
    "bytes": "BLOB",
}
TABLES = [
    "CREATE TABLE header (json TEXT, checksum TEXT)",
    "CREATE TABLE model (piece BLOB)",
    "CREATE TABLE block (name TEXT, number INTEGER, size INTEGER, hash TEXT, "
    "PRIMARY KEY (name, number)) WITHOUT ROWID",
    *(
        f"CREATE TABLE {table} (id INTEGER UNIQUE, "
        + ", ".join(f"`{name}` {SQL_TYPES[kind]}" for name, kind in columns.items())
        + ")"
        for table, columns in SCHEMA.items()
    ),
]
SELECTS = {t: f"SELECT * FROM {t} WHERE id >= ? AND id < ? ORDER BY id" for t in SCHEMA}


class Contents(NamedTuple):
    """All of a file: the gallery's ``settings``, its model's ``tensors``, and its ``records``."""

    settings: dict[str, Any]
    tensors: dict[str, Tensor]
    records: Records


class Outline(NamedTuple):
    """Which rows of one table a file holds: those with ``ids``, as they were at ``revision``."""

    ids: np.ndarray
    revision: int


def outlines(records: Records) -> dict[str, Outline]:
    return {table.name: Outline(table["id"], table.revision) for table in records.tables}


class _Patient(sqlite3.Connection):
    """Waits for whoever holds the file, and says so. SQLite's own wait is deaf to Ctrl-C."""

    path: Path | None = None

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        said = False
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            if not said:
                warn(f"{self.path}: waiting for another program to let go of it", "busy")
                said = True


@contextmanager
def connected(path: Path | None = None) -> Iterator[sqlite3.Connection]:
    """To a file that exists, which is not trusted; or to a new database in memory."""
    address = f"{path.resolve().as_uri()}?mode=rw" if path else ":memory:"
    with closing(_Patient(address, files.BRIEF_WAIT, isolation_level=None, uri=True)) as db:
        db.path = path
        for setting in "trusted_schema=OFF", "cell_size_check=ON", "secure_delete=ON":
            db.execute(f"PRAGMA {setting}")
        db.execute("PRAGMA temp_store=MEMORY")  # or a sealed gallery could spill to the disk
        yield db


def checksum_of(db: sqlite3.Connection) -> str:
    """The checksum that the file states, which every change changes."""
    _require_ours(db)
    ((checksum,),) = db.execute("SELECT checksum FROM header")
    return checksum


def read(db: sqlite3.Connection, path: Path | None) -> tuple[Contents, str]:
    """The contents, verified, and their checksum. Thumbnails may be left at ``path``."""
    db.execute("BEGIN")
    header, checksum = _header(db)
    model = b"".join(piece for (piece,) in db.execute("SELECT piece FROM model ORDER BY rowid"))
    require(hashlib.sha256(model).hexdigest() == header["model"], DAMAGED, "damaged")
    tables = {t: _read_table(db, t, header["last_ids"][t]) for t in SCHEMA if t != "thumbnail"}
    left_in = (path.resolve(),) if path and len(tables["face"]) > READ_WHOLE else ()
    if left_in:
        tables["thumbnail"] = Table.of("thumbnail", after=header["last_ids"]["thumbnail"])
    else:
        sound = db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        require(sound, "is damaged: its pages do not fit together", "damaged")
        tables["thumbnail"] = _read_table(db, "thumbnail", header["last_ids"]["thumbnail"])
    records = Records(**tables, form=TemplateForm(*header["template"]), thumbnail_files=left_in)
    records.require_sound()
    with torch.inference_mode(False), torch.device("cpu"):
        tensors = safetensors.torch.load(model)
    return Contents(header["settings"], tensors, records), checksum


def read_thumbnails(db: sqlite3.Connection, ids: np.ndarray, salvage: bool) -> dict[int, bytes]:
    """Those of ``ids`` that the file has, and their neighbours, verified.

    Damaged ones are an error or, to ``salvage`` the rest, are left out.
    """
    db.execute("BEGIN")
    _require_ours(db)
    found: dict[int, bytes] = {}
    for number in np.unique(ids // BLOCK).tolist():
        with ignoring("damaged") if salvage else nullcontext():
            block = _verified_block(db, "thumbnail", number)
            found |= zip(block["id"].tolist(), block["jpeg"], strict=True)
    return found


def create(db: sqlite3.Connection, contents: Contents) -> str:
    """Fill an empty database, which nobody else can see yet. It gives the checksum."""
    db.executescript(
        "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; "
        f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION}; "
        f"BEGIN; {'; '.join(TABLES)}"
    )
    for table in contents.records.tables:
        _insert(db, table, np.arange(len(table)))
        numbers, starts = np.unique(table["id"] // BLOCK, return_index=True)
        for number, start, end in zip(numbers, starts, [*starts[1:], len(table)], strict=False):
            block = {name: table[name][start:end] for name in kinds_of(table.name)}
            _record_block(db, table.name, int(number), block)
    return _commit(db, contents, {"erased": 0, "model": None})


def update(
    db: sqlite3.Connection, contents: Contents, checksum: str, held: Mapping[str, Outline]
) -> str | None:
    """Bring a file with that ``checksum``, which ``held`` those rows, to ``contents``.

    It gives the new checksum. With None nothing was done, since the file is better written anew:
    erased rows keep their space, and they would outnumber the rest; or a thumbnail is damaged.
    """
    for statement in "PRAGMA journal_mode=DELETE", "PRAGMA synchronous=EXTRA", "BEGIN EXCLUSIVE":
        db.execute(statement)
    header, found = _header(db)
    require(found == checksum, "has changed since it was loaded", "changed")
    tables = contents.records.tables
    written = {t.name: np.flatnonzero(t["written"] > held[t.name].revision) for t in tables}
    stale = {t.name: _stale_ids(t, held[t.name], written[t.name]) for t in tables}
    faces = stale["face"]  # their thumbnails need not be in memory
    stale["thumbnail"] = faces[~np.isin(faces, contents.records.face["id"][written["face"]])]
    header["erased"] += len(faces) + len(stale["person"])
    if header["erased"] > len(contents.records.face):
        return None
    for table in tables:
        try:
            _change(db, table, stale[table.name], written[table.name])
        except QFaceError:
            if table.name == "thumbnail" and contents.records.thumbnail_files:
                return None
            raise
    return _commit(db, contents, header)


def _change(db: sqlite3.Connection, table: Table, erased: np.ndarray, rows: np.ndarray) -> None:
    """Erase some ids and add some ``rows``. Damage to those blocks never gets a valid hash."""
    ids = table["id"][rows]
    touched = np.unique(np.concatenate([erased, ids]) // BLOCK).tolist()
    for number in touched:
        before = _verified_block(db, table.name, number)
        kept, new = ~np.isin(before["id"], erased), rows[ids // BLOCK == number]
        after = {name: _joined(column[kept], table[name][new]) for name, column in before.items()}
        order = after["id"].argsort()
        _record_block(
            db, table.name, number, {name: column[order] for name, column in after.items()}
        )
    blank = ", ".join(f"`{name}` = NULL" for name in kinds_of(table.name))
    db.executemany(f"UPDATE {table.name} SET {blank} WHERE id = ?", erased[:, None].tolist())
    _insert(db, table, rows)
    for number in touched:
        _verified_block(db, table.name, number)


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A packed column with no rows has no width either."""
    return np.concatenate([column for column in (first, second) if len(column)] or [first])


def _stale_ids(table: Table, held: Outline, written: np.ndarray) -> np.ndarray:
    """The rows of a file that ``table`` has since lost or changed."""
    if len(table) - len(written) == len(held.ids):
        return held.ids[:0]
    return held.ids[~np.isin(held.ids, np.delete(table["id"], written))]


def _commit(db: sqlite3.Connection, contents: Contents, before: Mapping[str, Any]) -> str:
    # safetensors refuses tensors that share memory.
    tensors = {k: t.detach().to("cpu", copy=True).contiguous() for k, t in contents.tensors.items()}
    model = memoryview(safetensors.torch.save(tensors))
    header = {
        "settings": contents.settings,
        "template": contents.records.form,
        "last_ids": {table.name: table.last_id for table in contents.records.tables},
        "erased": before["erased"],
        "model": hashlib.sha256(model).hexdigest(),
    }
    # Emptying a whole table clears its pages, so here nothing is left behind.
    if header["model"] != before["model"]:
        db.execute("DELETE FROM model")
        pieces = ([model[start : start + PIECE]] for start in range(0, len(model), PIECE))
        db.executemany("INSERT INTO model VALUES (?)", pieces)
    text = json.dumps(header)
    checksum = _checksum(db, text)
    db.execute("DELETE FROM header")
    db.execute("INSERT INTO header VALUES (?, ?)", (text, checksum))
    db.execute("COMMIT")
    return checksum


def _require_ours(db: sqlite3.Connection) -> None:
    """Before any table is read, since a view or a trigger would run whatever it says."""
    ((application,),), ((version,),) = (
        db.execute(f"PRAGMA {p}") for p in ("application_id", "user_version")
    )
    require(application == APPLICATION_ID, "is damaged, or is not a .qface file", "damaged")
    require_known(version, FORMAT_VERSION)
    tables = [sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")]
    ours = version == FORMAT_VERSION and sorted(tables) == sorted(TABLES)
    require(ours, "is damaged: its tables are not a gallery's", "damaged")


def require_known(version: int, newest: int) -> None:
    problem = f"has the newer format {version}; upgrade qface_torch to open it"
    require(version <= newest, problem, "newer_format")


def _header(db: sqlite3.Connection) -> tuple[dict[str, Any], str]:
    _require_ours(db)
    ((text, checksum),) = db.execute("SELECT json, checksum FROM header")
    require(_checksum(db, text) == checksum, DAMAGED, "damaged")
    return json.loads(text), checksum


def _checksum(db: sqlite3.Connection, header: str) -> str:
    line = "name || ' ' || number || ' ' || size || ' ' || hash"
    lines = f"SELECT {line} AS line FROM block ORDER BY name, number"
    ((blocks,),) = db.execute(f"SELECT ifnull(group_concat(line), '') FROM ({lines})")
    return hashlib.sha256(f"{header} {blocks}".encode()).hexdigest()


def _read_table(db: sqlite3.Connection, name: str, last_id: int) -> Table:
    query = "SELECT number, size, hash FROM block WHERE name = ? ORDER BY number"
    blocks = db.execute(query, [name]).fetchall()
    room = None
    for number, size, digest in blocks:
        block = _read_block(db, name, number)
        require((len(block["id"]), _hash(block)) == (size, digest), DAMAGED, "damaged")
        block["written"] = np.zeros(size, np.int64)
        room = room or Room(block, sum(min(size, BLOCK) for _, size, _ in blocks))
        room.take(room.used, block)
    columns = room.first(room.used) if room else Table.of(name).columns
    return Table(name, columns, last_id, room=room)


def _read_block(db: sqlite3.Connection, table: str, number: int) -> Columns:
    rows = db.execute(SELECTS[table], (number * BLOCK, (number + 1) * BLOCK)).fetchall()
    kinds = kinds_of(table)
    columns = zip(*rows, strict=True) if rows else [()] * len(kinds)
    return {
        name: as_column(_from_sql(values) if kind == "text" else values, kind)
        for (name, kind), values in zip(kinds.items(), columns, strict=True)
    }


def _verified_block(db: sqlite3.Connection, table: str, number: int) -> Columns:
    try:
        block = _read_block(db, table, number)
        found = [(_hash(block),)] if len(block["id"]) else []
    except DAMAGE as error:
        raise QFaceError(DAMAGED, "damaged") from error
    query = "SELECT hash FROM block WHERE name = ? AND number = ?"
    stated = db.execute(query, (table, number)).fetchall()
    require(stated == found, DAMAGED, "damaged")
    return block


def _record_block(db: sqlite3.Connection, table: str, number: int, block: Columns) -> None:
    db.execute("DELETE FROM block WHERE name = ? AND number = ?", (table, number))
    if size := len(block["id"]):
        db.execute("INSERT INTO block VALUES (?, ?, ?, ?)", (table, number, size, _hash(block)))


def _hash(block: Columns) -> str:
    digest = hashlib.sha256()
    for column in block.values():
        if column.dtype != object:
            digest.update(column.data)
        elif len(column) and isinstance(column[0], str):
            digest.update("\0".join([*column.tolist(), ""]).encode(errors="surrogatepass"))
        else:
            digest.update(b"\0".join([*column.tolist(), b""]))
    return digest.hexdigest()


def _insert(db: sqlite3.Connection, table: Table, rows: np.ndarray) -> None:
    kinds = kinds_of(table.name)
    statement = f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(kinds))})"
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[start : start + ROWS_AT_ONCE]
        columns = [_to_sql(table[name][some], kind) for name, kind in kinds.items()]
        db.executemany(statement, zip(*columns, strict=True))


def _to_sql(column: np.ndarray, kind: Kind) -> Iterable[Any]:
    if kind == "packed":
        return map(bytearray, column)
    if kind == "text":  # a file's name need not be valid Unicode, and is then stored as a blob
        return [
            t if t.isascii() or t.isprintable() else t.encode(errors="surrogatepass")
            for t in column
        ]
    return (column.astype(str) if kind == "ascii" else column).tolist()


def _from_sql(texts: Any) -> Any:
    if set(map(type, texts)) <= {str}:
        return texts
    return [t if isinstance(t, str) else str(t, errors="surrogatepass") for t in texts]
