"""The tables of a gallery, in memory: a NumPy array for each column. A change makes a new table."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

Columns = dict[str, np.ndarray]
# ASCII has up to 24 characters. A packed value is bytes, as many in every row.
Kind = Literal["integer", "text", "ascii", "packed", "bytes"]

# Every table also has an ``id``, which starts from 1 and is never used again. 0 and "" mean none.
SCHEMA: dict[str, dict[str, Kind]] = {
    "person": {"name": "text"},
    "photo": {
        "digest": "ascii", "name": "text",
        "path": "text", "size": "integer", "modified": "integer", "file_hash": "ascii",
        "taken": "ascii",
    },
    "face": {
        "photo": "integer", "person": "integer", "group": "integer", "hidden": "integer",
        "view": "text", "flaws": "text", "geometry": "packed", "thumbnail": "integer",
        "template": "packed",
    },
    "thumbnail": {"jpeg": "bytes"},  # under its face's id
    "rejection": {"face": "integer", "person": "integer"},
    "change": {
        "time": "text", "kind": "text", "person": "integer", "earlier": "integer", "faces": "text"
    },
}  # fmt: skip
DTYPES: dict[Kind, Any] = {"integer": np.int64, "text": object, "ascii": "S24", "bytes": object}
NONE: dict[Kind, Any] = {"integer": 0, "text": "", "ascii": "", "packed": b"", "bytes": b""}
SPARE_ROWS = 0.25  # of those in use, so that adding rows seldom copies the rest
ALIGNMENT = 64  # bytes, as torch has it: the last bits of a product can depend on that
_CLAIMING = threading.Lock()


def kinds_of(table: str) -> dict[str, Kind]:
    return {"id": "integer", **SCHEMA[table]}


def as_column(values: Sequence[Any] | np.ndarray, kind: Kind) -> np.ndarray:
    """``values`` as an array. A packed column is ``(rows, bytes)``."""
    if kind != "packed":
        return np.asarray(values, DTYPES[kind])
    if isinstance(values, np.ndarray):
        return np.ascontiguousarray(values).view(np.uint8)
    (width,) = set(map(len, values)) or {0}
    return np.frombuffer(b"".join(values), np.uint8).reshape(len(values), width)


class Room:
    """Space for rows, shared by tables. Rows that a table holds are never written again."""

    def __init__(self, like: Columns, rows: int) -> None:
        size = round(rows * (1 + SPARE_ROWS))
        self._space = {name: _empty(size, column) for name, column in like.items()}
        self.used = 0

    def take(self, after: int, rows: Columns) -> bool:
        """Write ``rows``, if they fit and no other table has grown past ``after``."""
        end = after + len(rows["id"])
        with _CLAIMING:
            if self.used != after or end > len(self._space["id"]):
                return False
            self.used = end
        for name, column in rows.items():
            self._space[name][after:end] = column
        return True

    def first(self, rows: int) -> Columns:
        return {name: column[:rows] for name, column in self._space.items()}


@dataclass(frozen=True, eq=False)
class Table:
    """Rows in the order of their ids.

    Attributes:
        last_id: the highest id that was ever given.
        revision: counts the changes since it was read. The column ``written`` has the revision
            that last wrote each row, so a save can tell which rows it need write.
    """

    name: str
    columns: Columns
    last_id: int = 0
    revision: int = 0
    room: Room | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls, name: str, count: int = 0, values: Mapping[str, Any] = {}, after: int = 0
    ) -> "Table":
        """``count`` rows, with the ids that come ``after`` one. A column left out is none."""
        given = {"id": np.arange(after + 1, after + 1 + count), **values}
        columns = {
            column: as_column(given[column] if column in given else [NONE[kind]] * count, kind)
            for column, kind in kinds_of(name).items()
        }
        last_id = int(columns["id"][-1]) if count else after
        return cls(name, columns | {"written": np.zeros(count, np.int64)}, last_id)

    def __len__(self) -> int:
        return len(self.columns["id"])

    def __getitem__(self, column: str) -> np.ndarray:
        return self.columns[column]

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.name, self.columns, self.last_id, self.revision)

    def rows_of(self, ids: Any) -> Any:
        """Where the rows with these ids are. They must be in the table."""
        return np.searchsorted(self["id"], ids)

    def appended(self, count: int, values: Mapping[str, Any]) -> "Table":
        """With ``count`` more rows, at their cost alone."""
        if not count:
            return self
        new = Table.of(self.name, count, values, self.last_id)
        rows = new.columns
        rows["written"] += self.revision + 1
        room, before = self.room, len(self)
        if not (room and room.take(before, rows)):
            room = Room(rows, before + count)
            if before:
                room.take(0, self.columns)
            room.take(before, rows)
        columns = room.first(before + count)
        return Table(self.name, columns, new.last_id, self.revision + 1, room)

    def where(self, kept: np.ndarray) -> "Table":
        """Only the rows in the mask ``kept``."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        columns = {
            name: column.take(rows, 0, _empty(len(rows), column), "clip")
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, revision=self.revision + 1, room=None)

    def setting(self, column: str, rows: np.ndarray, value: Any) -> "Table":
        """With ``value`` in one column of some ``rows``."""
        changed = {name: self[name].copy() for name in (column, "written")}
        changed[column][rows] = as_column([value], SCHEMA[self.name][column])
        changed["written"][rows] = self.revision + 1
        return replace(self, columns=self.columns | changed, revision=self.revision + 1, room=None)


def _empty(rows: int, like: np.ndarray) -> np.ndarray:
    if like.ndim == 1:
        return np.empty(rows, like.dtype)
    size = rows * like.shape[1]
    space = np.empty(size + ALIGNMENT, np.uint8)
    start = -space.ctypes.data % ALIGNMENT
    return space[start : start + size].reshape(rows, like.shape[1])
