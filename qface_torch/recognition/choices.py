"""Choosing a pipeline's stages, by name or as objects."""

import os
from typing import Any

import torch

from ..basics.errors import QFaceError, require, warn
from ..basics.runtime import inference
from ..detection import (
    DETECTORS,
    Aligner,
    CallableDetector,
    Cascades,
    Detect,
    Detector,
    DetectorFunction,
    HeadAligner,
    LandmarkAligner,
    YuNet,
    kind_for,
)
from ..models import MODELS, Embedding, QFace, Recogniser, SFace
from ..nn import OnnxEmbedding, weights
from ..nn.stage import clone, forget
from .pipeline import Pipeline

ModelChoice = Recogniser | str | os.PathLike[str] | None
DetectorChoice = Detector | DetectorFunction | str | None


def new_pipeline(
    model: ModelChoice = None,
    detect: Detect = "auto",
    detector: DetectorChoice = None,
    aligner: Aligner | None = None,
) -> Pipeline:
    """A pipeline with its own copy of ``model``, and the detector and aligner that suit it."""
    kind = kind_for(detect)
    require(aligner is None or isinstance(aligner, Aligner), f"{aligner!r} is not an aligner")
    finder = choose_detector(detector)
    with torch.inference_mode(False), inference():
        chosen = forget(choose_model(model)).float().eval()
    by_landmarks = chosen.alignment == "landmarks"
    finder = finder or (YuNet() if by_landmarks else Cascades())
    aligner = aligner or (LandmarkAligner() if by_landmarks else HeadAligner(chosen.crop_margin))
    return Pipeline(finder, aligner, chosen, kind, guessed=kind is None)


def choose_model(choice: ModelChoice) -> Recogniser:
    """A model that nobody else holds: by name, or a copy of the one given."""
    if choice is None:
        return _best_at_hand()
    if isinstance(choice, Recogniser):
        return clone(choice)
    require(isinstance(choice, str | os.PathLike), f"{choice!r} is not a model")
    name = os.fspath(choice)
    if name.lower().endswith(".onnx"):
        return Embedding(112, 112, features=OnnxEmbedding(name), aligned=True, pool="mean")
    named = {"sface": SFace} | MODELS
    require(
        name in named,
        f"there is no model called {name!r}; choose from {', '.join(named)}, or give FILE.onnx",
    )
    return named[name]()


def _best_at_hand() -> Recogniser:
    try:
        for file in weights.YUNET, weights.SFACE:
            weights.contents(file)
        return SFace()
    except QFaceError as error:
        if error.code != "no_weights":
            raise
        better = f"for the better sface: {error}"
        warn(f"using the qface model, which needs photos taken alike; {better}", error.code)
        return QFace()


def choose_detector(choice: Any) -> Detector | None:
    """The stage for a name or a function. None stays None."""
    if choice is None or isinstance(choice, Detector):
        return choice
    if isinstance(choice, str):
        require(choice in DETECTORS, f"the detector must be yunet or cascades, not {choice!r}")
        return DETECTORS[choice]()
    return CallableDetector.of(choice)
