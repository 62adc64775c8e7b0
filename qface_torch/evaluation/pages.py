"""Self-contained HTML pages of tables and pictures. Every piece of text is escaped here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..text import printable

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2024; background: #fff; max-width: 66rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5d9dd }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #e6e8eb }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
img { max-width: 100% }
figure { display: inline-block; vertical-align: top; width: 15rem; margin: 0 1rem 1rem 0 }
figure img { width: 7rem; height: 8rem; object-fit: cover; margin-right: .25rem }
figcaption { font-size: 13px; white-space: pre-line }
"""


class Page:
    """A page that is built from the top down."""

    def __init__(self, title: str) -> None:
        self._title = _text(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{_text(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{_text(text)}</p>")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        lines = [_row("th", columns), *(_row("td", row) for row in rows)]
        self._parts.append(f'<div class="table"><table>{"".join(lines)}</table></div>')

    def plot(self, figure: Figure, description: str) -> None:
        data = io.BytesIO()
        figure.savefig(data, format="png", dpi=150, pil_kwargs={"compress_level": 3})
        width = round(96 * figure.get_figwidth())
        self._parts.append(_image(data, "png", description, f' width="{width}"'))

    def faces(self, pictures: Sequence[np.ndarray], caption: Sequence[str]) -> None:
        """Thumbnails side by side, over the lines of a caption."""
        images = []
        for pixels in pictures:
            thumbnail, data = Image.fromarray(pixels), io.BytesIO()
            thumbnail.thumbnail((224, 224))
            thumbnail.save(data, "jpeg", quality=85)
            images.append(_image(data, "jpeg", "a face"))
        lines = "\n".join(map(_text, caption))
        self._parts.append(f"<figure>{''.join(images)}<figcaption>{lines}</figcaption></figure>")

    def write(self, file: Path) -> None:
        head = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{STYLE}</style>"
        )
        file.write_text("\n".join([head, *self._parts, "</html>"]), encoding="utf-8")


def _text(value: Any) -> str:
    return escape(printable(str(value)))


def _row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _image(data: io.BytesIO, kind: str, description: str, extra: str = "") -> str:
    encoded = base64.b64encode(data.getvalue()).decode()
    return f'<img alt="{_text(description)}"{extra} src="data:image/{kind};base64,{encoded}">'
