"""Face identification from a few photos a person, on a CPU, that says "unknown" to strangers."""

from typing import TYPE_CHECKING, Any

from .basics import telemetry
from .basics.errors import QFaceError, QFaceWarning
from .gallery import Gallery, group, same
from .recognition import Match
from .store.storage import rekey

if TYPE_CHECKING:
    from .video import Appearance

__all__ = ["Appearance", "Gallery", "Match", "QFaceError", "QFaceWarning", "group", "rekey", "same"]

telemetry.switch_off()  # nothing above imports those libraries; they are loaded at first use


def __getattr__(name: str) -> Any:
    """Video is imported only when it is wanted."""
    if name != "Appearance":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .video import Appearance

    return Appearance
