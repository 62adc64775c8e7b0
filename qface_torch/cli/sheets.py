"""Contact sheets: each group's faces side by side, to be looked over."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ..basics.errors import QFaceError, require
from ..basics.files import new_file
from ..basics.runtime import Progress, attempt_each, batches, no_progress
from ..basics.text import printable
from ..data.drawing import NAMED
from ..data.fonts import font_for
from ..data.images import read_image
from ..gallery.grouping import Group, Member

FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
TILE = 112  # pixels on each side of a face
GAP = 6
TEXT = 14  # pixels high
HEADING = 22
COLUMNS = 12
WIDTH = GAP + COLUMNS * (TILE + GAP)  # of a page
ROWS = 40  # on a page
MOST_FACES = 2 * COLUMNS  # of one group
MARGIN = 1.3  # a tile's side, in boxes
INK = "#222222"

Cell = tuple[Member, str, bool]  # a face, the heading above it, and whether its person is known


def require_sheet(file: Path) -> None:
    """Refuse a name that :func:`write_sheets` could not use."""
    require(file.suffix.lower() in FORMATS, f"{file}: a contact sheet must be a .jpg or a .png")


def is_page(photo: Path, file: Path) -> bool:
    """Whether ``photo`` has the name and the width of a page that was written for ``file``."""
    names = rf"{re.escape(file.stem)}(-\d+)?{re.escape(file.suffix)}"
    if not re.fullmatch(names, photo.name) or photo.parent.resolve() != file.parent.resolve():
        return False
    try:
        return read_image(photo).size[1] == WIDTH
    except QFaceError:  # grouping it will say why
        return False


def write_sheets(
    groups: Sequence[Group], file: Path, progress: Progress = no_progress
) -> list[Path]:
    """Draw ``groups`` on as many pages as they take, and return the files.

    Each page takes the first of ``file``, ``name-2``, ``name-3``, … that does not exist. A large
    group shows ``MOST_FACES`` of its faces.
    """
    require_sheet(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    pages = list(batches(_rows(groups), ROWS))
    written = []
    for rows in progress(pages, "drawing", len(pages)):
        page = _page(rows)
        with new_file(file) as stream:
            written.append(Path(stream.name))
            page.save(stream, FORMATS[file.suffix.lower()], quality=90)
    return written


def _rows(groups: Sequence[Group]) -> Iterator[list[Cell]]:
    """Each group starts a row, but strangers with one face share theirs."""
    lone = []
    for group in groups:
        if len(group) == 1 and not group.known:
            lone.append((group.faces[0], group.person, False))
            continue
        shown = np.linspace(0, len(group) - 1, min(len(group), MOST_FACES)).round().astype(int)
        cells = [(group.faces[number], "", group.known) for number in shown]
        part = f"{len(shown)} of " if len(shown) < len(group) else ""
        cells[0] = (group.faces[0], f"{group.person}  ({part}{len(group)})", group.known)
        yield from batches(cells, COLUMNS)
    yield from batches(lone, COLUMNS)


def _page(rows: Sequence[Sequence[Cell]]) -> Image.Image:
    size = (WIDTH, GAP + len(rows) * (HEADING + TILE))
    page = Image.new("RGB", size, "white")
    canvas = ImageDraw.Draw(page)
    for row, cells in enumerate(rows):
        top = HEADING + row * (HEADING + TILE)
        tiles = attempt_each(_tile, [face for face, _, _ in cells], threaded=True)
        for column, (tile, (_, heading, known)) in enumerate(zip(tiles, cells, strict=True)):
            left = GAP + column * (TILE + GAP)
            if not isinstance(tile, QFaceError):  # a photo that has gone since leaves a gap
                page.paste(tile, (left, top))
            text = printable(heading)
            colour = NAMED if known else INK
            canvas.text((left, top - GAP), text, colour, font_for(text, TEXT), anchor="ls")
    return page


def _tile(face: Member) -> Image.Image:
    x, y, width, height = face.box
    reach = MARGIN * max(width, height, 1) / 2
    picture = face.sample.read(lambda *size: math.ceil(min(size) * TILE / (2 * reach)), face.frame)
    across, down = x + width / 2, y + height / 2
    corners = np.array([across - reach, down - reach, across + reach, down + reach])
    limits = picture.pixels.shape[1::-1] * 2
    left, top, right, bottom = (picture.scale * corners).round().clip(0, limits).astype(int)
    return ImageOps.pad(Image.fromarray(picture.pixels[top:bottom, left:right]), (TILE, TILE))
