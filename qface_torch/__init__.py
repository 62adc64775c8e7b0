"""Face identification from a few photos a person, on a CPU, that says "unknown" to strangers."""

from .basics import telemetry
from .basics.errors import QFaceError, QFaceWarning
from .gallery import Gallery, group, same
from .recognition import Explanation, Match
from .store.storage import rekey
from .video import Appearance

__all__ = [
    "Appearance",
    "Explanation",
    "Gallery",
    "Match",
    "QFaceError",
    "QFaceWarning",
    "group",
    "rekey",
    "same",
]

telemetry.switch_off()  # nothing above imports those libraries; they are loaded at first use
