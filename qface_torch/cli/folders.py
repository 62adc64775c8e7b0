"""A folder for each group, of copies or links. No photo is moved, and no file is replaced."""

import filecmp
import os
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..basics.errors import require
from ..basics.files import new_file, numbered_paths
from ..basics.runtime import Progress, no_progress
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
        photos = list(dict.fromkeys(Path(face.sample.source) for face in group))
        folder = root / name if group.known else _unmixed(root / name, photos)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
        for photo in photos:
            _place(photo, folder, link)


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


def _unmixed(wanted: Path, photos: Sequence[Path]) -> Path:
    """A number means someone else in another pile, so its folder may hold only these ``photos``."""

    def is_free(folder: Path) -> bool:
        if not folder.is_dir():
            return not os.path.lexists(folder)
        files = [file for file in folder.iterdir() if not file.name.startswith(".")]
        return all(
            file.is_file()
            and any(_alike(file, photo) for photo in by_size.get(file.stat().st_size, ()))
            for file in files
        )

    by_size: dict[int, list[Path]] = {}
    for photo in photos:
        by_size.setdefault(photo.stat().st_size, []).append(photo)
    return next(filter(is_free, numbered_paths(wanted)))


def _place(photo: Path, folder: Path, link: bool) -> None:
    for target in numbered_paths(folder / photo.name):
        if not os.path.lexists(target):
            break
        if target.is_file() and _alike(target, photo):
            return
    if link:
        target.symlink_to(photo.resolve())
        return
    with photo.open("rb") as original, new_file(target) as copy:
        shutil.copyfileobj(original, copy)
    taken = photo.stat()
    os.utime(target, ns=(taken.st_atime_ns, taken.st_mtime_ns))


def _alike(first: Path, second: Path) -> bool:
    return filecmp.cmp(first, second, shallow=False)
