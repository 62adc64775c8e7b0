"""Everything between a model and its user: the pipeline, names, the threshold and the file."""

from .gallery import Gallery
from .index import Index
from .matches import Match
from .pipeline import Crop, Pipeline
from .snapshot import Snapshot

__all__ = ["Crop", "Gallery", "Index", "Match", "Pipeline", "Snapshot"]
