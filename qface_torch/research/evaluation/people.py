"""The report's results for each person."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from . import metrics
from .metrics import Outcomes
from .pages import Page
from .scores import Outcome
from .tables import percent

UNFOLDED = 10  # rows that show before a click
MOST_NAMES = 3  # in one cell


def show_people(page: Page, outcomes: Outcomes) -> None:
    """A table of the enrolled people who had probes, and one of the strangers, worst first."""
    if rows := known_rows(outcomes):
        page.heading("Each known person")
        page.paragraph("Numbers of probes, with the people who fared worst first.")
        columns = ["person", "probes", "best match right", "named rightly", "named rightly, %"]
        columns += ["turned away", "others given this name", "given a wrong name"]
        page.table(columns, rows, words=(0, len(columns) - 1), fold=UNFOLDED)
    if rows := stranger_rows(outcomes):
        page.heading("Each stranger")
        page.table(["stranger", "probes", "given a name", "as"], rows, words=(0, 3), fold=UNFOLDED)


def known_rows(outcomes: Outcomes) -> list[list[Any]]:
    people = metrics.grouped((o for o in outcomes if o.enrolled), lambda o: o.person)
    lent = Counter(o.answer for o in outcomes if not o.right)
    share = {person: sum(o.right for o in own) / len(own) for person, own in people.items()}
    return [
        [
            person,
            len(own := people[person]),
            sum(o.true_rank == 1 for o in own),
            sum(o.right for o in own),
            percent(share[person], 1),
            sum(o.answer is None for o in own),
            lent[person],
            _wrong_names(own),
        ]
        for person in sorted(people, key=lambda p: (share[p], -lent[p], p))
    ]


def stranger_rows(outcomes: Outcomes) -> list[list[Any]]:
    people = metrics.grouped((o for o in outcomes if not o.enrolled), lambda o: o.person)
    named = {person: sum(not o.right for o in own) for person, own in people.items()}
    return [
        [person, len(people[person]), named[person], _wrong_names(people[person])]
        for person in sorted(people, key=lambda p: (-named[p], p))
    ]


def _wrong_names(outcomes: Iterable[Outcome]) -> str:
    names = Counter(o.answer for o in outcomes if o.answer and not o.right)
    listed = [f"{name} ×{times}" for name, times in names.most_common(MOST_NAMES)]
    return ", ".join(listed) + ", …" * (len(names) > MOST_NAMES)
