"""A run's figures, in words and table cells."""

from collections.abc import Mapping
from typing import Any

from ...basics.text import counted
from ...gallery import Gallery
from .tables import percent as percent

Figures = Mapping[str, Any]  # the contents of metrics.json

STANDIN = (
    "These are rendered stand-in heads: they show speed and plumbing, not accuracy on faces. "
    "For real MPIK images, add dataset.root=FOLDER."
)
NEITHER_PAPER = (
    "this model is of neither paper; their systems are model=quaternion_fuzzy and model=flda_ffnn"
)
LABELS = {
    "rank1": "known faces, best match right",
    "accuracy": "all faces answered rightly",
    "dir": "known faces named rightly",
    "fpir": "strangers given a name",
    "dir_at_1pct_fpir": "known faces named at 1% false names",
    "eer": "equal error rate",
    "train_seconds": "time to train by gradient descent",
    "enroll_seconds": "time to enrol everyone",
    "probe_ms": "time to answer one photo",
    "probes": "probes: photos asked about",
    "no_face": "probes with no face found",
}
UNITS = {"train_seconds": "s", "enroll_seconds": "s", "probe_ms": "ms"}
COUNTS = ("probes", "no_face")


def span(interval: tuple[float, float] | None) -> str:
    return "" if interval is None else " to ".join(percent(end, 1) for end in interval)


def title(figures: Figures) -> str:
    return f"{figures['model']} on {figures['dataset']}, {figures['protocol']}"


def headline(figures: Figures) -> tuple[list[str], list[list[str]]]:
    """The columns and rows of the short table that every run prints: what it could measure."""
    rows = [
        [label, key, _value(key, figures[key]), span(figures["intervals"].get(key))]
        for key, label in LABELS.items()
        if figures.get(key) is not None and (key not in COUNTS or figures[key])
    ]
    return ["figure", "key", "value", "95% interval"], rows


def _probed(counts: Figures) -> str:
    known = counted(counts["known_people"], "known person")
    strangers = counted(counts["strangers"], "stranger")
    parts = [
        f"{counts['known_probes']:,} from {known}" if counts["known_probes"] else "no known people",
        f"{counts['stranger_probes']:,} from {strangers}"
        if counts["strangers"]
        else "no strangers",
    ]
    return ", and ".join(parts)


def sizes(figures: Figures) -> dict[str, str]:
    """Where the photos are, and how many people and photos had each part."""
    counts = figures["counts"]
    people, enrolled = (counted(counts[key], "person") for key in ("people", "enrolled_people"))
    source = f"in {figures['data']}" if figures.get("data") else "built in"
    repeat = f" (in the first of {figures['repeats']} repeats)" * (figures["repeats"] > 1)
    return {
        "Data": f"{counted(counts['photos'], 'photo')} of {people}, {source}",
        "Enrolled": f"{counted(counts['enrolled_photos'], 'photo')} of {enrolled}{repeat}",
        "Probes": _probed(counts) + repeat,
    }


def paper_facts(figures: Figures) -> dict[str, str]:
    """The model's paper, how it departs from that, and the preset that does not."""
    if (paper := figures["paper"]) is None:
        return {"Paper": NEITHER_PAPER}
    departures = "; ".join(paper["departures"]) or "none"
    if paper["is_literal"] and paper["departures"]:
        departures = f"only {departures}"
    options = paper["literal_options"]
    literal = f"this model is the literal one ({options})" if paper["is_literal"] else options
    return {
        "Paper": paper["citation"],
        "Departures": departures,
        "Literal preset": f"{literal}; docs/methods.md lists the choices that even it makes",
    }


def facts(figures: Figures) -> dict[str, str]:
    """What was run, and on what."""
    command = {"Command": figures["command"]} if figures.get("command") else {}
    return command | paper_facts(figures) | sizes(figures)


def faces(gallery: Gallery) -> str:
    """How ``gallery`` gets a face from a picture."""
    if gallery.kind == "crops":
        return "Each picture is taken whole, as a ready-made crop"
    return f"Each photo's face is found by {type(gallery.detector).__name__}"


def _value(key: str, value: float) -> str:
    if key in COUNTS:
        return f"{value:,}"
    return f"{value:.2f} {UNITS[key]}" if key in UNITS else f"{percent(value)}%"
