"""The photos that train a model, each read and cut out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require, warn
from ..data.samples import Sample
from ..detection.quality import flaws_of
from ..gallery import Gallery
from ..gallery.enrolment import Enrolment, NoSingleFace, Offer, enrolment_crop
from ..recognition import Crop, Pipeline
from ..store.roster import Numbering, digest_keys


@dataclass(frozen=True)
class TrainingPhotos:
    """An offer and a crop for each photo that shows a face, and why the others were ``refused``."""

    pipeline: Pipeline  # whose kind these photos settled
    offers: list[Offer]
    crops: list[Crop]
    refused: list[QFaceError]

    @classmethod
    def read(cls, pipeline: Pipeline, samples: Sequence[Sample]) -> "TrainingPhotos":
        """Cut out each sample's face, as enrolment does. A file that cannot be read is an error."""
        require(samples, "there are no photos to train on")
        pipeline = pipeline.settled_by(samples)
        read = pipeline.map(partial(enrolment_crop, pipeline, largest=True), samples)
        refused = [error for error in read if isinstance(error, QFaceError)]
        for error in refused:
            require(isinstance(error, NoSingleFace), str(error))
        found = [pair for pair in read if not isinstance(pair, QFaceError)]
        require(found, "no photo to train on shows a face; for crops, set dataset.detect=never")
        return cls(pipeline, [offer for offer, _ in found], [crop for _, crop in found], refused)

    def warn_of_refused(self) -> None:
        """Say in one line which photos training must do without."""
        if self.refused:
            total = len(self.refused) + len(self.offers)
            warn(
                f"not trained on: {len(self.refused)} of {total} photos, such as {self.refused[0]}"
            )

    def keys(self) -> np.ndarray:
        """The short hashes that a gallery keeps as ``trained_on``."""
        return np.unique(digest_keys(offer.photo.digest for offer in self.offers))

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The uint8 images ``(N, 3, height, width)``, and the numbers of their people and views."""
        people = Numbering().extended([offer.photo.person for offer in self.offers])
        views = Numbering().extended([offer.photo.view for offer in self.offers])
        images = torch.stack([crop.pixels for crop in self.crops])
        return images, torch.from_numpy(people.numbers), torch.from_numpy(views.numbers)

    def enroll_in(self, gallery: Gallery) -> Enrolment:
        """Enrol these crops. ``gallery`` has the detector and the aligner that made them."""
        flaws = flaws_of(self.crops, [offer.photo.view for offer in self.offers])
        offers = [offer.having(flaw) for offer, flaw in zip(self.offers, flaws, strict=True)]
        templates = gallery.pipeline.encode(self.crops)
        result = Enrolment(refused=list(self.refused))
        return gallery.enroll_templates(offers, templates, self.pipeline.kind, result, partly=True)
