"""What most programs need: a gallery of people, and the jobs that need nobody enrolled."""

from ..recognition import Crop, Match, Pipeline, Snapshot
from ..recognition.snapshot import Index
from .gallery import Gallery
from .grouping import Group, Member, group
from .pairs import Verdict, same

__all__ = [
    "Crop",
    "Gallery",
    "Group",
    "Index",
    "Match",
    "Member",
    "Pipeline",
    "Snapshot",
    "Verdict",
    "group",
    "same",
]
