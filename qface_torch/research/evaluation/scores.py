"""``scores.csv``: a row for each probe, from which every rate can be computed again."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from ...basics.text import write_csv


@dataclass(frozen=True)
class Outcome:
    """What happened to one probe. A probe with no face has no rank and no scores."""

    repeat: int
    path: str
    person: str
    view: str
    enrolled: bool  # false for a stranger
    status: str  # match, unknown or no_face
    threshold: float
    answer: str | None = None
    best_match: str | None = None
    score: float | None = None
    true_rank: int | None = None
    true_score: float | None = None
    best_other_score: float | None = None
    extras: Mapping[str, str] = field(default_factory=dict)

    @property
    def best(self) -> float:
        return -math.inf if self.score is None else self.score

    @property
    def right(self) -> bool:
        """The right name, or "unknown" for a stranger."""
        named = self.status == "match"
        return named and self.true_rank == 1 if self.enrolled else not named


COLUMNS = [f.name for f in fields(Outcome) if f.name != "extras"]


def write_scores(file: Path, outcomes: Sequence[Outcome]) -> None:
    extras = dict.fromkeys(name for outcome in outcomes for name in outcome.extras)
    titles = {name: f"manifest_{name}" if name in COLUMNS else name for name in extras}
    rows = (
        vars(o) | {"enrolled": int(o.enrolled)} | {titles[k]: v for k, v in o.extras.items()}
        for o in outcomes
    )
    with file.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, [*COLUMNS, *titles.values()], rows)


def read_scores(file: Path) -> list[Outcome]:
    with file.open(encoding="utf-8", newline="") as stream:
        return [_outcome(row) for row in csv.DictReader(stream)]


def _outcome(row: dict[str, str]) -> Outcome:
    def number(name: str) -> float | None:
        return float(row[name]) if row[name] else None

    return Outcome(
        int(row["repeat"]),
        row["path"],
        row["person"],
        row["view"],
        row["enrolled"] == "1",
        row["status"],
        float(row["threshold"]),
        row["answer"] or None,
        row["best_match"] or None,
        number("score"),
        int(row["true_rank"]) if row["true_rank"] else None,
        number("true_score"),
        number("best_other_score"),
        {name: value for name, value in row.items() if name not in COLUMNS},
    )
