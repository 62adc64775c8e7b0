"""Who of everyone enrolled was seen, and when."""

import io
import os
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ..basics.files import replace_file
from ..basics.text import write_csv
from .appearances import Appearance

COLUMNS = ("person", "status", "first_seen", "last_seen", "appearances")
CLOCK_COLUMNS = ("first_seen_at", "last_seen_at")


class Attendance:
    """A sheet with a row for each of ``people``. Its size does not grow with the video.

    Args:
        began: the time of day of the first frame, which adds the times of day to the sheet.

    Example:
        >>> sheet = Attendance(["Ada", "Bo"])
        >>> sheet.add(Appearance("Ada", "Ada", 4.0, 2.0, 1.5, 3.0, 46, (0, 0, 90, 90)))
        >>> [(row["person"], row["status"], row["last_seen"]) for row in sheet.rows()]
        [('Ada', 'present', 3.0), ('Bo', 'absent', None)]
    """

    def __init__(self, people: Iterable[str], began: datetime | None = None) -> None:
        self.people = list(people)
        self.began = began
        self._counts: Counter[str] = Counter()
        self._first: dict[str, float] = {}
        self._latest: dict[str, list[Appearance]] = {}  # those that may turn out to end last

    def add(self, appearance: Appearance) -> None:
        """Count ``appearance``, unless it is a stranger's. It may still be ongoing."""
        person = appearance.person
        if person is None:
            return
        self._counts[person] += 1
        self._first[person] = min(appearance.start, self._first.get(person, appearance.start))
        known = [*self._latest.get(person, []), appearance]
        last = max(known, key=lambda seen: seen.end)
        self._latest[person] = [seen for seen in known if seen.ongoing or seen is last]

    def rows(self) -> list[dict[str, Any]]:
        """For each person: ``present`` or ``absent``, and the seconds first and last seen."""
        rows = []
        for person in self.people:
            first = self._first.get(person)
            last = max((seen.end for seen in self._latest.get(person, [])), default=None)
            status = "absent" if first is None else "present"
            row = dict(
                zip(COLUMNS, (person, status, first, last, self._counts[person]), strict=True)
            )
            if self.began:
                row |= zip(CLOCK_COLUMNS, map(self._time_of_day, (first, last)), strict=True)
            rows.append(row)
        return rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows as CSV, whole or not at all."""
        text = io.StringIO()
        write_csv(text, COLUMNS + (CLOCK_COLUMNS if self.began else ()), self.rows())
        replace_file(Path(path), text.getvalue().encode())

    def _time_of_day(self, seconds: float | None) -> str | None:
        if seconds is None or self.began is None:
            return None
        return (self.began + timedelta(seconds=seconds)).isoformat(timespec="seconds")
