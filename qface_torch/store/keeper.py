"""What one gallery knows of its files: their key, and what each held when it was last there."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..basics.errors import require
from . import storage
from .database import Contents
from .records import Records
from .sealing import Key


@dataclass(repr=False)
class Keeper:
    """A pickle of it has no key. It is still ``sealed``, so that it saves no clear text."""

    key: bytes | None = None
    sealed: bool = False
    receipts: dict[Path, storage.Receipt] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sealed = self.sealed or self.key is not None

    def __reduce__(self) -> tuple[Any, ...]:
        receipts = {path: replace(receipt, held=None) for path, receipt in self.receipts.items()}
        return Keeper, (None, self.sealed, receipts)

    def __copy__(self) -> "Keeper":
        return replace(self, receipts=dict(self.receipts))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Keeper":
        return self.__copy__()

    def read(self, path: Path) -> Contents:
        contents, receipt = storage.read(path, self.key)
        self.receipts[receipt.path] = receipt
        return contents

    def write(self, path: Path, contents: Contents, key: Key | None = None) -> None:
        """``key`` is for a gallery that has lost its own."""
        secret = self.key
        if key is not None or (self.sealed and secret is None):
            secret = storage.new_key_from(key)
            require(
                secret, f"{path}: not saved: the gallery was sealed, and needs its key", "needs_key"
            )
            require(
                self.key in (None, secret),
                f"{path}: not saved: the gallery has another key; `rekey` changes it",
                "wrong_key",
            )
        contents = contents._replace(records=self._with_files(contents.records))
        known = self.receipts.get(path.resolve())
        if known and self.key != secret:  # only reading the file shows that this key is its own
            known = replace(known, signature=None)
        receipt = storage.write(path, contents, secret, known)
        self.key, self.sealed = secret, secret is not None
        self.receipts[receipt.path] = receipt

    def is_current(self, path: Path) -> bool:
        """Whether nobody else has changed the file since it was read or written."""
        receipt = self.receipts.get(path.resolve())
        return receipt is not None and receipt.is_current()

    def changes_in_place(self, path: Path) -> bool:
        receipt = self.receipts.get(path.resolve())
        return receipt is not None and receipt.held is not None

    def thumbnails(self, records: Records, ids: np.ndarray) -> list[bytes]:
        """The JPEG of each of these faces; empty where there is none."""
        return storage.thumbnails(self._with_files(records), ids)

    def _with_files(self, records: Records) -> Records:
        """Thumbnails that were left in one file are also in any that it was since saved as."""
        if not records.thumbnail_files:
            return records
        files = dict.fromkeys([*records.thumbnail_files, *self.receipts])
        return replace(records, thumbnail_files=tuple(files))
