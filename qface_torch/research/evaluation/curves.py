"""The standard curves of one run, or of several overlaid. Each pools a run's repeats."""

from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from . import metrics, plots
from .metrics import Outcomes

MOST_RANKS = 20
HISTOGRAM_BINS = 50
DET_TICKS = (0.001, 0.01, 0.1, 1, 5, 20, 50, 80, 95)  # percent
MARGIN = 0.04  # of an axis, so that a curve along its edge can be seen

deviate = np.vectorize(NormalDist().inv_cdf)


class Line(NamedTuple):
    outcomes: Outcomes
    style: dict[str, Any]


def curves(runs: Mapping[str, Outcomes]) -> dict[str, Figure]:
    """``cmc``, ``dir``, ``det`` and ``roc``, less any that no run has the probes for.

    Several runs get a legend, and each keeps its colour from one figure to the next.
    """
    lines = [
        Line(outcomes, style | {"label": plots.label(name)})
        for (name, outcomes), style in zip(runs.items(), plots.styles(), strict=False)
    ]
    figures = {}
    for name, (draw, measurable) in CURVES.items():
        if drawn := [line for line in lines if measurable(line.outcomes)]:
            figures[name], (axes,) = plots.panels(1, 1)
            draw(axes, drawn)
            if len(runs) > 1:
                plots.legend(figures[name])
    return figures


def save_curves(figures: Mapping[str, Figure], folder: Path, kind: str = "pdf") -> None:
    """Write each figure under its name, and leave no earlier run's curve among them."""
    for name in CURVES:
        (folder / f"{name}.{kind}").unlink(missing_ok=True)
    for name, figure in figures.items():
        plots.save(figure, folder / f"{name}.{kind}")


def histograms(outcomes: Outcomes) -> Figure:
    """Each probe's score for its own person, and its best for anyone else."""
    genuine, impostor = metrics.genuine_and_impostor(outcomes)
    genuine = genuine[np.isfinite(genuine)]
    threshold = outcomes[0].threshold
    edges = np.histogram_bin_edges(np.concatenate([genuine, impostor]), HISTOGRAM_BINS)
    figure, (axes,) = plots.panels(1, 1)
    for scores, name, colour in (
        (genuine, "own person", plots.BLUE),
        (impostor, "best other", plots.ORANGE),
    ):
        if len(scores):
            counts = np.histogram(scores, edges)[0]
            axes.stairs(counts, edges, fill=True, color=colour, alpha=0.6, label=name)
    axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.set(title="Scores", xlabel="score", ylabel="probes")
    plots.legend(figure)
    return figure


def _cmc(axes: Axes, lines: list[Line]) -> None:
    ranks = np.arange(1, min(MOST_RANKS, max(_people(line.outcomes) for line in lines)) + 1)
    found = [100 * metrics.cmc(line.outcomes, len(ranks)) for line in lines]
    for line, values in zip(lines, found, strict=True):
        axes.plot(ranks, values, marker="o", markersize=3, **line.style)
    axes.set(
        title="CMC",
        xlabel="rank",
        ylabel="found by that rank, %",
        xticks=ranks if len(ranks) <= 10 else [1, *ranks[4::5]],
    )
    _up_to_100(axes, min(values[0] for values in found))


def _dir(axes: Axes, lines: list[Line]) -> None:
    _against_false_rate(axes, lines, metrics.dir_curve)
    axes.set(
        title="DIR against FPIR",
        xlabel="strangers given a name (FPIR), %",
        ylabel="named rightly (DIR), %",
    )


def _roc(axes: Axes, lines: list[Line]) -> None:
    _against_false_rate(
        axes, lines, lambda outcomes: metrics.roc(*metrics.genuine_and_impostor(outcomes))
    )
    axes.set(title="ROC", xlabel="best other person accepted, %", ylabel="own person accepted, %")


def _det(axes: Axes, lines: list[Line]) -> None:
    """Both error rates on the scale of normal deviates, where normal scores give straight lines."""
    points = [metrics.det_curve(line.outcomes) for line in lines]
    least = min(0.01, 0.5 / max(len(line.outcomes) for line in lines))  # stands for no error
    for line, rates in zip(lines, points, strict=True):
        axes.plot(*deviate(np.clip(rates, least, 1 - least)), **line.style)
    worst = max(metrics.equal_error_rate(line.outcomes) or 0 for line in lines)
    low, high = deviate([least, 0.55 if worst < 0.2 else 0.96])
    limits = (low - MARGIN * (high - low), high)
    axes.plot(limits, limits, color=plots.GREY, linewidth=0.6, zorder=1)
    ticks = [tick for tick in DET_TICKS if tick >= 100 * least]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(deviate(np.array(ticks) / 100), [f"{tick:g}" for tick in ticks])
    axes.set(
        title="DET: equal errors on the diagonal",
        xlabel="best other person accepted, %",
        ylabel="own person rejected, %",
        xlim=limits,
        ylim=limits,
    )


def _against_false_rate(
    axes: Axes, lines: list[Line], curve: Callable[[Outcomes], tuple[np.ndarray, np.ndarray]]
) -> None:
    points = [curve(line.outcomes) for line in lines]
    # A logarithmic axis has no zero, so its left edge stands for it.
    least = min(100 * false[false > 0].min(initial=1) for false, _ in points) / 2
    for line, (false, true) in zip(lines, points, strict=True):
        across = np.append(np.maximum(100 * false, least), 100)
        axes.step(across, 100 * np.append(true, true[-1]), where="post", **line.style)
    axes.set(xscale="log", xlim=(least, 100))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    _up_to_100(axes, min(100 * true[false == 0].max() for false, true in points))


def _up_to_100(axes: Axes, lowest: float) -> None:
    height = max(1, 100 - lowest)
    axes.set_ylim(100 - (1 + MARGIN) * height, 100 + MARGIN * height)


def _people(outcomes: Outcomes) -> int:
    """How many people were enrolled, at least."""
    known = [o for o in outcomes if o.enrolled]
    return max(len({o.person for o in known}), *(o.true_rank or 1 for o in known))


def _has_known(outcomes: Outcomes) -> bool:
    return any(o.enrolled for o in outcomes)


def _has_known_and_strangers(outcomes: Outcomes) -> bool:
    return _has_known(outcomes) and not all(o.enrolled for o in outcomes)


def _has_known_and_others(outcomes: Outcomes) -> bool:
    return _has_known(outcomes) and any(o.best_other_score is not None for o in outcomes)


CURVES = {
    "cmc": (_cmc, _has_known),
    "dir": (_dir, _has_known_and_strangers),
    "det": (_det, _has_known_and_others),
    "roc": (_roc, _has_known_and_others),
}
