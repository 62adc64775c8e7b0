"""Finding faces, and cutting them out for a model."""

from .cascades import Face, cascade_detector
from .crops import Detect, Detector, Kind, each_photo, face_crops, guess_kind, kind_for

__all__ = [
    "Detect",
    "Detector",
    "Face",
    "Kind",
    "cascade_detector",
    "each_photo",
    "face_crops",
    "guess_kind",
    "kind_for",
]
