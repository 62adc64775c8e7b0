"""The tables and figures of Wong, Lee, Loo and Lock, Informatica 37 (2013)."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from ..config import preset
from ..data.degradations import NOISES, SCALES, degrade
from ..data.images import frame
from ..data.samples import Sample
from ..errors import require
from ..evaluation import metrics, plots
from ..evaluation.runs import Result, Trial
from ..evaluation.summary import percent
from .notebook import Model, Notebook, Plan, changed

TITLE = "Wong et al. (2013)"
OURS, LITERAL = "quaternion_fuzzy", "quaternion_fuzzy, as in the paper"
PAPER_THRESHOLD = 0.6
Results = dict[tuple[str, str], Result]


def run(notebook: Notebook, trial: Trial, model: Model) -> Result:
    require(
        "correlator" in model and "pose" not in model,
        "experiment=wong2013 is for model=quaternion_fuzzy",
    )
    trials = _trials(trial)
    methods, filters, departures = _methods(model), _filters(model), _departures(model)
    plan: Plan = {}
    for protocol, one in trials.items():
        plan |= {(name, protocol): (one, m) for name, m in (methods | filters | departures).items()}
        raw = replace(one, calibrate=False, threshold=PAPER_THRESHOLD)
        plan |= {
            (LITERAL, protocol): (raw, methods[LITERAL]),
            ("threshold 0.6", protocol): (raw, model),
        }
    sizes, measures = _smaller_trials(trials["degraded"]), _measures(model)
    plan |= {
        (name, f"{n} people"): (t, m) for n, t in sizes.items() for name, m in measures.items()
    }
    results = notebook.run_all(plan)

    main = results[OURS, "degraded"]
    notebook.table(
        "Table 1: PSR and p-value",
        "Means over up to 200 probes, for the best reference of their own person and of others.",
        ["protocol", "pair", "PSR over the reference's own", "p-value"],
        [row for protocol in trials for row in _table_1(results[OURS, protocol], protocol)],
    )
    for name, caption, rows in [
        (
            "Table 2: all methods",
            "Times are relative to the first row, under the degraded protocol.",
            methods,
        ),
        (
            "Filters",
            "Each is built for one reference, or from all of a person's references.",
            filters,
        ),
        (
            "Departures from the paper",
            "Our defaults, with one departure undone in each row.",
            [OURS, *departures, "threshold 0.6"],
        ),
    ]:
        _results_table(notebook, name, caption, list(rows), list(trials), results)
    notebook.figure(
        "Figures 6 and 7: correlation planes",
        "The real plane of an enrolled photo with its own filter, and with another person's.",
        _planes(results[OURS, "degraded"]),
    )
    notebook.figure(
        "Figure 8: accuracy against threshold",
        "The dashed line is the threshold that was used; none was chosen from these curves.",
        _thresholds(results, list(trials)),
    )
    notebook.figure(
        "Figure 9: accuracy against gallery size",
        "The degraded protocol, with the same strangers at every size.",
        _sizes(results, list(sizes), list(measures)),
    )
    notebook.figure(
        "Figure 10: the degradations",
        "Over each, the accuracy of our defaults.",
        _degradations(main),
    )
    return main


def _trials(trial: Trial) -> dict[str, Trial]:
    """The degraded protocol and, if anyone has two photos, holdout with as many strangers."""
    degraded = replace(
        trial, protocol=replace(trial.protocol, name="degraded", train_per_person=None)
    )
    people = {sample.person for sample in trial.samples}
    require(len(people) > 2, "experiment=wong2013 needs at least three people")
    if not any(sample.split for sample in trial.samples):
        known = {s.person for s in degraded.protocol.split(trial.samples, trial.seed).enrolled}
        trial = replace(trial, protocol=replace(trial.protocol, strangers=len(people - known)))
    detect = "never" if trial.detect == "auto" else trial.detect  # the same frames under both
    holdout = replace(trial, protocol=replace(trial.protocol, name="holdout"), detect=detect)
    return {"degraded": degraded} | (
        {"holdout": holdout} if len(trial.samples) > len(people) else {}
    )


def _methods(model: Model) -> dict[str, Model]:
    methods = {OURS: model, LITERAL: preset("quaternion_fuzzy_paper")}
    for name in ("nmf", "bdnmf", "colour_pca"):
        fair = preset(name)
        methods |= {f"{name}, rank 6": changed(fair, rank=6), f"{name}, rank {fair['rank']}": fair}
    return methods | {"gabor": preset("gabor"), "qface": preset("qface")}


def _filters(model: Model) -> dict[str, Model]:
    choices = [
        ("mace", "person"),
        ("umace", "person"),
        ("uotsdf", "person"),
        ("umace", "reference"),
        ("uotsdf", "reference"),
    ]
    return {
        f"{kind.upper()} for each {pool}": changed(model, correlator={"filter": kind, "pool": pool})
        for kind, pool in choices
    }


def _departures(model: Model) -> dict[str, Model]:
    paper = preset("quaternion_fuzzy_paper")["fuzzy"]
    return {
        "one filter for the gallery": changed(model, correlator={"pool": "gallery"}),
        "alpha 1": changed(model, correlator={"alpha": 1.0}),
        "no scale search": changed(model, correlator={"scales": [1.0]}),
        "PSR and p only": changed(
            model, fuzzy={k: v for k, v in paper.items() if k.endswith("_width")}
        ),
        "plain inverse": changed(model, fuzzy={"ridge": 0.0, "direct": 0.0}),
    }


def _measures(model: Model) -> dict[str, Model]:
    g = _departures(model)["PSR and p only"]
    return {
        "G with the peak": model,
        "G": g,
        "PSR alone": changed(g, fuzzy={"p_width": None}),
        "p alone": changed(g, fuzzy={"psr_width": None}),
    }


def _smaller_trials(trial: Trial) -> dict[int, Trial]:
    enrolled = trial.protocol.split(trial.samples, trial.seed).enrolled
    people = sorted({sample.person for sample in enrolled})
    strangers = [replace(s, split="test") for s in trial.samples if s.person not in people]
    protocol = replace(trial.protocol, strangers=0, probes=max(1, trial.protocol.probes // 2))
    trials = {}
    for size in sorted({min(n, len(people)) for n in (10, 30, 90, len(people))}):
        chosen = [replace(s, split="train") for s in enrolled if s.person in people[:size]]
        trials[size] = replace(trial, samples=chosen + strangers, protocol=protocol)
    return trials


def _results_table(
    notebook: Notebook,
    name: str,
    caption: str,
    rows: list[str],
    protocols: list[str],
    results: Results,
) -> None:
    rates = [(protocol, rate) for protocol in protocols for rate in ("rank1", "accuracy")]
    times = ("enroll_seconds", "probe_ms")
    figures = {key: result.metrics() for key, result in results.items() if key[0] in rows}
    first = figures[rows[0], "degraded"]
    notebook.table(
        name,
        caption,
        ["method", *(f"{p} {rate}, %" for p, rate in rates), "enrol time", "probe time"],
        [
            [
                row,
                *(percent(figures[row, protocol][rate]) for protocol, rate in rates),
                *(f"{figures[row, 'degraded'][time] / first[time]:.2f}" for time in times),
            ]
            for row in rows
        ],
    )


def _template(result: Result, sample: Sample) -> torch.Tensor:
    model = result.gallery.model
    return model.encode(
        frame(sample.read().pixels, model.size)[None].to(model.templates.device) / 255
    )


@torch.no_grad()
def _table_1(result: Result, protocol: str) -> list[list[str]]:
    model: Any = result.gallery.model
    people, pairs = result.gallery.people, []
    probes = [
        s
        for s, o in zip(result.probes, result.outcomes, strict=True)
        if o.enrolled and o.score is not None and not o.repeat
    ]
    for sample in probes[:: len(probes) // 200 + 1]:
        measures = model.correlator(_template(result, sample))[0][0]
        own = model.labels == people.index(sample.person)
        pairs.append(torch.stack([m[m[:, 2].argmax()] for m in (measures[own], measures[~own])]))
    means = torch.stack(pairs).mean(0)
    return [
        [protocol, pair, f"{m[0]:.3f}", f"{m[1]:.3f}"]
        for pair, m in zip(("authentic", "impostor"), means, strict=True)
    ]


@torch.no_grad()
def _planes(result: Result) -> Figure:
    model: Any = result.gallery.model
    impostor = int(
        (10 * (model.labels != model.labels[0]) + (model.views == model.views[0])).argmax()
    )
    figure = Figure((10.4, 4), layout="constrained")
    for place, (title, reference) in enumerate([("Authentic", 0), ("Impostor", impostor)], 1):
        plane = model.correlator.plane(model.templates[0], reference)[0].cpu().numpy()
        down, across = np.meshgrid(*(np.arange(n) - n // 2 for n in plane.shape), indexing="ij")
        axes: Any = figure.add_subplot(1, 2, place, projection="3d")
        axes.plot_surface(across, down, plane, cmap="viridis", vmin=-0.3, vmax=1)
        axes.set(
            title=f"{title}: peak {plane.max():.2f}",
            zlim=(-0.4, 1),
            xlabel="shift across",
            ylabel="shift down",
        )
    return figure


def _thresholds(results: Results, protocols: list[str]) -> Figure:
    figure, axes = plots.panels(1, 2, sharey=True)
    for one, name, top, unit in zip(
        axes, (LITERAL, OURS), (1.0, 8.0), ("raw output", "calibrated score"), strict=True
    ):
        thresholds = np.linspace(0, top, 101)
        for protocol in protocols:
            outcomes = results[name, protocol].outcomes
            one.plot(thresholds, 100 * metrics.accuracy_at(outcomes, thresholds), label=protocol)
        one.axvline(outcomes[0].threshold, color="black", linestyle="--", linewidth=1)
        one.set(title=name, xlabel=f"threshold on the {unit}", ylabel="accuracy, %")
    axes[1].legend(frameon=False)
    return figure


def _sizes(results: Results, sizes: list[int], measures: list[str]) -> Figure:
    figure, axes = plots.panels(1, 2)
    for one, rate in zip(axes, ("accuracy", "rank1"), strict=True):
        for name, marker in zip(measures, "os^v", strict=True):
            values = [metrics.mean_rate(results[name, f"{n} people"].outcomes, rate) for n in sizes]
            one.plot(sizes, 100 * np.array(values, float), marker=marker, label=name)
        one.set(xlabel="people enrolled", ylabel=f"{rate}, %")
    axes[1].legend(frameon=False)
    return figure


def _degradations(result: Result) -> Figure:
    kinds = ["clean", *NOISES, *SCALES]
    groups = metrics.grouped(result.outcomes, lambda o: o.extras["degradation"])
    pixels = result.enrolled[0][len(result.enrolled[0]) // 2].read().pixels
    figure, axes = plots.panels(2, 5, (2.05, 2.4))
    for one in axes:
        one.set_axis_off()
    for one, kind in zip(axes, kinds, strict=False):
        one.imshow(degrade(pixels, kind, (0,)))
        one.set_title(
            f"{kind}\n{percent(metrics.mean_rate(groups.get(kind, []), 'accuracy'), 1)}%",
            fontsize=10,
        )
    return figure
