"""Boxes and names on a photo, or on a frame of video."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from ..basics.text import printable
from .fonts import font_for

NAMED = "#1b8a4b"
UNNAMED = "#c8372d"
SMALLEST_TEXT = 14  # pixels high
LINES = 28  # of text that would fill the picture's shorter side
LINE_HEIGHT = 1.3  # times the text's size


class Label(NamedTuple):
    """What to draw on one face.

    Attributes:
        box: x, y, width and height.
        text: written under the box.
        named: green if so, and otherwise red.
    """

    box: Sequence[float]
    text: str
    named: bool

    @classmethod
    def of(cls, box: Sequence[float], person: str | None, score: float) -> "Label":
        """The usual label: the name, or "unknown", and the score."""
        return cls(box, f"{person or 'unknown'}  {score:.1f}", person is not None)


def draw(image: Image.Image, labels: Iterable[Label], zoom: float = 1.0) -> Image.Image:
    """Draw ``labels`` on the RGB ``image`` itself, and return it. Boxes are scaled by ``zoom``.

    >>> image = draw(Image.new("RGB", (320, 240)), [Label.of((40, 30, 80, 90), "Zoë", 4.2)])
    >>> image.getpixel((40, 30)), image.getpixel((80, 75))
    ((27, 138, 75), (0, 0, 0))
    """
    canvas = ImageDraw.Draw(image)
    size = max(SMALLEST_TEXT, min(image.size) // LINES)
    line = LINE_HEIGHT * size
    for label in labels:
        x, y, width, height = (zoom * value for value in label.box)
        colour = NAMED if label.named else UNNAMED
        corner = (x + max(width - 1, 0), y + max(height - 1, 0))
        canvas.rectangle((x, y, *corner), outline=colour, width=size // 6)
        text = f" {printable(label.text)} "
        font = font_for(text, size)
        length = canvas.textlength(text, font)
        left = max(0, min(x, image.width - length))
        top = min(y + height, image.height - line)
        canvas.rectangle((left, top, left + length, top + line), colour)
        canvas.text((left, top + size), text, "white", font, anchor="ls")
    return image
