"""Jobs that need nobody enrolled: comparing two photos, and sorting a pile by person."""

from .grouping import Group, Member, group
from .pairs import Verdict, same

__all__ = ["Group", "Member", "Verdict", "group", "same"]
