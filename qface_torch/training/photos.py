"""The photos that train a model, each read and cut out once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require, warn
from ..data.samples import Sample
from ..gallery import Gallery
from ..gallery.enrolment import Enrolment
from ..recognition import Crop, Pipeline
from ..recognition.subjects import NO_SINGLE_FACE, ready_to_store, recorded_subject
from ..store.faces import FaceRecord, face_keys
from ..store.records import numbered


@dataclass(frozen=True)
class TrainingPhotos:
    """A crop for each photo that shows a face, and why the others were ``refused``."""

    pipeline: Pipeline  # whose kind these photos settled
    crops: list[Crop]
    refused: list[QFaceError]

    @classmethod
    def read(cls, pipeline: Pipeline, samples: Sequence[Sample]) -> "TrainingPhotos":
        """Cut out each sample's face, as enrolment does. A file that cannot be read is an error."""
        require(samples, "there are no photos to train on")
        pipeline = pipeline.settled_by(samples)
        read = pipeline.map(partial(recorded_subject, pipeline, aliases=False), samples)
        refused = [error for error in read if isinstance(error, QFaceError)]
        for error in refused:
            require(error.code in NO_SINGLE_FACE, str(error), error.code)
        require(len(refused) < len(read), "no photo to train on shows a face", "no_face")
        return cls(pipeline, [crop for crop in read if isinstance(crop, Crop)], refused)

    @property
    def records(self) -> list[FaceRecord]:
        return [crop.new.record for crop in self.crops if crop.new]

    def warn_of_refused(self) -> None:
        """Say in one line which photos training must do without."""
        if refused := self.refused:
            total = len(refused) + len(self.crops)
            warn(f"not trained on: {len(refused)} of {total} photos, such as {refused[0]}")

    def keys(self) -> np.ndarray:
        """What a gallery keeps of them, as ``trained_on``."""
        return face_keys(crop.new for crop in self.crops if crop.new)

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The uint8 images ``(N, 3, height, width)``, and the numbers of their people and views."""
        people = numbered([record.person for record in self.records])
        views = numbered([record.view for record in self.records])
        images = torch.stack([crop.pixels for crop in self.crops])
        return images, torch.from_numpy(people), torch.from_numpy(views)

    def enroll_in(self, gallery: Gallery) -> Enrolment:
        """Enrol these crops. ``gallery`` has the detector and the aligner that made them."""
        faces = ready_to_store(self.crops, gallery.keeps_thumbnails)
        templates, result = gallery.pipeline.encode(self.crops), Enrolment(refused=[*self.refused])
        return gallery.enroll_templates(faces, templates, self.pipeline.kind, result, partly=True)
