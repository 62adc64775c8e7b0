"""A folder for each group, of copies or links. No photo is moved, and no file is replaced."""

import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..basics.errors import require
from ..basics.files import file_hash, new_file, numbered_paths
from ..basics.runtime import Progress, no_progress
from ..data.samples import UNNAMED_GROUP
from ..gallery.grouping import Group

PRIVATE_FOLDER = 0o700
LONGEST_NAME = 200  # bytes, of the 255 that file systems allow
FORBIDDEN = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff/\\:*?"<>|]|^\.|[. ]$')
DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # on Windows


def write_folders(
    groups: Sequence[Group], root: Path, link: bool = False, progress: Progress = no_progress
) -> None:
    """Put each group's photos in a folder of its own under ``root``, as copies or symbolic links.

    A photo that is there already is left alone, so a second run adds nothing.
    """
    sources = [face.sample.source for group in groups for face in group]
    require(
        all(isinstance(source, str | os.PathLike) for source in sources),
        "only photos that are files can be put into folders",
    )
    root.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    named = zip(groups, folder_names(group.person for group in groups), strict=True)
    for group, name in progress(named, "linking" if link else "copying", len(groups)):
        photos = _by_content(Path(face.sample.source) for face in group)
        folder = root / name if group.known else _unmixed(root / name, photos)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        _fill(folder, photos, link)


def earlier_copies(photos: Iterable[Path], root: Path) -> set[Path]:
    """Those of ``photos`` in a folder of ``root`` that only repeat another of them."""
    root = root.resolve()

    def suspicion(photo: Path) -> tuple[bool, bool]:
        folder = photo.parent.resolve()
        return folder.parent == root, bool(UNNAMED_GROUP.match(folder.name))

    sizes = {photo: photo.stat().st_size for photo in photos if photo.is_file()}
    suspect = {size for photo, size in sizes.items() if suspicion(photo)[0]}
    shared = {size for size, count in Counter(sizes.values()).items() if count > 1} & suspect
    seen, copies = set(), set()
    for photo in sorted((photo for photo in sizes if sizes[photo] in shared), key=suspicion):
        if (digest := file_hash(photo)) in seen and suspicion(photo)[0]:
            copies.add(photo)
        seen.add(digest)
    return copies


def folder_names(people: Iterable[str]) -> Iterator[str]:
    """A name for each that any system takes as one visible folder, and no two of them alike.

    >>> list(folder_names(["../AC/DC", "Ada", "ada", "NUL"]))
    ['_._AC_DC', 'Ada', 'ada-2', '_NUL']
    """
    taken = set()
    for person in people:
        short = person.encode(errors="replace")[:LONGEST_NAME].decode(errors="ignore")
        safe = FORBIDDEN.sub("_", short)
        name = safe = f"_{safe}" if DEVICE.match(safe) else safe
        number = 1
        while (folded := unicodedata.normalize("NFKC", name).casefold()) in taken:
            number += 1
            name = f"{safe}-{number}"
        taken.add(folded)
        yield name


def _unmixed(wanted: Path, photos: dict[bytes, Path]) -> Path:
    """A number means someone else in another pile, so its folder may hold only these ``photos``."""

    def is_free(folder: Path) -> bool:
        if not folder.is_dir():
            return not os.path.lexists(folder)
        return all(file.is_file() and file_hash(file) in photos for file in _visible(folder))

    return next(filter(is_free, numbered_paths(wanted)))


def _fill(folder: Path, photos: dict[bytes, Path], link: bool) -> None:
    """Add those of ``photos`` that ``folder`` lacks."""
    present = _by_content(filter(Path.is_file, _visible(folder)))
    names: dict[str, Iterator[Path]] = {}  # each goes on from the last number that it gave
    for photo in (photo for digest, photo in photos.items() if digest not in present):
        numbered = names.setdefault(photo.name, numbered_paths(folder / photo.name))
        target = next(path for path in numbered if not os.path.lexists(path))
        if link:
            target.symlink_to(photo.resolve())
        else:
            _copy(photo, target)


def _copy(photo: Path, target: Path) -> None:
    """Whole or not at all, since a cut-off copy would pass for another photo."""
    partial = target.with_name(".partial")
    partial.unlink(missing_ok=True)
    try:
        with photo.open("rb") as original, new_file(partial) as copy:
            shutil.copyfileobj(original, copy)
        taken = photo.stat()
        os.utime(partial, ns=(taken.st_atime_ns, taken.st_mtime_ns))
        partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)


def _visible(folder: Path) -> Iterator[Path]:
    return (file for file in folder.iterdir() if not file.name.startswith("."))


def _by_content(files: Iterable[Path]) -> dict[bytes, Path]:
    return {file_hash(file): file for file in files}
