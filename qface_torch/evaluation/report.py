"""``report.html``: one run, to look at."""

import csv
from collections.abc import Callable
from pathlib import Path

from ..data.samples import Sample
from . import metrics, plots
from .pages import Page
from .runs import Result
from .scores import Outcome
from .summary import STANDIN, headline, percent, span, title

MISTAKES = 12
MOST_GROUPS = 40  # a column with more values than this names probes rather than groups them


def write_report(result: Result, folder: Path) -> None:
    figures = result.metrics()
    page = Page(title(figures))
    if figures["dataset"] == "mpik-standin":
        page.paragraph(STANDIN)
    page.table(*headline(figures))
    page.paragraph(
        f"Rates are means over {figures['repeats']} repeat(s), from seed {figures['seed']}. "
        "Intervals are Wilson's, counting each distinct probe photo once."
    )
    page.heading("Curves")
    page.plot(plots.curves(result.outcomes, len(result.gallery.people)), "CMC, ROC, DIR and scores")
    _breakdown(page, result, "view", lambda o: o.view)
    for column in dict.fromkeys(name for o in result.outcomes for name in o.extras):
        _breakdown(page, result, column, lambda o, column=column: o.extras.get(column, ""))  # type: ignore[misc]
    _mistakes(page, result)
    for file in result.curves:
        _training_curve(page, file)
    page.write(folder / "report.html")


def _breakdown(page: Page, result: Result, column: str, key: Callable[[Outcome], str]) -> None:
    groups = metrics.grouped(result.outcomes, key)
    if len(groups) < 2:
        return
    page.heading(f"Accuracy by {column}")
    if len(groups) > MOST_GROUPS:
        page.paragraph(f"It has {len(groups)} values, too many to show; they are in scores.csv.")
        return
    rows = [
        [
            value or "(empty)",
            len(groups[value]),
            *(percent(metrics.mean_rate(groups[value], rate), 1) for rate in ("rank1", "accuracy")),
            span(metrics.interval(groups[value], "accuracy")),
        ]
        for value in sorted(groups, key=_natural)
    ]
    page.table([column, "probes", "rank1, %", "accuracy, %", "95% interval"], rows)


def _natural(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return float("inf"), value


def _mistakes(page: Page, result: Result) -> None:
    page.heading("Worst mistakes")
    pairs = zip(result.outcomes, result.probes, strict=True)
    # Wrong names, the most confident first; then missed people, the furthest from a name first.
    wrong = sorted(
        ((o, sample) for o, sample in pairs if not o.right and o.score is not None),
        key=lambda pair: (0, -pair[0].best) if pair[0].answer else (1, pair[0].true_score),
    )
    shown: dict[str, tuple[Outcome, Sample]] = {}
    for outcome, sample in wrong:
        shown.setdefault(outcome.path, (outcome, sample))
    page.paragraph(
        "Each probe is on the left, and its best match on the right." if wrong else "None."
    )
    for outcome, sample in list(shown.values())[:MISTAKES]:
        theirs = [s for s in result.enrolled[outcome.repeat] if s.person == outcome.best_match]
        match = sorted(theirs, key=lambda s: s.view != sample.view)[:1]
        truth = outcome.person if outcome.enrolled else f"{outcome.person} (a stranger)"
        verdict = (
            f"named {outcome.answer}"
            if outcome.answer
            else f"unknown; closest to {outcome.best_match}"
        )
        caption = [
            f"{truth}: {verdict}",
            f"score {outcome.score:.2f}",
            "/".join(Path(outcome.path).parts[-2:]),
        ]
        page.faces([s.read().pixels for s in (sample, *match)], caption)


def _training_curve(page: Page, file: Path) -> None:
    with file.open(newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row.get("loss")]
    figure, (axes,) = plots.panels(1, 1)
    axes.plot([int(r["step"]) for r in rows], [float(r["loss"]) for r in rows], color=plots.BLUE)
    axes.set(xlabel="step", ylabel="loss")
    page.heading(f"Training: {file.parent.name}")
    page.plot(figure, "the training loss")
