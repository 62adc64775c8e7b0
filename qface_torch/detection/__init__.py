"""Finding faces, and cutting them out for a model."""

from .aligners import Aligner, HeadAligner, LandmarkAligner
from .cascades import Cascades
from .faces import Detector, DetectorFunction, Face
from .framing import Detect, Kind, kind_for
from .functions import CallableDetector
from .yunet import YuNet

DETECTORS: dict[str, type[Detector]] = {"cascades": Cascades, "yunet": YuNet}

__all__ = [
    "DETECTORS",
    "Aligner",
    "CallableDetector",
    "Cascades",
    "Detect",
    "Detector",
    "DetectorFunction",
    "Face",
    "HeadAligner",
    "Kind",
    "LandmarkAligner",
    "YuNet",
    "kind_for",
]
