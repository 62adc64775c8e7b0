"""Self-contained HTML pages of tables and pictures. Every piece of text is escaped here."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ...basics.files import OWNER_ONLY, replace_file
from ...basics.text import printable
from . import plots
from .tables import Estimate, Rows, percent

CSS_PIXELS_PER_INCH = 96
THUMBNAIL = (224, 224)
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2024; background: #fff; max-width: 66rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5d9dd }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.2rem; margin: 1.2rem 0 }
dt, small, summary { color: #59616b }
dd { margin: 0 }
summary { cursor: pointer; margin-top: .4rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #e6e8eb }
th { vertical-align: bottom; line-height: 1.25; border-color: #9aa1a9 }
th:first-child, td:first-child { padding-left: 0 }
small { white-space: nowrap }
.words { text-align: left }
img { max-width: 100%; vertical-align: top }
body > img { margin: 0 1rem 1rem 0 }
figure { display: inline-block; vertical-align: top; width: 31rem; max-width: 100%;
         margin: 0 1.5rem 1.4rem 0; font-size: 13px }
figure div { display: flex; gap: .9rem }
figure span { min-width: 0 }
figure span span { display: flex; gap: 2px }
figure img { width: 5.4rem; min-width: 0; height: 6.2rem; object-fit: contain; background: #f1f3f5 }
figcaption { white-space: pre-line; margin-bottom: .25rem }
figcaption::first-line { font-weight: 600; font-size: 14px }
.pictures { display: flex; flex-wrap: wrap; gap: 1.1rem 1rem; margin: 1rem 0; font-size: 13px;
            line-height: 1.35 }
.pictures .pixels { width: 10rem }
.pictures .plot { width: 21rem; max-width: 100% }
.pictures strong, .pictures small { display: block; white-space: pre-wrap; font-size: inherit }
.pictures img { width: 100%; margin: .25rem 0 }
.pictures .pixels img { image-rendering: pixelated }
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

    def facts(self, facts: Mapping[str, str]) -> None:
        """A list of names and values. It goes under the title, whenever it is added."""
        items = (f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>" for name, value in facts.items())
        self._parts.insert(1, f"<dl>{''.join(items)}</dl>")

    def table(
        self,
        columns: Sequence[str],
        rows: Rows,
        words: Sequence[int] = (0,),
        fold: int | None = None,
    ) -> None:
        """The columns numbered in ``words`` align left. Rows past ``fold`` open on a click."""
        self._parts.append(_table(columns, rows[:fold], words))
        if fold and (rest := rows[fold:]):
            summary = f"<summary>The other {len(rest):,}</summary>"
            self._parts.append(f"<details>{summary}{_table(columns, rest, words)}</details>")

    def plot(self, figure: Figure, description: str) -> None:
        width = round(CSS_PIXELS_PER_INCH * figure.get_figwidth())
        self._parts.append(
            _image(plots.render(figure, "png"), "png", description, f' width="{width}"')
        )

    def faces(
        self, caption: Sequence[str], groups: Iterable[tuple[str, Sequence[np.ndarray]]]
    ) -> None:
        """The lines of a caption, over groups of thumbnails, each with a name under it."""
        lines = "\n".join(map(_text, caption))
        shown = "".join(
            f"<span><span>{''.join(_thumbnail(pixels, name) for pixels in pictures)}</span>"
            f"{_text(name)}</span>"
            for name, pictures in groups
        )
        self._parts.append(f"<figure><figcaption>{lines}</figcaption><div>{shown}</div></figure>")

    def pictures(self, pictures: Iterable[tuple[Figure | np.ndarray, str, str, str]]) -> None:
        """A row that wraps, of figures or pixels. Each has a title, a subtitle and a note."""
        shown = "".join(_picture(*picture) for picture in pictures)
        self._parts.append(f'<div class="pictures">{shown}</div>')

    def write(self, file: Path) -> None:
        head = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{STYLE}</style>"
        )
        replace_file(file, "\n".join([head, *self._parts, "</html>"]).encode(), mode=OWNER_ONLY)


def _text(value: Any) -> str:
    return escape(printable(str(value)))


def _table(columns: Sequence[str], rows: Rows, words: Sequence[int]) -> str:
    lines = [_row("th", columns, words), *(_row("td", row, words) for row in rows)]
    return f'<div class="table"><table>{"".join(lines)}</table></div>'


def _row(tag: str, cells: Iterable[Any], words: Sequence[int]) -> str:
    left = ' class="words"'
    shown = (f"<{tag}{left * (i in words)}>{_cell(cell)}</{tag}>" for i, cell in enumerate(cells))
    return f"<tr>{''.join(shown)}</tr>"


def _cell(cell: Any) -> str:
    if isinstance(cell, Estimate) and cell.rate is not None:
        return f"{percent(cell.rate, 1)}&nbsp;<small>({cell.bounds})</small>"
    return _text(cell)


def _picture(picture: Figure | np.ndarray, title: str, subtitle: str, note: str) -> str:
    if isinstance(picture, Figure):
        kind, data = "plot", plots.render(picture, "png")
    else:
        kind, stream = "pixels", io.BytesIO()
        Image.fromarray(picture).save(stream, "png")
        data = stream.getvalue()
    heading = f"<strong>{_text(title)}</strong><small>{_text(subtitle) or ' '}</small>"
    return f'<div class="{kind}">{heading}{_image(data, "png", title)}{_text(note)}</div>'


def _thumbnail(pixels: np.ndarray, description: str) -> str:
    thumbnail = Image.fromarray(pixels)
    thumbnail.thumbnail(THUMBNAIL)
    data = io.BytesIO()
    thumbnail.save(data, "jpeg", quality=85)
    return _image(data.getvalue(), "jpeg", description)


def _image(data: bytes, kind: str, description: str, extra: str = "") -> str:
    encoded = base64.b64encode(data).decode()
    return f'<img alt="{_text(description)}"{extra} src="data:image/{kind};base64,{encoded}">'
