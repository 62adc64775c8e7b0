"""From a picture to templates: the steps that depend on nobody enrolled."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, UndefinedNumbers, require, warn
from ..basics.runtime import attempt_each, batches, inference
from ..data.images import DRAFT_SIDE, MAX_PIXELS, Picture, Side
from ..data.samples import Sample
from ..detection import Aligner, CallableDetector, Detector, Face, Kind, framing
from ..models import Recogniser
from ..nn.stage import check_settings, clone

T = TypeVar("T")
R = TypeVar("R")
E = TypeVar("E", bound=Exception)
Rows = TypeVar("Rows", Tensor, list[Any])  # one for each crop

KIND_SAMPLE = 9  # pictures that vote on whether a gallery holds crops
MOST_SEARCHED = 32_000_000  # pixels, once a picture is enlarged to show its smallest faces
FRAMES_TRIED = 8  # of an animation, evenly spaced
SAME_FACE = 0.3  # the overlap from which a given box means a detected face


class Crop(NamedTuple):
    """One face of a picture, cut out for the model."""

    face: Face  # in the pixels of the upright, full-size picture
    pixels: Tensor  # (3, height, width), uint8
    picture_size: tuple[int, int]  # the height and width of that picture
    frame: int = 0  # which picture of its file that is, if the file has several

    @property
    def box(self) -> tuple[int, int, int, int]:
        """x, y, width and height, within the picture."""
        return self.face.box_within(*self.picture_size)


class Encoded(NamedTuple):
    """The faces of one picture, largest first, and a template for each."""

    sample: Sample
    crops: list[Crop]
    templates: Tensor


@dataclass(frozen=True, eq=False)
class Pipeline:
    """``read``, ``detect``, ``align`` and ``encode``. It never changes, so threads may share it.

    ``crops`` joins the first three steps, and ``encode_many`` all four.

    Attributes:
        model: unfitted; only its ``encode`` is used here.
        kind: whether pictures are whole ``photos`` or ready-made ``crops``; None until it is known.
        guessed: whether ``kind`` was left for the pictures to settle.
    """

    detector: Detector
    aligner: Aligner
    model: Recogniser
    kind: Kind | None = None
    guessed: bool = True

    def read(self, sample: Sample) -> Picture:
        """Decode ``sample`` just finely enough to find its smallest faces.

        Of an animation, or a file of several pages, it gives the first frame that shows a face.
        """
        side = DRAFT_SIDE if self.kind == "crops" else self._side_to_detect
        first = sample.read(side)
        if first.frames == 1:
            return first
        frames = chain([first], _later_frames(sample, side, first))
        best = first
        for frame in frames:
            if self.detect(frame):
                best = frame
                break
            best = frame if best.is_blank else best
        best.require_content(sample.name)
        warn(f"{sample.name}: has {first.frames} frames, and only frame {best.frame + 1} is used")
        return best

    def detect(self, picture: Picture, smallest: float | None = None) -> list[Face]:
        """The faces in ``picture``, largest first, in the pixels of its full size."""
        smallest = smallest or self.detector.smallest(*picture.size)
        if self.detector.min_face:
            height, width = picture.size
            least = math.ceil(self.detector.resolution * math.sqrt(height * width / MOST_SEARCHED))
            require(
                smallest >= least,
                f"a picture of {width}×{height} needs a min_face of {least} or more",
            )
        faces = self.detector(picture.pixels, smallest * picture.scale)
        return [face.scaled(1 / picture.scale) for face in faces]

    def align(self, picture: Picture, face: Face) -> Crop:
        """Cut out one of the faces that ``detect`` gave."""
        pixels = self.aligner(picture.pixels, face.scaled(picture.scale), self.model.size)
        return Crop(face, pixels, picture.size, picture.frame)

    def encode(self, crops: Sequence[Crop]) -> Tensor:
        """The templates ``(len(crops), ...)``, on the model's device. All must be finite."""
        device = self.model.templates.device
        templates = []
        with inference():
            for batch in batches(crops, self.model.batch_size):
                images = torch.stack([crop.pixels for crop in batch]).to(device)
                images = images.to(torch.float32, memory_format=torch.contiguous_format)
                templates.append(self.model.encode(images.div_(255)))
                require_finite(templates[-1].flatten(1).sum(1))
            return torch.cat(templates) if templates else torch.empty(0, device=device)

    def crops(self, sample: Sample, picture: Picture | None = None) -> list[Crop]:
        """Every face in ``sample``, largest first. ``picture`` is what ``read`` gave for it."""
        picture = picture or self.read(sample)
        picture, faces = self._search(sample, picture)
        if faces is None:
            return [self._ready_made(picture)]
        return self._aligned(sample, picture, faces)

    def subject(
        self, sample: Sample, picture: Picture | None = None
    ) -> tuple[Crop | None, list[Face]]:
        """The one face that ``sample`` is of, if it shows any; and the other faces in it."""
        picture = picture or self.read(sample)
        picture, faces = self._search(sample, picture)
        if faces is None and sample.box not in (None, (0, 0, *picture.size[::-1])):
            faces = self.detect(picture)
        if faces is None:
            return self._ready_made(picture), []
        if not faces and not sample.box:
            return None, []
        face = (
            _boxed(sample, picture, faces) if sample.box else framing.subject(faces, picture.size)
        )
        return self._aligned(sample, picture, [face])[0], [f for f in faces if f is not face]

    def encode_many(self, samples: Iterable[Sample]) -> Iterator[Encoded | QFaceError]:
        """For each sample in turn, its faces and templates, or why it could not be read."""
        for batch in batches(samples, self.model.batch_size):
            found = self.map(self.crops, batch)
            each = by_picture(self.encode, batch, found)
            for sample, crops, templates in zip(batch, found, each, strict=True):
                if isinstance(templates, QFaceError):
                    yield templates
                else:
                    assert isinstance(crops, list)
                    yield Encoded(sample, crops, templates)

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R | QFaceError]:
        """``work`` on each picture, or why it failed, on every core where that helps."""
        heavy = self.kind != "crops" or self.model.alignment == "landmarks"
        # A user's function may not be safe among threads, so it gets one picture at a time.
        return attempt_each(work, items, heavy and not isinstance(self.detector, CallableDetector))

    def settled_by(self, samples: Sequence[Sample]) -> "Pipeline":
        """This pipeline with its ``kind`` known, given the ``samples`` that are to be enrolled."""
        if self.kind == "photos" or not self.guessed:
            return self
        if self.model.alignment == "landmarks":  # which make a crop and a photo alike
            return replace(self, kind="photos")
        voters = samples[:: math.ceil(len(samples) / KIND_SAMPLE)]
        votes = attempt_each(self._is_crop, voters, False)  # an unreadable one counts for neither
        lead = votes.count(True) - votes.count(False)
        # A whole scene enrolled as a crop would match anyone in front of the same wall.
        require(
            lead >= 0 or self.kind is None,
            f"{samples[0].name}: looks like a photo, but this gallery holds ready-made crops; "
            "start a new one with --detect always, or never to take pictures as given",
        )
        return self if self.kind else replace(self, kind="crops" if lead > 0 else "photos")

    def looking_for(self, min_face: int | None) -> "Pipeline":
        """This pipeline, finding faces down to ``min_face`` pixels. None changes nothing."""
        return self if min_face is None else self.detecting_with(min_face=min_face)

    def detecting_with(self, **settings: Any) -> "Pipeline":
        """This pipeline, with a copy of its detector that has these ``settings``."""
        detector = clone(self.detector)
        for name, value in settings.items():
            setattr(detector, name, value)
        check_settings(detector)
        return replace(self, detector=detector)

    def _search(self, sample: Sample, picture: Picture) -> tuple[Picture, list[Face] | None]:
        """:meth:`_faces`, and the picture that showed them: a finer one, if they are small."""
        faces = self._faces(picture)
        if faces and (smaller := self.detector.smaller(faces, *picture.size)):
            closer = sample.read(self._side_to_detect(*picture.size, smaller), picture.frame)
            if len(more := self.detect(closer, smaller)) > len(faces):
                return closer, more
        return picture, faces

    def _faces(self, picture: Picture) -> list[Face] | None:
        """The faces in ``picture``, or None if all of it is to be taken as one."""
        if self.kind == "crops":
            if not self.guessed or max(picture.size) <= framing.SURELY_CROP:
                return None
            faces = self.detect(picture)
            return faces if framing.is_scene(picture.size, faces) else None
        return self.detect(picture)

    def _ready_made(self, picture: Picture) -> Crop:
        pixels = self.aligner.ready_made(picture.pixels, self.model.size)
        return Crop(Face(0, 0, *picture.size[::-1]), pixels, picture.size, picture.frame)

    def _aligned(self, sample: Sample, picture: Picture, faces: Sequence[Face]) -> list[Crop]:
        """Small faces need more of a large photo's pixels than finding them did."""
        if faces and picture.scale < 1:
            scale = self.aligner.sharp / min(face.size for face in faces)
            if scale > picture.scale:
                picture = sample.read(math.ceil(scale * min(picture.size)), picture.frame)
        return [self.align(picture, face) for face in faces]

    def _side_to_detect(self, height: int, width: int, smallest: float | None = None) -> int:
        scale = self.detector.resolution / (smallest or self.detector.smallest(height, width))
        return max(DRAFT_SIDE, math.floor(scale * min(height, width)))

    def _is_crop(self, sample: Sample) -> bool:
        picture = sample.read()
        return framing.is_crop(picture.size, lambda: self.detect(picture))


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise UndefinedNumbers


def by_picture(
    work: Callable[[list[Crop]], Rows], samples: Sequence[Sample], found: Sequence[list[Crop] | E]
) -> list[Rows | E | UndefinedNumbers]:
    """Each sample's rows of ``work``, which takes the crops ``found`` in all of them at once.

    A picture that has failed keeps its error. One that the model fails on costs the others nothing.
    """
    pictures = [crops if isinstance(crops, list) else [] for crops in found]
    try:
        rows = work([crop for crops in pictures for crop in crops])
    except UndefinedNumbers as error:
        if len(samples) == 1:
            return [UndefinedNumbers(f"{samples[0].name}: {error}")]
        return [by_picture(work, [s], [crops])[0] for s, crops in zip(samples, found, strict=True)]
    bounds = pairwise(accumulate(map(len, pictures), initial=0))
    return [
        rows[start:end] if isinstance(crops, list) else crops
        for crops, (start, end) in zip(found, bounds, strict=True)
    ]


def _later_frames(sample: Sample, side: Side, first: Picture) -> Iterator[Picture]:
    """A few, evenly spaced among as many as can be decoded in reasonable time."""
    reach = min(first.frames, max(2, MAX_PIXELS // math.prod(first.size)))
    for frame in np.linspace(0, reach - 1, min(reach, FRAMES_TRIED))[1:]:
        with suppress(QFaceError):  # a file that is cut off still shows its earlier frames
            yield sample.read(side, round(frame))


def _boxed(sample: Sample, picture: Picture, faces: Sequence[Face]) -> Face:
    """The one of ``faces`` in the sample's box or, if there is none, the box itself."""
    assert sample.box
    box = Face(*Face(*sample.box).box_within(*picture.size))
    require(
        min(box.width, box.height) > 0,
        f"{sample.name}: the box {' '.join(map(str, sample.box))} lies outside the picture",
    )
    closest = max(faces, key=box.overlap, default=box)
    return closest if box.overlap(closest) >= SAME_FACE else box
