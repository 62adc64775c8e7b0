"""The steps of Bozorgtabar et al. (2012), under that paper's equation numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from ...recognition import Explanation
from ..evaluation import plots
from .panels import (
    FONT,
    MOST_RANKED,
    PALE,
    Panel,
    Section,
    as_pixels,
    colour_of,
    compared,
    heat,
    leaders,
    legend,
    ranking,
    short_name,
)

PAPER = "Bozorgtabar, Azami and Noorian (2012)"
# For each image on the way to the features: its stage, the paper's class there, a title, a source.
LIGHTING = {
    "truncated": ("truncation", "HistogramTruncation", "Truncated", "Section 2"),
    "filtered": ("homomorphic", "Homomorphic", "Homomorphic filter", "Eq. 1–5"),
}
BINS = 48
FISHER_FACES_SHOWN = 6
MOST_PHOTOS = 10  # of each person, whose memberships are shown


def sections(why: Explanation) -> Iterator[Section]:
    """Those that ``why`` has the tensors for."""
    if "grey" in why:
        yield _lighting(why)
    if "fisher_faces" in why and why["fisher_faces"].ndim == 4:
        yield _fisher_faces(why["fisher_faces"])
    if "projection" in why:
        yield from (_space(why), _outputs(why))


def _lighting(why: Explanation) -> Section:
    steps = {"grey": ("Grey", "the input")}
    text = (
        "Truncation clips both ends of the histogram, and stretches the rest. The homomorphic "
        "filter weakens the slow changes of brightness, which are mostly the light. "
        "An image whose values pass 0 or 1 is stretched to be shown; its histogram is not."
    )
    for name, (stage, papers, title, source) in LIGHTING.items():
        if name not in why:
            text += f" This model skips the {stage} stage."
        elif (kind := why.stages.get(stage, papers)) == papers:
            steps[name] = title, source
        else:
            steps[name] = kind, f"in place of {source}"
            text += f" This model's {stage} stage is {kind}."
    images, histograms = [], []
    for name, (title, source) in steps.items():
        images.append(Panel(title, source, as_pixels(why[name]), key=name != "grey"))
        draw = partial(_draw_histogram, image=why[name])
        histograms.append(Panel(f"{title}: histogram", source, draw))
    return Section("Taking the lighting out", text, images + histograms)


def _draw_histogram(axes: Axes, image: Tensor) -> None:
    values = image.flatten().numpy()
    counts, edges = np.histogram(values, BINS, (min(0, values.min()), max(1, values.max())))
    axes.stairs(100 * counts / len(values), edges, fill=True, color=plots.GREY)
    axes.set(xlabel="value", ylabel="pixels, %")


def _fisher_faces(faces: Tensor) -> Section:
    signed = faces.shape[1] == 1
    maps = faces[:, 0] if signed else torch.linalg.vector_norm(faces, dim=1)
    panels = [
        Panel(f"Fisher face {n + 1}", "Eq. 12, 13", heat(face, signed), key=not n)
        for n, face in enumerate(maps[:FISHER_FACES_SHOWN])
    ]
    text = "The leading axes of LDA, taken back through PCA. " + (
        "Red pixels raise a face's coordinate on that axis, and blue ones lower it."
        if signed
        else f"The features have {faces.shape[1]} channels, so each picture shows the length of "
        "the weights over them: the brighter a place, the more it counts."
    )
    return Section("The Fisher faces", text, panels)


def _space(why: Explanation) -> Section:
    axes = len(why["projection"])
    note = "Each dot is an enrolled photo, or its mirror image if the model uses those. " + (
        f"These are the first 2 of {axes} axes."
        if axes > 1
        else "With one axis, every face is at ±1."
    )
    draw = partial(_draw_plane, why=why)
    panels = [Panel(f"The {_lda(why)} plane", "Eq. 12, 13", draw, note, key=True)]
    text = "Each face is projected on those axes, and scaled to a length of 1."
    if axes > 2:
        note = "The same dots, by their cosine with each person's mean over all the axes."
        panels.append(Panel("Toward two people", "Eq. 13", partial(_draw_pair, why=why), note))
    if "lda_memberships" in why:
        note = "A column for each photo or mirror image, from 0 (white) to 1 (dark)."
        draw = partial(_draw_memberships, why=why)
        panels.append(Panel("Fuzzy memberships", "Eq. 6–8", draw, note, named=True))
        text += (
            " The axes come from the enrolled photos' memberships (Eq. 9–11): a photo belongs "
            "partly to whoever its nearest neighbours are of. A probe has none."
        )
    return Section(_lda(why), text, panels)


def _lda(why: Explanation) -> str:
    return "Fuzzy LDA" if "lda_memberships" in why else "LDA"


def _scatter(axes: Axes, why: Explanation, enrolled: Tensor, probe: Tensor) -> None:
    """``enrolled`` is ``(N, 2)``, and ``probe`` is ``(2,)``."""
    axes.plot(*enrolled.T.numpy(), ".", color=PALE, markersize=4)
    for label in compared(why):
        theirs = enrolled[why["labels"] == label].T.numpy()
        colour, name = colour_of(why, label), short_name(why, label)
        axes.plot(*theirs, "o", color=colour, markersize=4, label=name)
    axes.plot(*probe.tolist(), "*", color="black", markersize=12, mec="white", label="probe")
    legend(axes)


def _draw_plane(axes: Axes, why: Explanation) -> None:
    first_two = torch.eye(len(why["projection"]), 2)
    _scatter(axes, why, why["enrolled_projections"] @ first_two, why["projection"] @ first_two)
    axes.set(xlabel="axis 1", ylabel="axis 2")
    if len(first_two) == 1:
        axes.set(yticks=[], ylabel="")


def _draw_pair(axes: Axes, why: Explanation) -> None:
    enrolled, labels = why["enrolled_projections"], compared(why)
    means = torch.stack([enrolled[why["labels"] == label].mean(0) for label in labels])
    toward = torch.nn.functional.normalize(means).T
    _scatter(axes, why, enrolled @ toward, why["projection"] @ toward)
    across, up = (f"cosine with {short_name(why, label)}" for label in labels)
    axes.set(xlabel=across, ylabel=up)


def _draw_memberships(axes: Axes, why: Explanation) -> None:
    people = compared(why)
    photos = [(why["labels"] == label).nonzero()[:MOST_PHOTOS, 0] for label in people]
    memberships = why["lda_memberships"][torch.cat(photos)]
    totals = memberships.sum(0)
    shown = [n for n in dict.fromkeys(people + leaders(why, totals)) if totals[n]][:MOST_RANKED]
    cells = memberships[:, shown].T.numpy()
    axes.pcolormesh(cells, cmap="Greens", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    axes.invert_yaxis()
    axes.set_yticks(np.arange(len(shown)) + 0.5, [short_name(why, label) for label in shown])
    counts = np.array([len(rows) for rows in photos])
    axes.set_xticks(counts.cumsum() - counts / 2, [short_name(why, n) for n in people])
    axes.axvline(counts[0], color="black", linewidth=1)
    axes.tick_params(length=0)
    axes.set_xlabel("photos of")
    axes.set_title("membership in each person", fontsize=FONT, pad=3)


def _outputs(why: Explanation) -> Section:
    checked = "candidates" in why
    if "network" in why:
        title, source = "The network's outputs", "Eq. 14, 15"
        draw = ranking(why, why["network"].sigmoid(), "output, after its logistic", labelled=True)
        text = "The network has an output for each person."
        text += "" if checked else " The raw score is that output before its logistic."
    else:
        title, source = "Nearest neighbour", "in place of Eq. 14, 15"
        draw = ranking(why, why["nearest"], "likeness of their nearest photo")
        text = "This model has no network, so a person's output comes from their nearest photo."
    if checked:
        text += (
            f" The {len(why['candidates'])} highest only nominate candidates. Their photos are "
            "then correlated with the probe, which is not in the paper, and that gives the scores."
        )
    return Section(title, text, [Panel(title, source, draw, key="network" in why, named=True)])
