"""The ``.qface`` container: safetensors, with JSON metadata and a checksum of both."""

import hashlib
import json
import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..errors import QFaceError, require

FORMAT_VERSION = 1


class Contents(NamedTuple):
    metadata: dict[str, Any]
    tensors: dict[str, Tensor]
    checksum: str


def read(path: Path) -> Contents:
    """Everything in the file, verified, as tensors mapped from it. Nothing is unpickled."""
    require(path.is_file(), f"{path}: no such file")
    path.open("rb").close()  # so that a refused permission is reported as that
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
            version = header.get("qface_format", "")
            require(version.isdecimal(), f"{path}: is not a .qface file")
            require(
                int(version) <= FORMAT_VERSION,
                f"{path}: has the newer format {version}; upgrade qface_torch to open it",
            )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError:
        raise QFaceError(f"{path}: is damaged, or is not a .qface file") from None
    text = header.get("qface", "")
    checksum = _checksum(version, text, tensors)
    require(header.get("sha256") == checksum, f"{path}: is damaged: its checksum does not match")
    return Contents(json.loads(text), tensors, checksum)


def write(
    path: Path, metadata: dict[str, Any], tensors: dict[str, Tensor], replaces: str | None = None
) -> str:
    """Save atomically and durably, for the owner's eyes only, and return the checksum.

    Only a sound ``.qface`` file is ever replaced; given the checksum ``replaces``, only that one.
    """
    text = json.dumps(metadata)
    # safetensors refuses tensors that share memory, so all but the first of those are copied.
    owners = {t.untyped_storage().data_ptr(): name for name, t in reversed(tensors.items())}
    tensors = {
        name: tensor.detach().to("cpu", copy=name not in owners.values()).contiguous()
        for name, tensor in tensors.items()
    }
    checksum = _checksum(str(FORMAT_VERSION), text, tensors)
    header = {"qface_format": str(FORMAT_VERSION), "qface": text, "sha256": checksum}
    target = path.resolve()  # write through a link, rather than over it
    partial = target.with_name(f".{target.name}.partial")
    with locked(path):
        if target.exists() and target.stat().st_size:
            require(
                read(path).checksum == replaces or replaces is None,
                f"{path}: has changed since it was loaded; load it again, or use Gallery.editing",
            )
        partial.unlink(missing_ok=True)  # left by a save that was killed
        try:
            with open(
                partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)
            ) as file:
                file.write(safetensors.torch.save(tensors, header))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except OSError as error:
            raise QFaceError(f"{path}: not saved: {error.strerror}") from error
        finally:
            partial.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
    return checksum


def locked(path: Path) -> AbstractContextManager[Any]:
    """Keep other writers of ``path`` waiting. A process that dies lets go."""
    from filelock import FileLock  # readers need no lock, and need not pay to import one

    target = path.resolve()
    require(target.parent.is_dir(), f"{path.parent}: no such folder")
    require(not target.is_dir(), f"{path}: is a folder, not a .qface file")
    return FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)


def _checksum(version: str, text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(f"{version} {text}".encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
