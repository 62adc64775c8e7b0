"""``qface compare``: finished runs in one table, with their curves overlaid."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ...basics.errors import QFaceError, require, warn
from ...basics.text import write_csv
from ...console import say
from . import metrics, plots
from .curves import curves, save_curves
from .paired import Difference, paired_difference, same_probes
from .scores import Outcome, read_scores
from .summary import LABELS
from .tables import MISSING, Estimate, latex, percent, print_in_parts

Record = dict[str, Any]  # a row of comparison.csv

TIMES = ("train_seconds", "enroll_seconds", "probe_ms")
PAIRED = ("rank1", "accuracy")  # the rates whose differences the table has room for
DIFFERENCE = ("difference", "gained", "lost", "p")  # the columns for a Difference's fields
CAPTION = (
    "Percent, with 95% intervals. Δ is paired, and its p counts each person once. "
    "It compares these fitted models and thresholds, not other seeds of training."
)
MOST_CURVES = 14  # that a reader can tell apart in one figure
SWEEP_RUN = re.compile(r"\d+-.+")


@dataclass(eq=False)
class Run:
    folder: Path
    figures: dict[str, Any]
    outcomes: list[Outcome]


def compare_runs(folders: Sequence[Path], style: str, output: Path) -> None:
    """Print the runs' table in ``style`` (table, csv or latex), and save it and their figures.

    Each of ``folders`` is a run's, a sweep's or an experiment's.
    """
    found = [_read(run) for folder in folders for run in _runs_in(folder)]
    runs = dict(zip(_names(found), found, strict=True))
    rates = [r for r in metrics.RATES if any(run.figures[r] is not None for run in found)]
    records = [_record(name, runs, rates) for name in runs]
    columns, rows = _table(records, rates)
    output.mkdir(parents=True, exist_ok=True)
    with (output / "comparison.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, list(records[0]), records)
    (output / "comparison.tex").write_text(latex(columns, rows), encoding="utf-8")
    summary = _figure(records, rates)
    overlaid = curves({name: runs[name].outcomes for name in list(runs)[:MOST_CURVES]})
    for kind in plots.FORMATS:
        plots.save(summary, output / f"comparison.{kind}")
        save_curves(overlaid, output, kind)
    if style == "csv":
        write_csv(sys.stdout, list(records[0]), records)
    elif style == "latex":
        print(latex(columns, rows), end="")
    else:
        print_in_parts(columns, rows, CAPTION)
        print(*(f"{key}: {LABELS[key]}" for key in columns if key in LABELS), sep="\n")
    if len(runs) > MOST_CURVES:
        say(f"The curves show the first {MOST_CURVES} runs; name runs' folders to choose others")
    names = ", ".join(["comparison", *overlaid])
    say(f"Wrote comparison.csv and .tex, and {names} as .pdf and .png, to {output}")


def _runs_in(folder: Path) -> list[Path]:
    """The run in ``folder``, or else every run of the experiment or the sweep in it."""
    require(folder.is_dir(), f"{folder}: no such folder")
    inner = _finished(folder)
    if (folder / "metrics.json").is_file():
        if inner:
            warn(f"{folder} is a run itself, so the runs in its sub-folders are left out")
        if variants := _finished(folder / "runs"):
            listed = _figures(folder).get("runs", [run.name for run in variants])
            return [folder / "runs" / name for name in listed]
        return [folder]
    require(inner, f"{folder}: holds no finished run (no metrics.json)")
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and entry not in inner and SWEEP_RUN.fullmatch(entry.name):
            warn(f"{entry}: left out, since it did not finish")
    return [run for entry in inner for run in _runs_in(entry)]


def _finished(folder: Path) -> list[Path]:
    """The sub-folders that hold a run, with a sweep's tenth after its ninth."""
    runs = (file.parent for file in folder.glob("*/metrics.json"))
    return sorted(runs, key=lambda run: (len(run.name.split("-")[0]), run.name))


def _figures(folder: Path) -> dict[str, Any]:
    try:
        # Earlier versions counted training as enrolment.
        figures = {"train_seconds": None} | json.loads((folder / "metrics.json").read_text())
        wanted = ("dataset", "model", "protocol", *metrics.RATES, *TIMES)
        return figures | {key: figures[key] for key in wanted}
    except (ValueError, KeyError, TypeError) as error:
        raise QFaceError(f"{folder}: its metrics.json is damaged ({error!r})") from error


def _read(folder: Path) -> Run:
    try:
        outcomes = read_scores(folder / "scores.csv")
    except (ValueError, KeyError, TypeError) as error:
        raise QFaceError(f"{folder}: its scores.csv is damaged ({error!r})") from error
    figures = _figures(folder)
    require(
        len(outcomes) == figures.get("probes"),
        f"{folder}: its scores.csv is damaged, or is not of the run in its metrics.json",
    )
    return Run(folder, figures, outcomes)


def _names(runs: Sequence[Run]) -> list[str]:
    """The model's name and, where that is not enough, whatever else tells the runs apart."""
    datasets = {run.figures["dataset"] for run in runs}
    say_dataset = len(datasets) > 1 or "mpik-standin" in datasets
    say_protocol = len({run.figures["protocol"] for run in runs}) > 1
    names = []
    for figures in (run.figures for run in runs):
        variant = figures.get("variant") or figures["protocol"] * say_protocol
        dataset = f" on {figures['dataset']}" * say_dataset
        names.append(figures["model"] + dataset + f", {variant}" * bool(variant))
    overrides = [run.figures.get("overrides", []) for run in runs]
    details = []
    for name, own in zip(names, overrides, strict=True):
        alike = [theirs for other, theirs in zip(names, overrides, strict=True) if other == name]
        details.append(", ".join(o for o in own if not all(o in theirs for theirs in alike)))
    names = [f"{n} ({detail})" if detail else n for n, detail in zip(names, details, strict=True)]
    for marks in ([run.folder.name for run in runs], range(1, len(runs) + 1)):
        names = [
            name if names.count(name) == 1 else f"{name} ({mark})"
            for name, mark in zip(names, marks, strict=True)
        ]
    return names


def _record(name: str, runs: dict[str, Run], rates: Sequence[str]) -> Record:
    """A run's figures, and its differences from the first run that had the same probes."""
    run = runs[name]
    first = next(iter(runs.values()))
    against = next(n for n, other in runs.items() if same_probes(run.outcomes, other.outcomes))
    baseline = runs[against]
    if baseline is run and run is not first and "variant" not in run.figures:
        warn(f"{run.folder} has other probes than {first.folder}, so it has no paired difference")
    record = {"run": name} | {key: run.figures[key] for key in ("dataset", "protocol", *TIMES)}
    for rate in rates:
        low, high = metrics.interval(run.outcomes, rate) or (None, None)
        record |= {rate: run.figures[rate], f"{rate}_low": low, f"{rate}_high": high}
        paired = baseline is not run and paired_difference(run.outcomes, baseline.outcomes, rate)
        values = astuple(paired) if paired else [None] * len(DIFFERENCE)
        record |= {f"{rate}_{part}": value for part, value in zip(DIFFERENCE, values, strict=True)}
    record["eer"] = metrics.mean(metrics.repeat_equal_error_rates(run.outcomes))
    return record | {"against": None if baseline is run else against}


def _table(records: Sequence[Record], rates: Sequence[str]) -> tuple[list[str], list[list[Any]]]:
    """The columns that some run has a figure in, and a row for each run."""
    cells: dict[str, list[Any]] = {"run": [record["run"] for record in records]}
    for rate in rates:
        cells[rate] = [_estimate(record, rate) for record in records]
    cells["eer"] = [percent(record["eer"]) for record in records]
    for rate in PAIRED:
        cells[f"Δ {rate}"] = [_difference(record, rate) for record in records]
    if any(record["against"] not in (None, records[0]["run"]) for record in records):
        row = {name: f"row {number}" for number, name in enumerate(cells["run"], 1)}
        cells["Δ against"] = [row.get(record["against"], MISSING) for record in records]
    for time in TIMES:
        cells[time] = [MISSING if r[time] is None else f"{r[time]:.2f}" for r in records]
    cells = {name: column for name, column in cells.items() if set(column) != {MISSING}}
    return list(cells), [list(row) for row in zip(*cells.values(), strict=True)]


def _estimate(record: Record, rate: str) -> Estimate:
    return Estimate(record[rate], (record[f"{rate}_low"], record[f"{rate}_high"]))


def _difference(record: Record, rate: str) -> str:
    if record.get(f"{rate}_difference") is None:
        return MISSING
    return str(Difference(*(record[f"{rate}_{part}"] for part in DIFFERENCE)))


def _figure(records: Sequence[Record], rates: Sequence[str]) -> Figure:
    """A row for each run: its main rates with their intervals, and its time."""
    titles = {"rank1": "Rank-1, %", "dir_at_1pct_fpir": "DIR at 1% FPIR, %"}
    titles = {rate: titles[rate] for rate in titles if rate in rates} or {"accuracy": "Accuracy, %"}
    names = [plots.label(record["run"]) for record in records]
    width = 6 + max(map(len, names)) / plots.LEGEND_CHARACTERS_PER_INCH
    size = (width / (len(titles) + 1), 0.8 + 0.3 * len(records))
    figure, axes = plots.panels(1, len(titles) + 1, size, sharey=True)
    for one, (rate, title) in zip(axes, titles.items(), strict=False):
        one.set_xlabel(title)
        for place, record in enumerate(records):
            if (mean := record[rate]) is not None:
                bars = [[100 * abs(record[rate + end] - mean)] for end in ("_low", "_high")]
                one.errorbar(
                    100 * mean, place, xerr=bars, fmt="o", capsize=3, color=plots.BLUE, markersize=4
                )
    places = range(len(records))
    axes[-1].barh(places, [record["probe_ms"] for record in records], 0.5, color=plots.GREY)
    axes[-1].set_xlabel("Time for a probe, ms")
    axes[0].set_yticks(places, names)
    axes[0].set_ylim(len(records) - 0.5, -0.5)
    return figure
