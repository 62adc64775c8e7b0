"""What users point at when they enrol: images of one person, a folder of people, or a manifest."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import require
from .folders import find_photos, read_folder
from .images import Source, looks_like_image, source_name
from .manifests import read_manifest
from .samples import Sample


def samples_of(images: Source | Iterable[Source], person: str) -> list[Sample]:
    """One person's photos, from one image, a folder, or several of either."""
    given: Any = images
    several = isinstance(given, Iterable) and not isinstance(given, str)
    sources = given if several and getattr(given, "ndim", 0) not in (2, 3) else [given]
    found = (find_photos(Path(s)) if isinstance(s, str | os.PathLike) else [s] for s in sources)
    return [Sample(source, person, source_name(source)) for group in found for source in group]


def samples_in(path: Path) -> list[Sample]:
    """The photos to enrol from a folder of people, or from a manifest."""
    require(path.exists(), f"{path}: no such folder or manifest")
    if path.is_dir():
        return read_folder(path)
    require(not looks_like_image(path), f"{path}: is a photo; say whose it is with --person")
    return [sample for sample in read_manifest(path) if sample.split != "test"]
