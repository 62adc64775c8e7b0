"""Copies of photos with a box and a name on each face."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ..data.samples import Sample
from ..gallery import Match
from ..text import printable

NAMED, UNNAMED = "#1b8a4b", "#c8372d"
LEAST_WIDTH = 320  # small crops are enlarged, so that a name fits


def annotate(photo: Sample, matches: Sequence[Match], folder: Path) -> Path:
    """Save ``photo`` with its ``matches`` drawn, under a name that ``folder`` does not hold yet."""
    picture = photo.read(1000)
    image = Image.fromarray(picture.pixels)
    zoom = max(1, LEAST_WIDTH / image.width)
    image = image.resize((round(zoom * image.width), round(zoom * image.height)))
    draw, size = ImageDraw.Draw(image), max(14, min(image.size) // 28)
    font = _font(size)
    for found in matches:
        x, y, width, height = (zoom * picture.scale * value for value in found.box)
        colour = UNNAMED if found.person is None else NAMED
        draw.rectangle((x, y, x + width - 1, y + height - 1), outline=colour, width=size // 6)
        label = f" {printable(found.person or 'unknown')}  {found.score:.1f} "
        left = max(0, min(x, image.width - draw.textlength(label, font)))
        corner = (left, min(y + height, image.height - 1.3 * size))
        draw.rectangle(
            (*corner, left + draw.textlength(label, font), corner[1] + 1.3 * size), colour
        )
        draw.text(corner, label, "white", font)
    stem = "stdin" if photo.name == "-" else Path(photo.name).stem
    target, copies = folder / f"{stem}.jpg", 1
    while target.exists():
        copies += 1
        target = folder / f"{stem}-{copies}.jpg"
    image.save(target, quality=92)
    return target


def _font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, from matplotlib's files: Pillow's own font has no accents."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
