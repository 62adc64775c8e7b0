"""What most programs need: a gallery of people, and the jobs that need nobody enrolled."""

from ..matching.index import Index
from ..recognition import Crop, Explanation, Match, Pipeline, Snapshot
from ..store.faces import FaceRecord
from .gallery import Gallery
from .grouping import Group, Member, group
from .pairs import Verdict, same

__all__ = [
    "Crop",
    "Explanation",
    "FaceRecord",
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
