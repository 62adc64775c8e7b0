"""The ``.qface`` container: safetensors, with JSON metadata and a checksum of both."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..basics.files import Signature, replace_file, signature
from . import sealing
from .sealing import Key, key_from

FORMAT_VERSION = 2
FORMAT_KEY = "qface_format"  # in the header
LENGTH = 8  # bytes, at the start of a safetensors file, that give the length of its header


class Receipt(NamedTuple):
    """Which file was loaded or saved, so that a later save can tell whether it has changed."""

    checksum: str
    signature: Signature


class Contents(NamedTuple):
    metadata: dict[str, Any]
    tensors: dict[str, Tensor]
    version: int
    receipt: Receipt


def read(path: Path, key: bytes | None = None) -> Contents:
    """Everything in the file, verified. Nothing is unpickled."""
    data, found = _clear_bytes(path, key)
    header = _header(data, path)
    version = str(header.get(FORMAT_KEY, ""))
    require(version.isdecimal(), f"{path}: is not a .qface file")
    require(
        int(version) <= FORMAT_VERSION,
        f"{path}: has the newer format {version}; upgrade qface_torch to open it",
    )
    try:
        with torch.inference_mode(False), torch.device("cpu"):
            tensors = safetensors.torch.load(data)
    except (safetensors.SafetensorError, KeyError):
        raise QFaceError(f"{path}: is damaged, or is not a .qface file") from None
    text = header.get("qface", "")
    checksum = _checksum(version, text, tensors)
    require(header.get("sha256") == checksum, f"{path}: is damaged: its checksum does not match")
    return Contents(json.loads(text), tensors, int(version), Receipt(checksum, found))


def write(
    path: Path,
    metadata: dict[str, Any],
    tensors: dict[str, Tensor],
    key: bytes | None = None,
    replaces: Receipt | None = None,
) -> Receipt:
    """Save atomically and durably, sealed if there is a ``key``.

    Only a sound ``.qface`` file with that key is ever replaced; given ``replaces``, only that one.
    """
    data, checksum = _serialised(metadata, tensors, FORMAT_VERSION)
    with locked(path):
        found = signature(path)
        if found and found.size and not (replaces and replaces.signature == found):
            present = read(path, key).receipt
            require(
                replaces is None or present.checksum == replaces.checksum,
                f"{path}: has changed since it was loaded; load it again, or use Gallery.editing",
            )
        return Receipt(checksum, replace_file(path, _pieces(data, key)))


def rekey(path: str | os.PathLike[str], key: Key | None, new_key: Key | None) -> None:
    """Set, change or remove the key of a gallery's file. It needs neither photos nor weights.

    Args:
        key: the present key, as text, bytes or the ``Path`` of a file. By default ``QFACE_KEY``.
            It is not used if the file is not sealed.
        new_key: the key from now on, or None to leave the file unsealed.
    """
    file = Path(path)
    new = None if new_key is None else new_key_from(new_key)
    with locked(file):
        contents = read(file, key_from(key) if is_sealed(file) else None)
        data, _ = _serialised(contents.metadata, contents.tensors, contents.version)
        replace_file(file, _pieces(data, new))


def new_key_from(key: Key | None) -> bytes | None:
    """The secret to seal a file with. A gallery is none: it changes, and the secret is lost."""
    secret = key_from(key)
    require(
        not (secret and (sealing.is_sealed(secret) or FORMAT_KEY.encode() in secret)),
        "the key is a gallery's own contents, which change as it is saved; choose another key",
    )
    return secret


def is_sealed(path: Path) -> bool:
    """Whether the file at ``path`` needs a key."""
    require(path.is_file(), f"{path}: no such file")
    with path.open("rb") as file:
        return sealing.is_sealed(file.read(len(sealing.MAGIC)))


def locked(path: Path) -> AbstractContextManager[Any]:
    """Keep other writers of ``path``, threads or processes, waiting. One that dies lets go."""
    from filelock import FileLock  # readers need no lock, and need not pay to import one

    target = path.resolve()
    require(target.parent.is_dir(), f"{path.parent}: no such folder")
    require(not target.is_dir(), f"{path}: is a folder, not a .qface file")
    # It is empty, and everyone who shares the gallery must be able to take it.
    return FileLock(target.with_name(f".{target.name}.lock"), mode=0o666, is_singleton=True)


def _clear_bytes(path: Path, key: bytes | None) -> tuple[bytes, Signature]:
    require(path.is_file(), f"{path}: no such file")
    with path.open("rb", buffering=0) as file:
        found, start = signature(file.fileno()), file.read(LENGTH + 1)
        # A large file of another kind is refused before it is read.
        ours = sealing.is_sealed(start) or start[LENGTH:] == b"{"
        require(ours, f"{path}: is damaged, or is not a .qface file")
        file.seek(0)
        data = file.readall()
    assert found
    if sealing.is_sealed(data):
        return sealing.unseal(data, key, path), found
    # Whoever has a key relies on the file being the one that they sealed.
    require(key is None, f"{path}: is not sealed, but a key was given; seal it with `qface rekey`")
    return data, found


def _header(data: bytes, path: Path) -> dict[str, str]:
    """safetensors gives metadata only for a file on disk, which a sealed one must never be."""
    end = LENGTH + int.from_bytes(data[:LENGTH], "little")
    try:
        return dict(json.loads(data[LENGTH:end]).get("__metadata__") or {})
    except (ValueError, TypeError, RecursionError):
        raise QFaceError(f"{path}: is damaged, or is not a .qface file") from None


def _serialised(
    metadata: dict[str, Any], tensors: dict[str, Tensor], version: int
) -> tuple[bytes, str]:
    text = json.dumps(metadata)
    # safetensors refuses tensors that share memory, so all but the first of those are copied.
    owners = {t.untyped_storage().data_ptr(): name for name, t in reversed(tensors.items())}
    tensors = {
        name: tensor.detach().to("cpu", copy=name not in owners.values()).contiguous()
        for name, tensor in tensors.items()
    }
    checksum = _checksum(str(version), text, tensors)
    header = {FORMAT_KEY: str(version), "qface": text, "sha256": checksum}
    return safetensors.torch.save(tensors, header), checksum


def _pieces(data: bytes, key: bytes | None) -> Iterable[bytes]:
    return [data] if key is None else sealing.seal(data, key)


def _checksum(version: str, text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(f"{version} {text}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
