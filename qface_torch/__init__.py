"""Face identification from a few photos a person, on a CPU, that says "unknown" to strangers."""

from .errors import QFaceError, QFaceWarning
from .gallery import Gallery, Match
from .gallery.storage import rekey

__all__ = ["Gallery", "Match", "QFaceError", "QFaceWarning", "rekey"]
