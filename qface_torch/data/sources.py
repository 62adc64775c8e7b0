"""What users point at when they enrol: images of one person, a folder of people, or a manifest."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import require
from .folders import find_photos, read_folder
from .images import Source, looks_like_image, source_name
from .manifests import read_manifest
from .samples import Sample


def samples_of(images: Source | Iterable[Source], person: str) -> list[Sample]:
    """One person's photos, from one image, a folder, or several of either."""
    found = (
        find_photos(Path(s)) if isinstance(s, str | os.PathLike) else [s]
        for s in each_image(images)
    )
    return [Sample(source, person, source_name(source)) for group in found for source in group]


def each_image(images: Source | Iterable[Source]) -> Iterable[Source]:
    """Several images as they are, or one as a list. A string or an array can be either."""
    given: Any = images
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    if getattr(given, "ndim", 0) in (2, 3):  # a stack of grey images has no axis of channels
        channels = given.shape[0 if isinstance(given, Tensor) else -1]
        several = given.ndim == 3 and channels not in (1, 3, 4)
    return given if several else [given]


def samples_in(path: Path) -> list[Sample]:
    """The photos to enrol from a folder of people, or from a manifest."""
    require(path.exists(), f"{path}: no such folder or manifest")
    if path.is_dir():
        return read_folder(path)
    require(not looks_like_image(path), f"{path}: is a photo; say whose it is with --person")
    samples = read_manifest(path)
    enrolled = [sample for sample in samples if sample.split != "test"]
    if tested := {_file_digest(s.name): s.name for s in samples if s.split == "test"}:
        for sample in enrolled:
            other = tested.get(_file_digest(sample.name))
            require(not other, f"{path}: {sample.name} (train) is the same file as {other} (test)")
    return enrolled


def _file_digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
