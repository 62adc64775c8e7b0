"""What every model's explanation shows: the crop, the closest faces and the decision."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes

from ...recognition import Explanation
from ...store.faces import FaceRecord
from ..evaluation import plots
from .panels import PALE, Panel, Section, Table, as_pixels, legend, ranking

# The picture of an enrolled face, if one is at hand.
Pictures = Callable[[FaceRecord], np.ndarray | None]

RAREST_SHOWN = 1e-6  # share of strangers; a fitted tail says little beyond it
TAIL_POINTS = 200


def verdict(why: Explanation) -> str:
    """The answer in one sentence."""
    match = why.match
    if match.person is not None:
        return (
            f"Named {match.person}: the score, {match.score:.3g}, "
            f"is above the threshold of {match.threshold:.3g}."
        )
    return (
        f"Unknown: the best match is {match.best_match}, whose score, {match.score:.3g}, "
        f"is not above the threshold of {match.threshold:.3g}."
    )


def on_raw_scale(why: Explanation) -> str:
    """A sentence that joins the verdict's numbers to the plots', if their scales differ."""
    if not math.isfinite(why.raw_threshold) or why.raw_threshold == why.match.threshold:
        return ""
    raw = why["raw_scores"].max()
    return f"On the model's raw scale those are {raw:.3g} and {why.raw_threshold:.3g}."


def probe(why: Explanation, pictures: Pictures) -> Section:
    """The crop, beside the enrolled faces that are closest to it."""
    height, width = why["crop"].shape[1:]
    note = f"As the model saw it: {width}×{height} pixels."
    panels = [Panel("Probe", "the crop", as_pixels(why["crop"]), note, key=True)]
    if not torch.equal(why["crop"], why["preprocessed"]):
        stage, pixels = why.stages["preprocess"], as_pixels(why["preprocessed"])
        panels.append(Panel("After preprocess", stage, pixels, key=True))
    rows, missing = [], False
    for face, score in why.closest:
        rows.append([face.person, f"{score:.3g}", face.name])
        if (picture := pictures(face)) is None:
            missing = True
        else:
            key = face.person in (why.match.best_match, why.rival)
            panels.append(Panel(face.person, f"enrolled; score {score:.3g}", picture, key=key))
    text = "For each of the best people, the enrolled face that is most like the probe."
    if missing:
        text += " A face is not shown if it has no thumbnail and its photo cannot be found."
    table = Table(["person", "score", "closest photo"], rows, (0, 2))
    return Section("The probe and the closest enrolled faces", text, panels, table)


def decision(why: Explanation, source: str) -> Section:
    """The scores against the threshold, which is ``source`` in a paper, and against strangers'."""
    scores = ranking(why, why["raw_scores"], "raw score", why.raw_threshold)
    note = "The best person is named if their bar passes the dashed line."
    if not math.isfinite(why.raw_threshold):
        note = "Too few people are enrolled to set a threshold, so nobody is named."
    panels = [Panel("Scores and threshold", source, scores, note, key=True, named=True)]
    text = f"{verdict(why)} {on_raw_scale(why)}"
    if why.calibration:
        rarity = float(why.calibration(why["raw_scores"]).max())
        text += f" {_how_often(rarity)} would score so high, by this gallery's calibration."
        note = "The line is the tail that calibration fitted to this gallery."
        if "impostors" in why:
            note += " Each dot is an enrolled photo, scored with its own person left out."
        draw = partial(_draw_strangers, why=why)
        panels.append(Panel("Among strangers", "calibration", draw, note))
    return Section("The decision", text, panels)


def _how_often(rarity: float) -> str:
    """In words, one stranger in 10^``rarity``."""
    if rarity < math.log10(2):
        return "Many strangers"
    if rarity > -math.log10(RAREST_SHOWN):
        return f"Under one stranger in {1 / RAREST_SHOWN:,.0f}"
    return f"About one stranger in {float(f'{10**rarity:.2g}'):,.0f}"


def _draw_strangers(axes: Axes, why: Explanation) -> None:
    assert why.calibration
    tail, raw = why.calibration, float(why["raw_scores"].max())
    rarest = -math.log10(RAREST_SHOWN)
    rarities = np.linspace(0, rarest, TAIL_POINTS)
    axes.plot([tail.raw_score(r) for r in rarities], rarities, color=plots.GREY, label="tail")
    if "impostors" in why:
        scores = why["impostors"].sort(descending=True).values.numpy()
        shares = np.arange(1, len(scores) + 1) / len(scores)
        axes.plot(scores, -np.log10(shares), ".", color=PALE, zorder=1, label="impostors")
    axes.axvline(raw, color=plots.BLUE, linewidth=2, label="probe")
    axes.set_yticks([0, 2, 4, 6], ["1", "10⁻²", "10⁻⁴", "10⁻⁶"])
    axes.set(xlabel="best raw score", ylabel="share of strangers above it", ylim=(rarest, -0.3))
    axes.axvline(why.raw_threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    legend(axes)
