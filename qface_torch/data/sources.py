"""What users point at: images, a folder of people, or a manifest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from ..basics.errors import require
from .folders import find_photos, read_folder
from .images import FileBytes, Source, file_bytes, looks_like_image, source_name
from .manifests import read_manifest
from .samples import Sample
from .videos import is_video

Images = Source | Sample | Iterable[Source | Sample]
UNNAMED = "<image>"


def each_sample(images: Images, person: str = "", several: bool | None = None) -> Iterator[Sample]:
    """One image or several, as samples. Those with no name of their own are numbered from 1."""
    several = _is_several(images) if several is None else several
    given: Any = images if several else [images]
    for number, image in enumerate(given, 1):
        if isinstance(image, Sample):
            yield image
            continue
        name = source_name(image)
        if several and name == UNNAMED:
            name = f"<image {number}>"
        if hasattr(image, "read"):
            # All of it now, since a photo may be decoded again later, and in another thread.
            with suppress(ValueError, OSError):  # decoding it will say what is wrong
                image = file_bytes(image)
        yield Sample(image, person, name)


def samples_of(images: Images, person: str = "") -> list[Sample]:
    """Photos from one image, a folder, or several of either."""
    samples = []
    for sample in each_sample(images, person):
        if isinstance(sample.source, str | os.PathLike):
            require_no_gallery(Path(sample.source))
        if isinstance(sample.source, str | os.PathLike) and os.path.isdir(sample.source):
            samples += [
                Sample(path, person, str(path)) for path in find_photos(Path(sample.source))
            ]
        else:
            samples.append(sample)
    return samples


def samples_in(path: Path) -> list[Sample]:
    """The photos in a folder of people, or in a manifest."""
    require(path.exists(), f"{path}: no such folder or manifest")
    if path.is_dir():
        return read_folder(path)
    require_no_gallery(path)
    require(not is_video(path), f"{path}: is a video, not a folder of people", "needs_person")
    require(
        not looks_like_image(path), f"{path}: is a photo, not a folder of people", "needs_person"
    )
    return read_manifest(path)


def require_no_gallery(path: Path) -> None:
    """Refuse a gallery's file where photos are wanted."""
    require(path.suffix != ".qface", f"{path}: is a gallery, not a photo", "is_gallery")


def _is_several(images: Any) -> bool:
    if getattr(images, "ndim", 0) in (2, 3):  # a stack of grey images has no axis of channels
        channels = images.shape[0 if isinstance(images, Tensor) else -1]
        return images.ndim == 3 and channels not in (1, 3, 4)
    one = isinstance(images, str | FileBytes) or hasattr(images, "read")
    return isinstance(images, Iterable) and not one
