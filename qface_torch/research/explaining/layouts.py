"""An explanation laid out in full, in brief, or as one strip."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ...recognition import Explanation
from ..evaluation import plots
from ..evaluation.pages import Page
from . import answer, correlation, fisher
from .answer import Pictures
from .panels import FONT, Panel, Section

PLOT = (3.4, 2.5)  # inches
STRIP = (14.0, 3.0)  # inches
STRIP_TITLES = 0.55  # inches above each panel of a strip
STRIP_GAP = 0.12  # inches
STRIP_PLOT = 1.75  # the width of a plot in a strip, in those of a picture


def sections(why: Explanation, pictures: Pictures) -> list[Section]:
    """Every step from the crop to the answer."""
    correlated = list(correlation.sections(why))
    steps = [*correlated, *fisher.sections(why)]
    decision = answer.decision(why, correlation.DECISION if correlated else "on the raw scale")
    return [answer.probe(why, pictures), *steps, decision]


def paper(why: Explanation) -> str | None:
    """The paper whose equations label the pictures, if any."""
    return correlation.PAPER if "measures" in why else fisher.PAPER if "grey" in why else None


def key_panels(why: Explanation, pictures: Pictures) -> list[Panel]:
    return [panel for step in sections(why, pictures) for panel in step.panels if panel.key]


def write_page(why: Explanation, pictures: Pictures, facts: dict[str, str], file: Path) -> None:
    """Write the whole explanation, under these ``facts``, as one HTML file."""
    match = why.match
    page = Page(f"Why {match.person or 'unknown'}")
    if why.faces > 1:
        box = " ".join(map(str, match.box))
        facts = facts | {"Face": f"number {why.face} (from 0) of {why.faces}, in the box {box}"}
    if cited := paper(why):
        facts = facts | {"Equations": f"numbered as in {cited}"}
    page.facts(facts | {"Answer": answer.verdict(why)})
    for section in sections(why, pictures):
        page.heading(section.heading)
        page.paragraph(section.text)
        for _, alike in groupby(section.panels, lambda panel: callable(panel.shows)):
            show(page, alike)
        if section.table:
            page.table(*section.table)
    page.write(file)


def show(page: Page, panels: Iterable[Panel]) -> None:
    """Add ``panels`` to ``page``, each a picture of its own so that a narrow screen can wrap."""
    page.pictures(
        (
            _figure(panel) if callable(panel.shows) else panel.shows,
            panel.title,
            panel.source,
            panel.note,
        )
        for panel in panels
    )


def strip(panels: Sequence[Panel]) -> Figure:
    """``panels`` side by side in one wide figure, under their titles and sources."""
    figure = Figure(STRIP)
    shares = [STRIP_PLOT if callable(panel.shows) else 1 for panel in panels]
    unit = (STRIP[0] - STRIP_GAP * (len(panels) + 1)) / sum(shares)
    left, height = STRIP_GAP, STRIP[1] - STRIP_TITLES
    for panel, share in zip(panels, shares, strict=True):
        panel.draw(figure, left, share * unit, height)
        place: dict[str, Any] = {"transform": figure.dpi_scale_trans, "ha": "center"}
        middle = STRIP[0] * figure.axes[-1].get_position().intervalx.mean()
        figure.text(
            middle, height + 0.27, plots.label(panel.title), weight="bold", size=FONT + 1, **place
        )
        figure.text(middle, height + 0.07, panel.source, color=plots.GREY, size=FONT + 1, **place)
        left += share * unit + STRIP_GAP
    return figure


def _figure(panel: Panel) -> Figure:
    figure = Figure(PLOT)
    panel.draw(figure, 0, *PLOT)
    return figure
