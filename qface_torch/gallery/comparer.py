"""Scoring one face against another, on a scale that holds for a pair."""

import math
import os
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import require
from ..basics.runtime import inference
from ..detection import Detect, kind_for
from ..matching.calibration import Calibration, impostor_rows, require_sound_choice, threshold_for
from ..matching.holdout import fitted_copy
from ..matching.index import Index
from ..matching.priors import trusted_prior
from ..matching.tails import LEAST_SCALE, prior_tail
from ..models import Embedding, QFace, Recogniser, SFace
from ..recognition import Pipeline
from ..recognition.choices import DetectorChoice, ModelChoice, choose_detector, new_pipeline
from ..recognition.pipeline import require_finite
from .gallery import Gallery

GalleryChoice = Gallery | str | os.PathLike[str] | None

FEWEST_PEOPLE = 15  # who make the hundred pairs that show where one in a hundred lies

# Building SFace takes as long as ten photos do, so a loop over pairs builds it once.
_usual: dict[type[Recogniser], "Comparer"] = {}


@dataclass(frozen=True, eq=False)
class Comparer:
    """A ``pipeline``, and the ``calibration`` under which one pair of strangers in 10^s scores s.

    With no calibration, scores stay on the model's own scale.
    """

    pipeline: Pipeline
    calibration: Calibration | None

    @classmethod
    def of(
        cls,
        model: ModelChoice = None,
        like: GalleryChoice = None,
        detect: Detect = "auto",
        detector: DetectorChoice = None,
        min_face: int | None = None,
    ) -> "Comparer":
        """With the stages of a new gallery of ``model``, or with those of the gallery ``like``."""
        require(model is None or like is None, "give a model or a gallery, not both")
        gallery = open_gallery(like)
        if gallery is not None:
            kind = kind_for(detect)
            finder = choose_detector(detector) or gallery.detector
            pipeline = replace(gallery.pipeline, detector=finder, kind=kind, guessed=kind is None)
            comparer = cls._over(pipeline, gallery)
        elif model in (None, "sface") and detect == "auto" and detector is None:
            comparer = _usual.get(SFace) or cls._over(new_pipeline(model))
            if isinstance(comparer.pipeline.model, SFace):
                _usual[SFace] = comparer
        else:
            comparer = cls._over(new_pipeline(model, detect, detector))
        return replace(comparer, pipeline=comparer.pipeline.looking_for(min_face))

    @classmethod
    def _over(cls, pipeline: Pipeline, gallery: Gallery | None = None) -> "Comparer":
        require(
            isinstance(pipeline.model, Embedding | QFace),
            f"{type(pipeline.model).__name__} compares a face only with people that it has "
            "learned; use sface, qface or an embedding",
        )
        calibration = _own_calibration(pipeline.model)
        if calibration is None and gallery is not None and gallery.people:
            calibration = _calibration_from(gallery.index)
        return cls(pipeline, calibration if calibration and calibration.evidence else None)

    def threshold(self, fpir: float | None, threshold: float | None, default: float) -> float:
        """The score that either argument asks for, or else the ``default`` score."""
        require_sound_choice(fpir, threshold)
        if threshold is not None:
            return float(threshold)
        require(
            self.calibration,
            "how strangers score under this model is not known: give a threshold on its own "
            "scale, or a gallery of 4 or more people that was made with it",
        )
        return default if fpir is None else threshold_for(fpir)

    def calibrate(self, raw: Tensor) -> Tensor:
        return self.calibration(raw) if self.calibration else raw

    def against(self, reference: Tensor, probes: Tensor) -> Tensor:
        """The scores ``(N,)`` of ``probes`` against a person who has the one ``reference``."""
        with inference():
            raw = _fitted_to(self.pipeline.model, reference).score(probes)
        require_finite(raw)
        return self.calibrate(raw.cpu())[:, 0]

    def between(self, first: Tensor, second: Tensor) -> float:
        """The score of two templates, whichever comes first."""
        return float(self.against(first, second[None]) + self.against(second, first[None])) / 2

    def lost_to_crowding(self, pair: Tensor) -> float:
        """How much higher two templates would score, if they were not like many other faces."""
        with inference():
            lost = self.pipeline.model.crowding(pair).prod()
        return float(self.calibrate(lost) - self.calibrate(0 * lost))


def open_gallery(choice: GalleryChoice) -> Gallery | None:
    """A gallery itself, or the one in a file."""
    require(
        choice is None or isinstance(choice, Gallery | str | os.PathLike),
        f"{choice!r} is not a gallery",
    )
    return choice if choice is None or isinstance(choice, Gallery) else Gallery.load_source(choice)


def _own_calibration(model: Recogniser) -> Calibration | None:
    """The scale of a pair, for a model whose strangers have been measured as it is set up."""
    with inference():
        blank = torch.zeros(1, 3, *model.size, device=model.templates.device)
        fitted = _fitted_to(model, model.encode(blank)[0])
        prior = trusted_prior(fitted) and fitted.pair_prior()
    return prior and Calibration(*prior_tail(prior))


def _calibration_from(index: Index) -> Calibration | None:
    """The scale of a pair, from the pairs of different people in a gallery."""
    if not isinstance(index.model, Embedding) or len(index.people) < FEWEST_PEOPLE:
        # The best of many people scores above any one of them, so this errs toward "no".
        return index.calibration
    rows = impostor_rows(index.model)
    vectors, people = index.model.templates[rows], index.model.labels[rows]
    with inference():
        crowding = index.model.crowding(vectors)
        cosines = (vectors @ vectors.T - crowding.outer(crowding))[people[:, None] < people]
    tenth, hundredth = np.quantile(cosines.cpu().numpy(), [0.9, 0.99]).tolist()
    decade = max(hundredth - tenth, LEAST_SCALE)
    return Calibration(tenth - decade, decade / math.log(10))


def _fitted_to(model: Recogniser, template: Tensor) -> Recogniser:
    only = torch.zeros(1, dtype=torch.int64)
    return fitted_copy(model, template[None], only, only)
