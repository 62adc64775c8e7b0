"""Folders of photos, with a sub-folder for each person."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..basics.errors import require, warn
from ..basics.text import person_name
from .images import looks_like_image
from .samples import Sample, pile_of

CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


def read_folder(root: Path) -> list[Sample]:
    """Every photo under each sub-folder of ``root``, as a photo of the person it is named for."""
    require(root.is_dir(), f"{root}: no such folder")
    entries = _entries(root)
    people = {entry.resolve() for entry in entries if entry.is_dir()}
    require(people, f"{root}: has no sub-folders; it needs one for each person", "needs_person")
    samples: list[Sample] = []
    for entry in entries:
        if not entry.is_dir():
            warn(f"{entry}: skipped, since it is not in a person's folder")
            continue
        require(entry.name.strip(), f"'{entry}': a person's folder needs a name")
        photos = list(_walk(entry, set(), people))
        if len(people) == 1 and photos and all(path.parent != entry for path in photos):
            warn(f"{entry} is taken as one person; if its sub-folders are people, give it instead")
        if not photos:
            warn(f"{entry}: skipped, since it holds no photos")
        person = person_name(entry.name)
        samples += [Sample(path, person, str(path), pile=pile_of(person, root)) for path in photos]
    require(samples, f"{root}: no photos in any of its sub-folders")
    return samples


def find_photos(path: Path) -> list[Path]:
    """``path`` itself or, if it is a folder, every photo under it, each once."""
    return list(_walk(path, set(), set())) if path.is_dir() else [path]


def _entries(folder: Path) -> list[Path]:
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in CLUTTER
    )


def _walk(folder: Path, seen: set[str], people: set[Path]) -> Iterator[Path]:
    """The photos under ``folder``. No link is followed upward, or into another person's folder."""
    for entry in _entries(folder):
        real = os.path.realpath(entry)
        if real in seen:
            continue
        seen.add(real)
        if entry.is_dir():
            if Path(real) not in people and not folder.resolve().is_relative_to(real):
                yield from _walk(entry, seen, people)
        elif (entry.is_file() or not entry.exists()) and looks_like_image(entry):
            yield entry
        else:
            warn(f"{entry}: skipped, since it is not an image")
