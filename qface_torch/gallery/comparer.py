"""The stages of a job that needs nobody enrolled: a model's own, or those of a gallery."""

import os
from dataclasses import replace
from typing import NamedTuple

from ..basics.errors import require
from ..basics.files import PathLike
from ..detection import Detect, kind_for
from ..matching.pairs import PairScorer
from ..models import SFace
from ..recognition import Pipeline
from ..recognition.choices import DetectorChoice, ModelChoice, choose_detector, new_pipeline
from .gallery import Gallery

GalleryChoice = Gallery | PathLike | None


class Comparer(NamedTuple):
    pipeline: Pipeline
    scorer: PairScorer


# Building the default model takes as long as ten photos do, so a loop over pairs builds it once.
_default: list[Comparer] = []


def comparer_for(
    model: ModelChoice = None,
    like: GalleryChoice = None,
    detect: Detect = "auto",
    detector: DetectorChoice = None,
    min_face: int | None = None,
) -> Comparer:
    """With the stages of a new gallery of ``model``, or with those of the gallery ``like``."""
    require(model is None or like is None, "give a model or a gallery, not both")
    usual = model in (None, "sface") and detect == "auto" and detector is None
    if (gallery := open_gallery(like)) is not None:
        kind, finder = kind_for(detect), choose_detector(detector) or gallery.detector
        pipeline = replace(gallery.pipeline, detector=finder, kind=kind, guessed=kind is None)
        scorer = PairScorer.by_prior(pipeline.model)
        if scorer.calibration is None and gallery.people:
            scorer = scorer.measured_on(gallery.index)
    elif usual and _default:
        pipeline, scorer = _default[0]
    else:
        pipeline = new_pipeline(model, detect, detector)
        scorer = PairScorer.by_prior(pipeline.model)
        if usual and isinstance(pipeline.model, SFace):  # and not what stands in for it
            _default.append(Comparer(pipeline, scorer))
    return Comparer(pipeline.looking_for(min_face), scorer)


def open_gallery(choice: GalleryChoice) -> Gallery | None:
    """A gallery itself, or the one in a file."""
    if choice is None or isinstance(choice, Gallery):
        return choice
    require(isinstance(choice, str | os.PathLike), f"{choice!r} is not a gallery")
    return Gallery.load_source(choice)
