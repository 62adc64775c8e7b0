"""``report.html``: one run, to look at. Its curves are also written as PDF."""

import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...matching.thresholds import OperatingPoint
from . import metrics, plots
from .curves import curves, histograms, save_curves
from .examples import show_examples
from .metrics import Outcomes
from .mistakes import show_mistakes
from .pages import Page
from .people import show_people
from .results import Result
from .summary import LABELS, STANDIN, Figures, faces, facts, headline, title
from .tables import Estimate, percent

MOST_GROUPS = 40  # a column with more values than this names probes rather than groups them
ASKED_FPIRS = (0.1, 0.03, 0.01, 0.003, 0.001, 0.0001)
RAW_QUANTILES = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75)  # of the best scores, where none is calibrated
AT_A_THRESHOLD = {
    "dir": "known faces named rightly (dir), %",
    "misnamed": "known faces given a wrong name, %",
    "turned_away": "known faces turned away, %",
    "fpir": "strangers given a name (fpir), %",
    "accuracy": "all faces answered rightly (accuracy), %",
}


def write_report(result: Result, folder: Path) -> None:
    """Write ``report.html``, and a PDF of each curve, into ``folder``."""
    figures = result.metrics()
    page = Page(title(figures))
    page.facts(facts(figures) | {"Faces": faces(result.gallery)})
    if figures["dataset"] == "mpik-standin":
        page.paragraph(STANDIN)
    page.table(*headline(figures), words=(0, 1))
    page.paragraph(_reading(figures))
    save_curves(_show_curves(page, result.outcomes), folder)
    _show_thresholds(page, result.outcomes, result.gallery.calibrated)
    for column in dict.fromkeys(["view", *(name for o in result.outcomes for name in o.extras)]):
        _show_breakdown(page, result.outcomes, column)
    show_people(page, result.outcomes)
    show_examples(page, result)
    show_mistakes(page, result)
    for file in result.curves:
        _show_training(page, file, folder)
    page.write(folder / "report.html")


def _reading(figures: Figures) -> str:
    """How to read the first table."""
    sentences = [
        "A probe is a photo that is asked about. It is of a known face if its person is enrolled, "
        "and of a stranger if not. The right answer for a stranger is “unknown”."
    ]
    if figures["protocol"] == "degraded":
        sentences.append(
            "Under this protocol, known people's probes are their enrolled photos, some with "
            "noise or rescaled, which flatters every method."
        )
    if figures["repeats"] > 1:
        sentences.append(
            f"Rates are means over {figures['repeats']} repeats, from seed {figures['seed']}; "
            "curves and counts of probes pool them."
        )
    if figures["fpir"] is None:
        sentences.append("No stranger was tried, so nothing here says how often one is named.")
    if figures["dir_at_1pct_fpir"] is not None:
        sentences.append(
            "The figure “at 1% false names” is for the threshold that would have named 1% of these "
            "strangers, rather than the one that was used."
        )
    sentences.append("Intervals are Wilson's, counting each distinct photo once.")
    return " ".join(sentences)


def _show_curves(page: Page, outcomes: Outcomes) -> dict[str, Figure]:
    if all(o.score is None for o in outcomes):
        return {}
    drawn = curves({"": outcomes}) | {"scores": histograms(outcomes)}
    page.heading("Curves")
    if "det" in drawn:
        page.paragraph(
            "The DET and ROC curves, and the equal error rate, set each probe's score for its own "
            "person against its best score for anyone else."
        )
    for figure in drawn.values():
        page.plot(figure, figure.axes[0].get_title())
    return drawn


def _show_thresholds(page: Page, outcomes: Outcomes, calibrated: bool) -> None:
    scores = [o.score for o in outcomes if o.score is not None]
    if not scores:
        return
    if calibrated:
        options = {OperatingPoint(fpir).score(): f"fpir={fpir:g}" for fpir in ASKED_FPIRS}
    else:
        rounded = (float(f"{score:.3g}") for score in np.quantile(scores, RAW_QUANTILES))
        options = {score: f"threshold={score:g}" for score in rounded}
    used = outcomes[0].threshold
    options[used] = f"{options[used]} (this run)" if used in options else "this run"
    thresholds = sorted(options)
    rates = metrics.rates_at(outcomes, np.array(thresholds))
    shown = [rate for rate in AT_A_THRESHOLD if rate in rates]
    page.heading("Thresholds")
    page.paragraph(
        "A face is named if its best score is above the threshold. One that is chosen from this "
        "table is tuned to these probes, so test it on others."
    )
    page.table(
        ["option", "threshold", *(AT_A_THRESHOLD[rate] for rate in shown)],
        [
            [options[threshold], f"{threshold:.3g}", *(percent(rates[r][row], 1) for r in shown)]
            for row, threshold in enumerate(thresholds)
        ],
    )


def _show_breakdown(page: Page, outcomes: Outcomes, column: str) -> None:
    groups = metrics.grouped(outcomes, lambda o: {"view": o.view, **o.extras}.get(column, ""))
    if len(groups) < 2:
        return
    page.heading(f"Accuracy by {column}")
    if len(groups) > MOST_GROUPS:
        page.paragraph(f"It has {len(groups)} values, too many to show; they are in scores.csv.")
        return
    rates = ["rank1", "accuracy"] if any(o.enrolled for o in outcomes) else ["accuracy"]
    page.table(
        [column, "probes", *(f"{LABELS[rate]} ({rate}), %" for rate in rates)],
        [
            [
                value or "(empty)",
                len(groups[value]),
                *(Estimate.of(groups[value], r) for r in rates),
            ]
            for value in sorted(groups, key=_natural)
        ],
    )


def _natural(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return float("inf"), value


def _show_training(page: Page, file: Path, folder: Path) -> None:
    figure = training_curves(file)
    page.heading(f"Training: {file.parent.name}")
    page.plot(figure, "the loss at each step of training")
    plots.save(figure, folder / f"training-{file.parent.name}.pdf")


def training_curves(file: Path) -> Figure:
    """The losses in a Lightning ``metrics.csv`` and, beside them, any validation ``rank1``."""
    with file.open(newline="") as stream:
        rows = list(csv.DictReader(stream))

    def logged(name: str) -> np.ndarray:  # (2, steps that logged it)
        pairs = [(row["step"], row[name]) for row in rows if row.get(name)]
        return np.array(pairs, float).reshape(-1, 2).T

    validation = {"color": plots.ORANGE, "marker": "o", "markersize": 3, "label": "validation"}
    steps, rank1 = logged("val_rank1")
    figure, axes = plots.panels(1, 2 if len(steps) else 1)
    axes[0].plot(*logged("loss"), color=plots.BLUE, label="training")
    axes[0].set(xlabel="step", ylabel="loss")
    if len(steps):
        axes[1].plot(steps, 100 * rank1, **validation)
        axes[1].set(xlabel="step", ylabel="validation: best match right, %")
    if logged("val_loss").size:
        axes[0].plot(*logged("val_loss"), **validation)
        plots.legend(figure)
    return figure
