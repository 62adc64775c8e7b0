"""The study of Bozorgtabar, Azami and Noorian, JSIP 3(1) (2012)."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...basics.errors import require
from ...nn.resample import to_grey
from ..config import preset
from ..evaluation import metrics, plots
from ..evaluation.paired import paired_difference
from ..evaluation.results import Result
from ..evaluation.runs import Trial
from ..evaluation.summary import span
from ..evaluation.tables import Estimate, percent
from .notebook import Model, Notebook, Plan, changed

TITLE = "Bozorgtabar et al. (2012)"
PAPER = "the paper's pipeline"
RANK1 = "The share of known faces whose best match is right (rank1), in percent"


def run(notebook: Notebook, trial: Trial, model: Model) -> Result:
    require(
        all(model.get(stage) for stage in ("truncation", "homomorphic", "network")),
        "experiment=bozorgtabar2012 needs a flda_ffnn model with all of its stages",
    )
    base = PAPER if model["name"] == "flda_ffnn_paper" else model["name"]
    # Only rank1 is asked for, which no threshold affects.
    closed = replace(trial, calibrate=False, threshold=0.0)
    strong = preset("flda_ffnn_harsh")["homomorphic"]
    tables: dict[str, dict[str, Model]] = {
        "Preprocessing": {
            "no truncation": changed(model, truncation=None),
            "no homomorphic filter": changed(model, homomorphic=None),
            "neither": changed(model, truncation=None, homomorphic=None),
            "a strong homomorphic filter": changed(model, homomorphic=strong),
        },
        "Fuzzy against crisp LDA": {
            "crisp LDA": changed(model, lda={"neighbours": 0}),
            "no shrinkage": changed(model, lda={"shrinkage": 0.0}),
            "150 components, no shrinkage": changed(
                model, pca={"components": 150}, lda={"shrinkage": 0.0}
            ),
        },
        "FFNN against nearest neighbour": {
            "nearest neighbour": changed(model, network=None),
            "FFNN without input noise": changed(model, network={"noise": 0.0}),
            "our default flda_ffnn": preset("flda_ffnn"),
        },
    }
    plan: Plan = {(base, ""): (trial, model)}
    plan |= {(name, ""): (closed, m) for table in tables.values() for name, m in table.items()}
    curves = {
        base: model,
        "crisp LDA, nearest neighbour": changed(model, network=None, lda={"neighbours": 0}),
    }
    counts = _counts(trial)
    for count in counts:
        fewer = replace(closed, protocol=replace(trial.protocol, train_per_person=count))
        plan |= {(name, f"{count} each"): (fewer, m) for name, m in curves.items()}
    results = notebook.run_all(plan)

    main = results[base, ""]
    notebook.figure(
        "The preprocessing stages",
        "One enrolled photo after each stage, over its histogram.",
        _stages(main),
    )
    for name, table in tables.items():
        notebook.table(
            name,
            f"{RANK1}. Each row changes the first. Differences are paired, probe by probe; "
            "p is from an exact test that counts each person once.",
            ["variant", "rank1, %", "95% interval", "difference"],
            [_row(row, results[row, ""], main) for row in (base, *table)],
        )
    if counts:
        rates = {
            n: [Estimate.of(results[n, f"{c} each"].outcomes, "rank1") for c in counts]
            for n in curves
        }
        rows = [[name, *values] for name, values in rates.items()]
        notebook.table(
            "Images per person",
            f"{RANK1}, with 95% intervals.",
            ["variant", *map(str, counts)],
            rows,
        )
        notebook.figure(
            "Accuracy against images per person", "The table above, drawn.", _curve(counts, rates)
        )
    else:
        notebook.page.paragraph(
            "Images per person are not varied, since this data set has its own split."
        )
    return main


def _counts(trial: Trial) -> list[int]:
    if any(sample.split for sample in trial.samples):
        return []
    return list(range(1, min(10, max(Counter(s.person for s in trial.samples).values()))))


def _row(name: str, result: Result, main: Result) -> list[str]:
    paired = result is not main and paired_difference(result.outcomes, main.outcomes, "rank1")
    return [
        name,
        percent(metrics.mean_rate(result.outcomes, "rank1")),
        span(metrics.interval(result.outcomes, "rank1")),
        str(paired or ""),
    ]


def _stages(result: Result) -> Figure:
    model: Any = result.gallery.model
    crops = (result.gallery.pipeline.subject(sample)[0] for sample in result.enrolled[0])
    images = [to_grey(next(filter(None, crops)).pixels / 255)]
    for stage in (model.truncation, model.homomorphic):
        images.append(stage(images[-1]))
    figure, axes = plots.panels(2, 3, (3.4, 2.5))
    titles = ("Original", "Histogram truncated", "Homomorphic filter")
    for top, bottom, image, title in zip(axes[:3], axes[3:], images, titles, strict=True):
        top.imshow(image[0], cmap="gray", vmin=min(0, image.min()), vmax=1)
        top.set_title(title)
        top.set_axis_off()
        bottom.hist(image.flatten(), 48, color=plots.BLUE)
        bottom.set(xlabel="brightness", ylabel="pixels")
    return figure


def _curve(counts: list[int], rates: dict[str, list[Estimate]]) -> Figure:
    figure, (axes,) = plots.panels(1, 1)
    for (name, values), style in zip(rates.items(), plots.styles(), strict=False):
        found = 100 * np.array([value.rate for value in values], float)
        axes.plot(counts, found, marker="o", label=name, **style)
    axes.set(xlabel="images per person", ylabel="best match right (rank1), %", xticks=counts)
    plots.legend(figure)
    return figure
