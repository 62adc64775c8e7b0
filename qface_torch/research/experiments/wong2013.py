"""The tables and figures of Wong, Lee, Loo and Lock, Informatica 37 (2013)."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from ...basics.errors import require, warn
from ...data.samples import Sample
from ...nn.nmf import largest_rank
from ..config import preset
from ..degradations import NOISES, SCALES, degrade
from ..evaluation import metrics, plots
from ..evaluation.results import Result
from ..evaluation.runs import Trial
from ..evaluation.summary import LABELS, Figures, faces, facts
from ..evaluation.tables import MISSING, Estimate
from .notebook import Model, Notebook, Plan, Results, changed

TITLE = "Wong et al. (2013)"
OURS = "quaternion_fuzzy"
LITERAL = "quaternion_fuzzy, as in the paper"
PAPER_THRESHOLD = 0.6
PAPER_RANK = largest_rank(7, 180)  # views and people
TABLE_1_PROBES = 200
GALLERY_SIZES = (10, 30, 90)
RATES = (
    "In percent, with 95% intervals: rank1 is known faces whose best match is right, and accuracy "
    "is all faces answered rightly."
)

# The paper's own figures, for the rows here that stand for its methods.
OTHER_DATA = (
    "The paper's figures are from other data: its own probes from the MPIK heads, with noise of "
    "strengths that it does not give. Compare the order of the rows, not the values."
)
PAPER_TABLE_1 = {"authentic": (1.0, 0.7905), "impostor": (0.7894, 0.5083)}  # PSR, p-value
PAPER_TABLE_2 = {  # accuracy in percent, relative times to enrol and to classify
    OURS: (92.06, 1.0, 1.0),
    LITERAL: (92.06, 1.0, 1.0),
    "nmf, rank 6": (80.18, 2.76, 1.39),
    "bdnmf, rank 6": (83.37, 3.51, 1.55),
    "gabor": (86.13, 1.36, 1.20),
}
PAPER_FIGURE_9 = {  # accuracy in percent, with 10 and 200 people
    "G": (99.73, 98.21),
    "PSR alone": (99.62, 97.73),
    "p alone": (99.50, 97.04),
}


def run(notebook: Notebook, trial: Trial, model: Model) -> Result:
    """Fill ``notebook``, and return the run of ``model`` under the protocol of ``trial``."""
    require(model["name"] == OURS, f"experiment=wong2013 is for model={OURS}, not {model['name']}")
    trials = _trials(trial)
    methods = _methods(model)
    filters = _filters(model)
    departures = _departures(model)
    plan: Plan = {}
    for protocol, one in trials.items():
        plan |= {(name, protocol): (one, m) for name, m in (methods | filters | departures).items()}
        raw = replace(one, calibrate=False, threshold=PAPER_THRESHOLD)
        plan[LITERAL, protocol] = (raw, methods[LITERAL])
        plan["threshold 0.6", protocol] = (raw, model)
    sizes = _smaller_trials(trials["degraded"])
    measures = _measures(model)
    plan |= {
        (name, f"{n} people"): (t, m) for n, t in sizes.items() for name, m in measures.items()
    }
    results = notebook.run_all(plan)

    protocols = list(trials)
    notebook.page.paragraph(
        "Under degraded, the paper's protocol, known people's probes are their enrolled photos, "
        "some with noise or rescaled. Under holdout, they are photos that were never enrolled."
    )
    for other in set(protocols) - {trial.protocol.name}:
        notebook.page.paragraph(
            f"The counts above are for {trial.protocol.name}. "
            f"Under {other}: {_tested(results[OURS, other])}"
        )
    _beside_the_paper(notebook, results)
    _table_1(notebook, results, protocols)
    for name, caption, rows in [
        (
            "Table 2: all methods",
            "Every method here, at the paper's rank and at a fair one.",
            methods,
        ),
        ("Filters", "Each is built for one reference, or from all of a person's.", filters),
        (
            "Departures from the paper",
            "Our defaults, with one departure undone in each row.",
            [OURS, *departures, "threshold 0.6"],
        ),
    ]:
        _results_table(notebook, name, caption, list(rows), protocols, results)
    notebook.figure(
        "Figures 6 and 7: correlation planes",
        "The real plane of an enrolled photo with its own filter, and with another person's.",
        _planes(results[OURS, "degraded"]),
    )
    notebook.figure(
        "Figure 8: accuracy against threshold",
        "The paper chose 0.6 from its own such curve. No threshold here was chosen that way.",
        _thresholds(results, protocols),
    )
    notebook.figure(
        "Figure 9: accuracy against gallery size",
        "The degraded protocol, with the same strangers at every size. Bars are 95% intervals.",
        _sizes(results, list(sizes), list(measures)),
    )
    _sizes_table(notebook, results, list(sizes), list(measures))
    notebook.figure(
        "Figure 10: the degradations",
        "Over each, the accuracy of our defaults, in percent, with its 95% interval.",
        _degradations(results[OURS, "degraded"]),
    )
    return results[OURS, trial.protocol.name]


def _tested(result: Result) -> str:
    told = facts(result.metrics())
    return f"enrolled {told['Enrolled']}. Probes: {told['Probes']}. {faces(result.gallery)}."


def _trials(trial: Trial) -> dict[str, Trial]:
    """The degraded protocol and, if anyone has two photos, holdout with as many strangers."""
    degraded = replace(trial.protocol, name="degraded", train_per_person=None)
    holdout = replace(trial.protocol, name="holdout")
    people = {sample.person for sample in trial.samples}
    require(len(people) > 2, "experiment=wong2013 needs at least three people")
    if not any(sample.split for sample in trial.samples):
        known = {s.person for s in degraded.split(trial.samples, trial.seed).enrolled}
        holdout = replace(holdout, strangers=len(people - known))
    trials = {"degraded": replace(trial, protocol=degraded)}
    if len(trial.samples) > len(people):
        holdout.split(trial.samples, trial.seed)  # refuse a bad setting before any work
        trials["holdout"] = replace(trial, protocol=holdout)
    else:
        warn("nobody has a second photo, so only the degraded protocol is run")
    return trials


def _methods(model: Model) -> dict[str, Model]:
    methods = {OURS: model, LITERAL: preset("quaternion_fuzzy_paper")}
    for name in ("nmf", "bdnmf", "colour_pca"):
        fair = preset(name)
        for rank in (PAPER_RANK, fair["rank"]):
            methods[f"{name}, rank {rank}"] = changed(fair, rank=rank)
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
        "fixed damping": changed(model, fuzzy={"adaptive": False}),
        "plain inverse": changed(model, fuzzy={"ridge": 0.0, "direct": 0.0, "adaptive": False}),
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
    for size in sorted({min(n, len(people)) for n in (*GALLERY_SIZES, len(people))}):
        chosen = [replace(s, split="train") for s in enrolled if s.person in people[:size]]
        trials[size] = replace(trial, samples=chosen + strangers, protocol=protocol)
    return trials


def _beside_the_paper(notebook: Notebook, results: Results) -> None:
    first = results[OURS, "degraded"].metrics()
    rows = []
    for name, (accuracy, *times) in PAPER_TABLE_2.items():
        figures = results[name, "degraded"].metrics()
        row = [name, _estimate(figures, "accuracy"), f"{accuracy:.2f}"]
        for ours, theirs in zip(_relative_times(figures, first), times, strict=True):
            row += [ours, f"{theirs:.2f}"]
        rows.append(row)
    titles = ("accuracy, %", "enrol time", "probe time")
    notebook.table(
        "Beside the paper",
        "The paper's Table 2 under its protocol: all faces answered rightly, with 95% intervals, "
        f"and times relative to the first row. {OTHER_DATA}",
        ["method", *(column for title in titles for column in _ours_and_theirs(title))],
        rows,
    )


def _ours_and_theirs(title: str) -> tuple[str, str]:
    return f"our {title}", f"paper's {title} (other data)"


def _estimate(figures: Figures, rate: str) -> Estimate:
    return Estimate(figures[rate], figures["intervals"][rate])


def _relative_times(figures: Figures, first: Figures) -> list[str]:
    return [f"{figures[time] / first[time]:.2f}" for time in ("enroll_seconds", "probe_ms")]


def _results_table(
    notebook: Notebook,
    name: str,
    caption: str,
    rows: list[str],
    protocols: list[str],
    results: Results,
) -> None:
    rates = [(protocol, rate) for protocol in protocols for rate in ("rank1", "accuracy")]
    first = results[rows[0], "degraded"].metrics()
    notebook.table(
        name,
        f"{caption} {RATES} Times are relative to the first row, under the degraded protocol.",
        ["method", *(f"{p} {rate}, %" for p, rate in rates), "enrol time", "probe time"],
        [
            [
                row,
                *(_estimate(results[row, protocol].metrics(), rate) for protocol, rate in rates),
                *_relative_times(results[row, "degraded"].metrics(), first),
            ]
            for row in rows
        ],
    )


def _sizes_table(
    notebook: Notebook, results: Results, sizes: list[int], measures: list[str]
) -> None:
    theirs = [f"paper's {size} people (other data)" for size in (10, 200)]
    notebook.table(
        "Accuracy against gallery size",
        f"All faces answered rightly, in percent, with 95% intervals. {OTHER_DATA}",
        ["measure", *(f"{size} people" for size in sizes), *theirs],
        [
            [
                name,
                *(_estimate(results[name, f"{n} people"].metrics(), "accuracy") for n in sizes),
                *([f"{value:.2f}" for value in PAPER_FIGURE_9.get(name, ())] or [MISSING] * 2),
            ]
            for name in measures
        ],
    )


def _table_1(notebook: Notebook, results: Results, protocols: list[str]) -> None:
    rows = []
    for protocol in protocols:
        means = _mean_measures(results[OURS, protocol])
        for (pair, theirs), ours in zip(PAPER_TABLE_1.items(), means, strict=False):
            rows.append([protocol, pair, *(f"{value:.4f}" for value in (*ours[:2], *theirs))])
    theirs_titles = [_ours_and_theirs(title)[1] for title in ("PSR", "p-value")]
    notebook.table(
        "Table 1: PSR and p-value",
        f"Means over up to {TABLE_1_PROBES} probes, for the best reference of their own person "
        "and of others. The paper's figures are from other data: one pair of MPIK heads each.",
        ["protocol", "pair", "PSR over the reference's own", "p-value", *theirs_titles],
        rows,
    )


def _template(result: Result, sample: Sample) -> torch.Tensor:
    """Of the face that the run found in ``sample``."""
    pipeline = result.gallery.pipeline
    crop = pipeline.subject(sample)[0]
    assert crop
    return pipeline.encode([crop])


@torch.no_grad()
def _mean_measures(result: Result) -> list[list[float]]:
    """The correlator's mean measures for authentic and impostor pairs; none without probes."""
    model: Any = result.gallery.model
    people = result.gallery.people
    pairs = []
    probes = [
        s
        for s, o in zip(result.probes, result.outcomes, strict=True)
        if o.enrolled and o.score is not None and not o.repeat
    ]
    for sample in probes[:: len(probes) // TABLE_1_PROBES + 1]:
        measures = model.correlator(_template(result, sample))[0][0]
        own = model.labels == people.index(sample.person)
        pairs.append(torch.stack([m[m[:, 2].argmax()] for m in (measures[own], measures[~own])]))
    return torch.stack(pairs).mean(0).tolist() if pairs else []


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
        for protocol, style in zip(protocols, plots.styles(), strict=False):
            outcomes = results[name, protocol].outcomes
            accuracy = 100 * metrics.rates_at(outcomes, thresholds)["accuracy"]
            one.plot(thresholds, accuracy, label=protocol, **style)
        used = outcomes[0].threshold
        one.axvline(used, color="black", linestyle="--", linewidth=1, label="the threshold used")
        one.set(title=name, xlabel=f"threshold on the {unit}", ylabel="accuracy, %")
    plots.legend(figure)
    return figure


def _sizes(results: Results, sizes: list[int], measures: list[str]) -> Figure:
    figure, axes = plots.panels(1, 2)
    for one, rate in zip(axes, ("accuracy", "rank1"), strict=True):
        for name, marker, style in zip(measures, "os^v", plots.styles(), strict=False):
            runs = [results[name, f"{n} people"].metrics() for n in sizes]
            values = 100 * np.array([run[rate] for run in runs], float)
            bounds = 100 * np.array([run["intervals"][rate] or (None, None) for run in runs], float)
            bars = np.abs(bounds.T - values)
            one.errorbar(sizes, values, bars, marker=marker, capsize=3, label=name, **style)
        one.set(xlabel="people enrolled", ylabel=f"{LABELS[rate]}, %", xticks=sizes)
    plots.legend(figure)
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
        one.set_title(f"{kind}\n{Estimate.of(groups.get(kind, []), 'accuracy')}", fontsize=10)
    return figure
