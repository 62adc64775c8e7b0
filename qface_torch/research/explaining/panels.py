"""One picture of an explanation, and the drawing that several of them share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from ...recognition import Explanation
from ..evaluation import plots
from ..evaluation.tables import Rows

MARGINS = (0.6, 0.5, 0.22, 0.22)  # inches around a plot's axes: left, bottom, right and top
NAMES_MARGIN = 1.15  # inches on the left, where people's names are its ticks
LONGEST_NAME = 12  # characters, within a plot
MOST_RANKED = 8  # people in a ranking
SHORTEST_BAR = 0.05  # of the threshold: below it, a ranking needs its numbers
FONT = 9  # points
PALE = "#b6bcc6"  # whoever is neither the best match nor the rival
ROLES = ("best match", "rival")


@dataclass(frozen=True)
class Panel:
    """A picture, under its ``title`` and its ``source`` in the paper, over a ``note``.

    Attributes:
        shows: ``(H, W, 3)`` pixels, or a function that draws a plot.
        key: whether it is among the few that tell the story in brief.
        named: whether its plot needs room for people's names on the left.
    """

    title: str
    source: str
    shows: np.ndarray | Callable[[Axes], None]
    note: str = ""
    key: bool = False
    named: bool = False

    @property
    def margins(self) -> tuple[float, ...]:
        return (NAMES_MARGIN, *MARGINS[1:]) if self.named else MARGINS

    def draw(self, figure: Figure, left: float, width: float, height: float) -> None:
        """Fill a box at the foot of ``figure``, given in inches. A layout engine would be slow."""
        before, below, after, above = self.margins if callable(self.shows) else (0, 0, 0, 0)
        across, up = figure.get_size_inches()
        size = (width - before - after) / across, (height - below - above) / up
        axes = figure.add_axes(((left + before) / across, below / up, *size))
        if not callable(self.shows):
            axes.imshow(self.shows, interpolation="nearest")
            axes.set_axis_off()
            return
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT)
        for axis in axes.xaxis, axes.yaxis:
            axis.label.set_fontsize(FONT)
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        self.shows(axes)


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Rows
    words: Sequence[int] = (0,)  # the columns that align left


class Section(NamedTuple):
    """One step of the method."""

    heading: str
    text: str
    panels: Sequence[Panel]
    table: Table | None = None


def as_pixels(image: Tensor, stretch: bool = False) -> np.ndarray:
    """``(C, H, W)`` as RGB pixels. Values beyond [0, 1], as a learned stage's, are stretched."""
    image = image if len(image) == 3 else image.mean(0).expand(3, -1, -1)
    low, high = float(image.min()), float(image.max())
    if stretch or low < 0 or high > 1:
        image = (image - low) / ((high - low) or 1)
    return (255 * image).round().byte().permute(1, 2, 0).numpy()


def heat(values: Tensor, signed: bool = False) -> np.ndarray:
    """``(H, W)`` as RGB pixels: from dark to bright or, if ``signed``, from blue to red."""
    high = float(values.abs().max() if signed else values.max())
    low = -high if signed else float(values.min())
    colours = matplotlib.colormaps["RdBu_r" if signed else "magma"]
    return colours(((values - low) / ((high - low) or 1)).numpy(), bytes=True)[..., :3]


def compared(why: Explanation) -> list[int]:
    """The labels of the best match and of any rival."""
    return [why.people.index(name) for name in (why.match.best_match, why.rival) if name]


def role_of(why: Explanation, label: int) -> str:
    """Such as "rival, Ada", for one of those who are compared."""
    return f"{ROLES[compared(why).index(label)]}, {why.people[label]}"


def colour_of(why: Explanation, label: int) -> str:
    return dict(zip(compared(why), (plots.BLUE, plots.ORANGE), strict=False)).get(label, PALE)


def short_name(why: Explanation, label: int) -> str:
    """A name that fits a plot. Its middle goes, since numbered names differ at the end."""
    name, half = why.people[label], LONGEST_NAME // 2
    return plots.label(name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}")


def leaders(why: Explanation, values: Tensor, count: int = MOST_RANKED) -> list[int]:
    """The people with the highest ``values``, best first. Those compared are always among them."""
    highest = values.topk(min(count, len(values))).indices.tolist()
    chosen = list(dict.fromkeys(compared(why) + highest))[:count]
    return sorted(chosen, key=lambda label: -float(values[label]))


def ranking(
    why: Explanation,
    values: Tensor,
    meaning: str,
    threshold: float = np.inf,
    labelled: bool = False,
) -> Callable[[Axes], None]:
    """A plot of the leading people's ``values``, beside the ``threshold`` if that is finite.

    Bars that are ``labelled`` have their values beside them, for those too short to be seen.
    """
    labelled = labelled or float(values.abs().max()) < SHORTEST_BAR * threshold < np.inf
    labels = leaders(why, values)
    rows, colours = range(len(labels)), [colour_of(why, label) for label in labels]

    def draw(axes: Axes) -> None:
        bars = axes.barh(rows, values[labels].numpy(), 0.7, color=colours)
        axes.set_yticks(rows, [short_name(why, label) for label in labels])
        axes.set(xlabel=meaning, ylim=(max(len(labels), MOST_RANKED / 2) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
        if labelled:
            axes.bar_label(bars, fmt="%.2g", fontsize=FONT - 1, padding=2)
            axes.margins(x=0.25)
        if np.isfinite(threshold):
            _mark(axes, threshold, f"threshold {threshold:.3g}")

    return draw


def legend(axes: Axes) -> None:
    """Name the lines in a row above the plot."""
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        fontsize=FONT - 1,
        borderpad=0,
        borderaxespad=0.2,
        handlelength=1,
        handletextpad=0.3,
        columnspacing=0.8,
    )


def _mark(axes: Axes, x: float, text: str) -> None:
    """A dashed upright line, named above the plot."""
    axes.axvline(x, color="black", linestyle="--", linewidth=1)
    low, high = axes.get_xlim()
    side = ("left", "center", "right")[int(np.digitize((x - low) / (high - low), [0.2, 0.8]))]
    axes.text(x, 1.02, text, transform=axes.get_xaxis_transform(), ha=side, fontsize=FONT)
