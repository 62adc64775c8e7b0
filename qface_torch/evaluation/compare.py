"""``qface compare``: finished runs in one table and one figure."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from matplotlib.figure import Figure

from ..console import print_table, say
from ..errors import QFaceError, require, warn
from ..text import printable, write_csv
from . import metrics, plots
from .scores import Outcome, read_scores
from .summary import percent

TIMES = ("enroll_seconds", "probe_ms")
LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "–": "--",
}


class Run(NamedTuple):
    folder: Path
    figures: dict[str, Any]
    outcomes: list[Outcome]
    overrides: list[str]


def compare_runs(folders: Sequence[Path], style: str, output: Path) -> None:
    """Print the table, and save it and the figure in ``output``. A folder may be a sweep."""
    runs = [_read(run) for folder in folders for run in _runs_in(folder)]
    rates = [r for r in metrics.RATES if any(run.figures[r] is not None for run in runs)]
    records = [
        _record(name, run, runs[0], rates) for name, run in zip(_names(runs), runs, strict=True)
    ]
    columns, rows = _table(records, rates)
    output.mkdir(parents=True, exist_ok=True)
    with (output / "comparison.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, list(records[0]), records)
    with (output / "comparison.tex").open("w", encoding="utf-8") as file:
        _write_latex(file, columns, rows)
    figure = _figure(records, rates)
    for suffix in ("pdf", "png"):
        figure.savefig(output / f"comparison.{suffix}", dpi=200)
    if style == "csv":
        write_csv(sys.stdout, list(records[0]), records)
    elif style == "latex":
        _write_latex(sys.stdout, columns, rows)
    else:
        print_table(
            columns, rows, "Percent, with 95% intervals. Δ is paired, against the first run."
        )
    say(f"Wrote comparison.csv, .tex, .pdf and .png to {output}")


def _runs_in(folder: Path) -> list[Path]:
    require(folder.is_dir(), f"{folder}: no such folder")
    files = list(folder.glob("metrics.json")) or list(folder.glob("*/metrics.json"))
    require(files, f"{folder}: holds no finished run (no metrics.json)")
    return sorted((f.parent for f in files), key=lambda p: (len(p.name.split("-")[0]), p.name))


def _read(folder: Path) -> Run:
    try:
        figures = json.loads((folder / "metrics.json").read_text())
        wanted = ("dataset", "model", "protocol", *metrics.RATES, *TIMES)
        return Run(
            folder,
            {key: figures[key] for key in wanted},
            read_scores(folder / "scores.csv"),
            figures.get("overrides", []),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise QFaceError(
            f"{folder}: its metrics.json or scores.csv is damaged ({error!r})"
        ) from error


def _names(runs: Sequence[Run]) -> list[str]:
    """The model's name and, where that is not enough, the data set and what was varied."""
    datasets = {run.figures["dataset"] for run in runs}
    mixed = len(datasets) > 1 or "mpik-standin" in datasets
    names = [run.figures["model"] + f" on {run.figures['dataset']}" * mixed for run in runs]
    varied = []
    for name, run in zip(names, runs, strict=True):
        alike = [set(other.overrides) for n, other in zip(names, runs, strict=True) if n == name]
        own = [o for o in run.overrides if not all(o in overrides for overrides in alike)]
        varied.append(f"{name} ({', '.join(own)})" if own else name)
    return [
        n if varied.count(n) == 1 else f"{n} ({run.folder.name})"
        for n, run in zip(varied, runs, strict=True)
    ]


def _record(name: str, run: Run, baseline: Run, rates: Sequence[str]) -> dict[str, Any]:
    record = {"run": name} | {key: run.figures[key] for key in ("dataset", "protocol", *TIMES)}
    alike = run.figures["protocol"] == baseline.figures["protocol"]
    for rate in rates:
        low, high = metrics.interval(run.outcomes, rate) or (None, None)
        paired = (
            alike
            and run is not baseline
            and metrics.paired_difference(run.outcomes, baseline.outcomes, rate)
        )
        difference, margin = paired or (None, None)
        record |= {rate: run.figures[rate], f"{rate}_low": low, f"{rate}_high": high}
        record |= {f"{rate}_difference": difference, f"{rate}_difference_margin": margin}
    if run is not baseline and record["accuracy_difference"] is None:
        warn(
            f"{run.folder} has other probes than {baseline.folder}, so it has no paired difference"
        )
    return record


def _table(
    records: Sequence[dict[str, Any]], rates: Sequence[str]
) -> tuple[list[str], list[list[str]]]:
    paired = [rate for rate in rates if rate in ("rank1", "accuracy")]

    def value(record: dict[str, Any], rate: str) -> str:
        mean, low, high = (percent(record[rate + part], 1) for part in ("", "_low", "_high"))
        return "–" if record[rate] is None else f"{mean} ({low}–{high})"

    def difference(record: dict[str, Any], rate: str) -> str:
        mean, margin = record[f"{rate}_difference"], record[f"{rate}_difference_margin"]
        return "–" if mean is None else f"{100 * mean:+.1f} ± {100 * margin:.1f}"

    rows = [
        [
            record["run"],
            *(value(record, rate) for rate in rates),
            *(difference(record, rate) for rate in paired),
            *("–" if record[time] is None else f"{record[time]:.2f}" for time in TIMES),
        ]
        for record in records
    ]
    return ["run", *rates, *(f"Δ {rate}" for rate in paired), *TIMES], rows


def _write_latex(file: TextIO, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    head, *body = (
        " & ".join(printable(cell).translate(str.maketrans(LATEX)) for cell in row) + r" \\"
        for row in (columns, *rows)
    )
    start = r"\begin{tabular}{l" + "r" * (len(columns) - 1) + "}"
    print(
        start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", sep="\n", file=file
    )


def _figure(records: Sequence[dict[str, Any]], rates: Sequence[str]) -> Figure:
    shown = [rate for rate in ("rank1", "dir_at_1pct_fpir") if rate in rates] or ["accuracy"]
    titles = {
        "rank1": "Rank-1, %",
        "dir_at_1pct_fpir": "DIR at 1% FPIR, %",
        "accuracy": "Accuracy, %",
    }
    size = (7 / (len(shown) + 1), 0.8 + 0.3 * len(records))
    figure, axes = plots.panels(1, len(shown) + 1, size, sharey=True)
    for place, record in enumerate(records):
        for one, rate in zip(axes, shown, strict=False):
            if (mean := record[rate]) is not None:
                bars = [[100 * abs(record[rate + end] - mean)] for end in ("_low", "_high")]
                one.errorbar(
                    100 * mean, place, xerr=bars, fmt="o", capsize=3, color=plots.BLUE, markersize=4
                )
            one.set_xlabel(titles[rate])
        axes[-1].barh(place, record["probe_ms"], 0.5, color=plots.GREY)
    axes[-1].set_xlabel("Time for a probe, ms")
    axes[0].set_yticks(range(len(records)), [plots.label(record["run"]) for record in records])
    axes[0].set_ylim(len(records) - 0.5, -0.5)
    return figure
