"""A run's figures, in words and table cells."""

from collections.abc import Mapping
from typing import Any

from .metrics import RATES

STANDIN = (
    "These are rendered stand-in heads: they show speed and plumbing, not accuracy on faces. "
    "For real MPIK images, add dataset.root=FOLDER."
)


def percent(rate: float | None, digits: int = 2) -> str:
    return "–" if rate is None else f"{100 * rate:.{digits}f}"


def span(interval: tuple[float, float] | None) -> str:
    return "" if interval is None else f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}"


def title(figures: Mapping[str, Any]) -> str:
    return f"{figures['model']} on {figures['dataset']}, {figures['protocol']}"


def headline(figures: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The columns and rows of the short table that every run prints."""
    rows = [
        [f"{rate}, %", percent(figures[rate]), span(figures["intervals"][rate])] for rate in RATES
    ]
    for name in ("enroll_seconds", "probe_ms"):
        rows.append([name, "–" if figures[name] is None else f"{figures[name]:.2f}", ""])
    rows.append(["probes", str(figures["probes"]), ""])
    if figures["no_face"]:
        rows.append(["probes with no face", str(figures["no_face"]), ""])
    return ["figure", "value", "95% interval"], rows
