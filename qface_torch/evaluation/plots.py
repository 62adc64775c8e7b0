"""Plots of probes' outcomes. They never touch pyplot, so they need no display."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..text import printable
from . import metrics
from .metrics import Outcomes

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#6b7280"


def panels(
    rows: int, columns: int, size: tuple[float, float] = (5.2, 3.3), **options: Any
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


def label(text: str) -> str:
    """Users' text, safe from matplotlib's mathematics."""
    return printable(text).replace("$", r"\$")


def curves(outcomes: Outcomes, people: int) -> Figure:
    """CMC, ROC, DIR against FPIR, and the score histograms, with all repeats pooled."""
    figure, axes = panels(2, 2)
    genuine, impostor = metrics.genuine_and_impostor(outcomes)
    strangers = sum(not o.enrolled for o in outcomes)
    titles = ("CMC", "ROC", "DIR against FPIR", "Scores")
    needs = (
        len(genuine),
        len(genuine) and len(impostor),
        len(genuine) and strangers,
        len(impostor),
    )
    for one, title, possible in zip(axes, titles, needs, strict=True):
        one.set_title(title)
        if not possible:
            one.set_axis_off()
            missing = (
                "strangers (protocol.strangers)"
                if title == titles[2] and not strangers
                else "probes for it"
            )
            one.text(0.5, 0.5, f"This run has no {missing}.", ha="center", color=GREY)
    if needs[0]:
        ranks = np.arange(1, min(people, 20) + 1)
        axes[0].plot(ranks, 100 * metrics.cmc(outcomes, len(ranks)), "o-", color=BLUE, markersize=3)
        axes[0].set(
            xlabel="rank", ylabel="found by that rank, %", xticks=ranks[:: 1 + len(ranks) // 11]
        )
        axes[0].set_ylim(
            min(axes[0].get_ylim()[0], 99),
            max(axes[0].get_ylim()[1], 100.05) if axes[0].get_ylim()[1] < 101 else 100.5,
        )
    if needs[1]:
        _rate_curve(axes[1], *metrics.roc(genuine, impostor), len(impostor))
        axes[1].set(xlabel="best other person accepted, %", ylabel="true person accepted, %")
    if needs[2]:
        _rate_curve(axes[2], *metrics.dir_curve(outcomes), strangers)
        axes[2].set(xlabel="FPIR: strangers named, %", ylabel="DIR: named rightly, %")
    if needs[3]:
        _histograms(axes[3], genuine[np.isfinite(genuine)], impostor, outcomes[0].threshold)
    return figure


def _rate_curve(axes: Axes, false: np.ndarray, true: np.ndarray, count: int) -> None:
    least = 100 / count / 2
    axes.step(
        np.append(np.maximum(100 * false, least), 100),
        100 * np.append(true, true[-1]),
        where="post",
        color=BLUE,
    )
    lowest = 100 * true[false == 0].max()
    axes.set(xscale="log", xlim=(least, 100), ylim=(max(-1, min(lowest, 99) - 1), 100.3))
    axes.xaxis.set_major_formatter("{x:g}")


def _histograms(axes: Axes, genuine: np.ndarray, impostor: np.ndarray, threshold: float) -> None:
    edges = np.histogram_bin_edges(np.concatenate([genuine, impostor, [threshold]]), 50)
    for scores, name, colour in (genuine, "genuine", BLUE), (impostor, "best impostor", ORANGE):
        axes.stairs(
            np.histogram(scores, edges)[0], edges, fill=True, color=colour, alpha=0.6, label=name
        )
    axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.set(xlabel="score", ylabel="probes")
    axes.legend(frameon=False)
