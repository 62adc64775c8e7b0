"""The detector that needs no weights: OpenCV's cascades."""

from .detector import Cascades

__all__ = ["Cascades"]
