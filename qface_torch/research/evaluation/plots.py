"""The house style of figures, and their files. Nothing touches pyplot, so no display is needed."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ...basics.files import OWNER_ONLY, replace_file
from ...basics.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#6b7280"
COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("-", "--", ":")

PANEL = (5.2, 3.3)  # inches
LEGEND_LINE = 0.2  # inches
LEGEND_CHARACTERS_PER_INCH = 12
FORMATS: dict[str, dict[str, Any]] = {
    "png": {"dpi": 150, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"dpi": 200, "metadata": {"CreationDate": None}},  # so that a run repeats exactly
}


def panels(
    rows: int, columns: int, size: tuple[float, float] = PANEL, **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure of ``rows`` × ``columns`` axes, each ``size`` inches, in the house style."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    gaps = {"hspace": 0.07, "wspace": 0.05}
    axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=gaps, **options).flat)
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.grid(alpha=0.25)
        one.set_axisbelow(True)
    return figure, axes


def styles() -> Iterator[dict[str, Any]]:
    """A colour and a dash for each line in turn."""
    return cycle({"color": c, "linestyle": dash} for dash, c in product(DASHES, COLOURS))


def label(text: str) -> str:
    """Users' text, safe from matplotlib's mathematics, and not hidden for starting with ``_``."""
    return " " * text.startswith("_") + printable(text).replace("$", r"\$")


def legend(figure: Figure) -> None:
    """Name the first panel's lines below all the panels, where no curve can be covered."""
    handles, names = figure.axes[0].get_legend_handles_labels()
    room = int(LEGEND_CHARACTERS_PER_INCH * figure.get_figwidth())
    handle = 6  # characters
    columns = max(1, min(len(names), room // (max(map(len, names)) + handle)))
    names = [textwrap.fill(name, room) for name in names]
    lines = -(-sum(name.count("\n") + 1 for name in names) // columns)
    figure.set_figheight(figure.get_figheight() + LEGEND_LINE * lines)
    figure.legend(
        handles, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )


def render(figure: Figure, kind: str) -> bytes:
    """The bytes of ``figure`` as a ``png`` or a ``pdf``."""
    data = io.BytesIO()
    # Publishers refuse matplotlib's default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        figure.savefig(data, format=kind, **FORMATS[kind])
    figure.set_layout_engine(None)  # it is laid out now, which is most of the work
    return data.getvalue()


def save(figure: Figure, file: Path) -> None:
    """Write ``figure`` in the format that ``file`` names. One that shows photos is kept private."""
    data = render(figure, file.suffix[1:])
    if any(axes.images for axes in figure.axes):
        replace_file(file, data, mode=OWNER_ONLY)
    else:
        file.write_bytes(data)
