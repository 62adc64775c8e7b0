"""From a picture to its matches: the one loop that every job goes through."""

from .explanations import Explanation
from .matches import Match
from .pipeline import Crop, Pipeline
from .snapshot import Snapshot

__all__ = ["Crop", "Explanation", "Match", "Pipeline", "Snapshot"]
