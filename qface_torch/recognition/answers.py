"""Answers as plain rows, which the command line and the service both give."""

from typing import Any

import numpy as np

from ..basics.errors import QFaceError
from ..store.records import FaceList, Records
from .matches import Match

Row = dict[str, Any]

COLUMNS = ("path", "status", "person", "best_match", "score", "threshold", "box")
REASONS = ("closest_photo", "confidence", "landmarks")
CLAIM = ("claimed", "best_match_score")
REMARKS = ("indistinct", "frame")


def rows_for(
    path: str,
    answer: list[Match] | QFaceError,
    threshold: float,
    top: int = 1,
    claim: str | None = None,
) -> list[Row]:
    """A row for each face in one photo, or a single row that says why there is none.

    Under a ``claim``, ``score`` is the ``claimed`` person's, so the best match has its own.
    """
    blank = dict.fromkeys(COLUMNS + REASONS + REMARKS) | {"path": path, "threshold": threshold}
    if claim is not None:
        blank |= {"claimed": claim, "best_match_score": None}
    if isinstance(answer, QFaceError):
        return [blank | {"status": "error", "error": str(answer)}]
    rows = []
    for match in answer:
        rows.append(
            blank | {name: getattr(match, name) for name in COLUMNS[1:] + REASONS + REMARKS}
        )
        if claim is not None:
            rows[-1]["best_match_score"] = match.candidates[0].score
        if top > 1:
            rows[-1]["candidates"] = [candidate._asdict() for candidate in match.candidates]
    return rows or [blank | {"status": "no_face"}]


def people_rows(records: Records, each_photo: bool) -> list[Row]:
    """Who is enrolled, sorted: a row for each person or, with ``each_photo``, for each photo."""
    if each_photo:
        photos = sorted(face[:3] for face in FaceList(records))
        return [{"person": person, "photo": name, "id": digest} for person, name, digest in photos]
    counts = zip(records.people, np.bincount(records.labels).tolist(), strict=True)
    return [{"person": person, "photos": count} for person, count in counts]
