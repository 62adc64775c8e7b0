"""Face identification from a few photos a person, on a CPU, with no pretrained weights."""

from .errors import QFaceError, QFaceWarning
from .gallery import Gallery, Match

__all__ = ["Gallery", "Match", "QFaceError", "QFaceWarning"]
