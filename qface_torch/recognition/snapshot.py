"""A gallery as one question sees it, whatever is enrolled or removed meanwhile."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import torch

from ..basics.errors import QFaceError, warn
from ..basics.runtime import batches
from ..data.samples import Sample
from ..detection import framing
from ..matching.index import Index
from .matches import Match
from .pipeline import Crop, Pipeline, by_picture

TIGHT = 0.85  # a face this share of its picture's width has lost the outline of its head


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The ``pipeline`` from a picture to templates, the ``index`` from those to names, and the
    ``threshold`` that a score must exceed."""

    pipeline: Pipeline
    index: Index
    threshold: float

    def identify(
        self, samples: Iterable[Sample], top: int = 1, claim: str | None = None
    ) -> Iterator[list[Match] | QFaceError]:
        """For each sample in turn, its matches or why it could not be read."""
        pipeline = self.pipeline
        for batch in batches(samples, pipeline.model.batch_size):
            found = pipeline.map(pipeline.crops, batch)
            each = by_picture(partial(self.answer, top=top, claim=claim), batch, found)
            for sample, one, answers in zip(batch, found, each, strict=True):
                if isinstance(answers, QFaceError):
                    yield answers
                    continue
                assert isinstance(one, list)
                if claim is None and one and not any(match.person for match in answers):
                    self._explain_framing(sample, one[0])
                for match in answers:
                    if match.indistinct:
                        warn(
                            f"{sample.name}: a face is too like many others to tell whose it is; "
                            "if they are enrolled, more photos of them help"
                        )
                yield answers

    @torch.inference_mode()  # no tensor leaves it, and small ones are then handled much sooner
    def answer(self, crops: list[Crop], top: int = 1, claim: str | None = None) -> list[Match]:
        """A match for each of the pipeline's ``crops``."""
        return [
            match
            for batch in batches(crops, self.pipeline.model.batch_size)
            for match in self.index.answer(
                batch, self.pipeline.encode(batch), self.threshold, top, claim
            )
        ]

    def _explain_framing(self, sample: Sample, crop: Crop) -> None:
        """Say so if "unknown" may only mean that the picture is not of the gallery's kind."""
        if self.pipeline.model.alignment == "landmarks":
            return
        size = crop.picture_size
        if self.pipeline.kind == "crops":
            if crop.face.width < size[1] or not framing.shaped_like_crop(size):
                warn(
                    f"{sample.name}: looks like a whole photo, but this gallery holds ready-made "
                    "crops; if it is someone enrolled, cut the face out as theirs were"
                )
        elif crop.face.width > TIGHT * size[1]:
            warn(
                f"{sample.name}: looks like a tight crop, but this gallery holds whole photos; "
                "if it is someone enrolled, give a picture of the whole head"
            )
