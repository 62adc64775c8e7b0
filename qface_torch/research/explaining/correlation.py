"""The steps of Wong et al. (2013), under that paper's equation numbers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from torch import Tensor

from ...quaternion import modulus
from ...recognition import Explanation
from .panels import (
    FONT,
    PALE,
    Panel,
    Section,
    Table,
    as_pixels,
    colour_of,
    compared,
    heat,
    legend,
    role_of,
    short_name,
)

PAPER = "Wong, Lee, Loo and Lock (2013)"
DECISION = "Eq. 38–40"
MEASURE_NAMES = ("PSR", "p", "peak")  # in the order of the correlator's measures
SPECTRUM_RANGE = 1e-4  # of the highest modulus: the least that a spectrum's colours tell apart
MOST_TABULATED = 6  # references


def sections(why: Explanation) -> Iterator[Section]:
    """Those that ``why`` has the tensors for."""
    if "plane" in why:
        yield from (_image(why), _filters(why), _planes(why))
    if "measures" in why:
        yield _memberships(why)


def _pairs(why: Explanation) -> list[tuple[int, int]]:
    """For each person compared, their label and their reference's place among those measured."""
    return [(int(why["labels"][place]), place) for place in why["pairs"].tolist()]


def _spectrum(spectrum: Tensor) -> np.ndarray:
    size = torch.fft.fftshift(modulus(spectrum))
    return heat((size + SPECTRUM_RANGE * size.max() + torch.finfo().tiny).log())


def _image(why: Explanation) -> Section:
    image, scale = why["zoomed"][0], float(why["scales"][why["pairs"][0]])
    reach = float(image.abs().max()) or 1
    whole = as_pixels(image[1:], stretch=True)
    plain = torch.equal(why["crop"], why["template"])
    parts = "R·i + G·j + B·k" if plain else "The three preprocessed channels are i, j and k."
    panels = [Panel("Quaternion image", "Eq. 1, 13, 24", whole, parts, key=True)]
    for part, unit in zip(image[1:], "ijk", strict=True):
        panels.append(Panel(f"Its {unit} part", "Eq. 13", as_pixels(part[None] / reach / 2 + 0.5)))
    note = "Log modulus; low frequencies are central."
    panels.append(Panel("Spectrum", "Eq. 14–18, 25", _spectrum(why["spectrum"][0]), note, key=True))
    return Section(
        "The quaternion image and its spectrum",
        f"Each pixel is a pure quaternion. This is the probe as it met the best match's filter: "
        f"{image.shape[2]}×{image.shape[1]} pixels, zoomed by {scale:.3g}, less its mean. "
        "The correlator multiplies the ordinary spectra of the three parts, which hold the same "
        "information as this two-sided transform.",
        panels,
    )


def _filters(why: Explanation) -> Section:
    panels = []
    for pair, (label, _) in enumerate(_pairs(why)):
        who, source = role_of(why, label), "Eq. 21–23"
        panels += [
            Panel("Reference", "Eq. 13", as_pixels(why["enrolled"][pair]), who),
            Panel("Filter", source, as_pixels(why["filter"][pair, 1:], True), who, key=not pair),
            Panel("Its spectrum", source, _spectrum(why["filter_spectrum"][pair]), who),
        ]
    return Section(
        "The filters",
        "Every enrolled photo has a filter, which weakens the frequencies that all faces share. "
        "These are of the references that gave each person's output.",
        panels,
    )


def _planes(why: Explanation) -> Section:
    panels = []
    for pair, (label, place) in enumerate(_pairs(why)):
        note = f"The probe is zoomed by {why['scales'][place]:.3g}. Brighter is higher."
        draw = partial(_draw_plane, why=why, pair=pair)
        source = "Eq. 11, 12, 19, 26"
        panels.append(Panel(f"Plane: {role_of(why, label)}", source, draw, note, key=True))
    note = "The row of each plane that holds its peak. The sidelobe is shaded."
    panels.append(Panel("Through the peaks", "Eq. 12", partial(_draw_rows, why=why), note))
    text = (
        "The real part of the correlation (Eq. 19, 26), at each shift of the probe. The cross is "
        "the peak, and the sidelobe lies between the two squares. PSR (Eq. 12) is the peak's "
        "height over the sidelobe, in standard deviations. p (Eq. 11) is the real part's share of "
        "the peak: 1 if the colours agree."
    )
    if len(why["pairs"]) < len(compared(why)):
        text += f" {why.rival} has no plane, since none of their photos was shortlisted."
    return Section("The correlation planes", text, panels)


def _shifts(length: int) -> np.ndarray:
    return np.arange(length) - length // 2


def _draw_plane(axes: Axes, why: Explanation, pair: int) -> None:
    planes, (row, column) = why["plane"][:, 0], why["shift"][pair].tolist()
    down, across = map(_shifts, planes.shape[1:])
    edges = (across[0] - 0.5, across[-1] + 0.5, down[-1] + 0.5, down[0] - 0.5)
    limits = float(planes.min()), float(planes.max())  # shared, so that the planes compare
    axes.imshow(planes[pair].numpy(), "magma", vmin=limits[0], vmax=limits[1], extent=edges)
    for side in why["sidelobe"].tolist():
        corner = (column - side / 2, row - side / 2)
        axes.add_patch(Rectangle(corner, side, side, fill=False, edgecolor="#22d3ee"))
    axes.plot(column, row, "+", color="black")
    axes.set(xlabel="shift across, pixels", ylabel="shift down")
    _, p, peak = why["measures"][why["pairs"][pair]].tolist()
    axes.set_title(f"peak {peak:.3f}, PSR {why['psr'][pair]:.2f}, p {p:.3f}", fontsize=FONT, pad=4)


def _draw_rows(axes: Axes, why: Explanation) -> None:
    height, width = why["plane"].shape[2:]
    for pair, (label, _) in enumerate(_pairs(why)):
        row, column = why["shift"][pair].tolist()
        values = why["plane"][pair, 0, row + height // 2].roll(-column).numpy()
        axes.plot(_shifts(width), values, color=colour_of(why, label), label=short_name(why, label))
    outer, inner = (why["sidelobe"] / 2).tolist()
    for side in -1, 1:
        axes.axvspan(side * inner, side * outer, color=PALE, alpha=0.3, linewidth=0)
    axes.set(xlabel="pixels from the peak", ylabel="correlation")
    legend(axes)


def _memberships(why: Explanation) -> Section:
    note = "A dot for each reference that was measured. An exact match is at (1, 1)."
    panels = [Panel("PSR and p", "Eq. 11, 12", partial(_draw_measures, why=why), note)]
    text = "PSR is divided by the reference's own, so that every measure is 1 for an exact match."
    if "g" in why:
        draw = partial(_draw_memberships, why=why)
        note = "The membership of each measure, and their product G."
        panels.append(Panel("Memberships", "Eq. 28–30, 33–35", draw, note))
        text += (
            " Each measure has a Gaussian membership about 1, and G is their product. The weights "
            "X⁻¹ turn all the references' G into outputs Y (Eq. 31, 32, 36, 37), and a person's "
            "raw score is their highest Y (Eq. 38)."
        )
    text += " The table has a row for each of the leading references."
    return Section("PSR, p and the fuzzy layer", text, panels, _table(why))


def _table(why: Explanation) -> Table:
    """The references that decided, and then the others that match best."""
    columns = dict(zip(MEASURE_NAMES, why["measures"].T, strict=True))
    columns |= {name.upper(): why[name] for name in ("g", "y") if name in why}
    strongest = columns.get("G", columns["peak"]).argsort(descending=True)[:MOST_TABULATED]
    places = list(dict.fromkeys(why["pairs"].tolist() + strongest.tolist()))[:MOST_TABULATED]
    rows = [
        [
            why.people[why["labels"][place]],
            *(_number(x[place]) for x in columns.values()),
        ]
        for place in places
    ]
    return Table(["person", *columns], rows)


def _number(value: Tensor) -> str:
    """With a true minus sign, since a narrow table breaks its lines at a hyphen."""
    return f"{value:.3g}".replace("-", "−") if value.isfinite() else "–"


def _draw_measures(axes: Axes, why: Explanation) -> None:
    psr, p = why["measures"].T.numpy()[:2]
    axes.plot(psr, p, ".", color=PALE, label="others")
    for label in compared(why):
        theirs = (why["labels"] == label).numpy()
        colour, name = colour_of(why, label), short_name(why, label)
        axes.plot(psr[theirs], p[theirs], "o", color=colour, markersize=5, label=name)
    axes.plot(1, 1, "+", color="black")
    axes.set(xlabel="PSR over the reference's own", ylabel="p")
    legend(axes)


def _draw_memberships(axes: Axes, why: Explanation) -> None:
    names = [*(MEASURE_NAMES[measure] for measure in why["measures_used"].tolist()), "G"]
    pairs, width = _pairs(why), 0.42
    for pair, (label, place) in enumerate(pairs):
        heights = [*why["memberships"][place].tolist(), float(why["g"][place])]
        places = np.arange(len(names)) + width * (pair - (len(pairs) - 1) / 2)
        colour, name = colour_of(why, label), short_name(why, label)
        bars = axes.bar(places, heights, width, color=colour, label=name)
        axes.bar_label(bars, fmt="%.2f", fontsize=FONT - 2.5)
    axes.set_xticks(range(len(names)), names)
    axes.set(ylim=(0, 1.12), ylabel="membership")
    legend(axes)
