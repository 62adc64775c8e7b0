"""Checks on people's names as a gallery changes."""

from collections.abc import Iterable, Sequence

from ..basics.errors import require
from ..basics.text import person_name
from ..store.roster import Numbering, Roster

LISTED = 3  # names in one message


def enrolled(roster: Roster, person: str) -> str:
    """The stored spelling of ``person``, who must be enrolled."""
    name = person_name(person)
    require(roster.people.find(name) is not None, f"nobody called {name!r} is enrolled")
    return name


def require_apart(roster: Roster, newcomers: Iterable[str], join: bool) -> None:
    """Refuse names that are taken, unless the user has said to ``join`` those people."""
    taken = [name for name in newcomers if roster.people.find(name) is not None]
    more = f" and {len(taken) - LISTED} more" if len(taken) > LISTED else ""
    require(
        join or not taken,
        f"{', '.join(map(repr, taken[:LISTED]))}{more}: already enrolled; "
        "if it is the same person, say so with --join (join=True in Python)",
    )


def near_namesakes(people: Sequence[str], added: Iterable[str]) -> list[str]:
    """A warning for each new name that differs from one of the sorted ``people`` in capitals."""
    known = Numbering(tuple(people))
    new = [name for name in dict.fromkeys(added) if known.find(name) is None]
    if not new:
        return []
    folded = set(map(str.casefold, new))
    taken = folded.intersection(map(str.casefold, people))
    first = {name.casefold(): name for name in people if name.casefold() in taken} if taken else {}
    return [
        f"{name!r} is enrolled as another person than {other!r}; "
        "if they are one, join them with `qface rename --join`"
        for name in new
        if (other := first.setdefault(name.casefold(), name)) != name
    ]
