"""From a picture to templates: the steps that depend on nobody enrolled."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require, warn
from ..basics.runtime import attempt_each, batches, inference, require_finite
from ..data.images import DRAFT_SIDE, MAX_PIXELS, Picture, Side
from ..data.samples import Sample
from ..detection import Aligner, Detector, Face, Kind, framing
from ..detection.faces import Box
from ..models import Recogniser
from ..nn.stage import check_settings, clone
from ..store.faces import NewFace

T = TypeVar("T")
R = TypeVar("R")

KIND_SAMPLE = 9  # pictures that vote on whether a gallery holds crops
MOST_SEARCHED = 32_000_000  # pixels, once a picture is enlarged to show its smallest faces
FRAMES_TRIED = 8  # of an animation, evenly spaced
NOT_YET = torch.empty(0, device="cpu")  # the templates of faces that are only cut out
BOX_SURROUNDINGS = 0.5  # of a given box, on each side, that a closer search takes in


class Crop(NamedTuple):
    """One face of a picture, cut out for the model."""

    face: Face  # in the pixels of the upright, full-size picture
    pixels: Tensor  # (3, height, width), uint8
    picture_size: tuple[int, int]  # the height and width of that picture
    frame: int = 0  # which picture of its file that is, if the file has several
    new: NewFace | None = None  # its record, where the job needs one

    @property
    def box(self) -> Box:
        """x, y, width and height, within the picture."""
        return self.face.box_within(*self.picture_size)


class Encoded(NamedTuple):
    """The faces of one picture, largest first; a template for each, and any job's result."""

    sample: Sample
    crops: list[Crop]
    templates: Tensor
    results: Sequence[Any] = ()


Cut = Callable[[Sample], list[Crop]]  # the faces that a job wants of one picture
Then = Callable[[list[Crop], Tensor], Sequence[Any]]  # a result for each of a batch of faces


@dataclass(frozen=True, eq=False)
class Pipeline:
    """``read``, ``detect``, ``align`` and ``encode``. It never changes, so threads may share it.

    ``crops`` joins the first three steps, and ``encode_many`` all four.

    Attributes:
        model: unfitted; only its ``encode`` is used here.
        kind: whether pictures are whole ``photos`` or ready-made ``crops``; None until it is known.
        guessed: whether ``kind`` was left for the pictures to settle.
        threaded: whether the pictures of a batch may share the cores.
    """

    detector: Detector
    aligner: Aligner
    model: Recogniser
    kind: Kind | None = None
    guessed: bool = True
    threaded: bool = True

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
                templates.append(self.model.encode(as_images(batch, device)))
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
        if sample.box:
            face = self._in_box(sample, picture, faces)
        else:
            face = framing.subject(faces, picture.size) if faces else None
        crop = face and self._aligned(sample, picture, [face])[0]
        return crop, [other for other in faces if other is not face]

    def encode_many(
        self, samples: Iterable[Sample], cut: Cut | None = None, then: Then | None = None
    ) -> Iterator[Encoded | QFaceError]:
        """For each sample in turn, its faces and templates, or why it could not be used.

        Args:
            cut: gives the crops of one sample, in any thread. By default, :meth:`crops`.
            then: takes a batch of crops and their templates, and gives their ``results``.
        """

        def cut_out(sample: Sample) -> Encoded:
            return Encoded(sample, (cut or self.crops)(sample), NOT_YET)

        waiting = iter(samples)
        while batch := self.map(cut_out, islice(waiting, self.model.batch_size)):
            done = iter(self._encode_together([p for p in batch if isinstance(p, Encoded)], then))
            yield from (next(done) if isinstance(p, Encoded) else p for p in batch)

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> list[R | QFaceError]:
        """``work`` on each picture, or why it failed, on every core where that helps."""
        heavy = self.kind != "crops" or self.model.alignment == "landmarks"
        return attempt_each(work, items, heavy and self.threaded and self.detector.thread_safe)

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
            f"{samples[0].name}: looks like a photo, but this gallery holds ready-made crops",
            "holds_crops",
        )
        return self if self.kind else replace(self, kind="crops" if lead > 0 else "photos")

    def looking_for(self, min_face: int | None) -> "Pipeline":
        """This pipeline, finding faces down to ``min_face`` pixels. None changes nothing."""
        return self if min_face is None else self.detecting_with(min_face=min_face)

    def for_video(self) -> "Pipeline":
        """This pipeline without the search for faces on their side, since frames are upright."""
        return self.detecting_with(**self.detector.upright_settings)

    def detecting_with(self, **settings: Any) -> "Pipeline":
        """This pipeline, with a copy of its detector that has these ``settings``."""
        detector = clone(self.detector)
        for name, value in settings.items():
            setattr(detector, name, value)
        check_settings(detector)
        return replace(self, detector=detector)

    def _encode_together(
        self, batch: list[Encoded], then: Then | None
    ) -> list[Encoded | QFaceError]:
        """A picture that the model fails on costs the others nothing."""
        crops = [crop for picture in batch for crop in picture.crops]
        results: list[Any] = []
        try:
            # Small tensors are handled much sooner in that mode, but are of limited use outside it.
            with torch.inference_mode() if then else nullcontext():
                templates = self.encode(crops)
                if then and crops:
                    size = self.model.batch_size
                    for some, rows in zip(batches(crops, size), templates.split(size), strict=True):
                        results += then(some, rows)
        except QFaceError as error:
            if error.code != "undefined_numbers":
                raise
            if len(batch) == 1:
                return [error.about(batch[0].sample.name)]
            return [self._encode_together([picture], then)[0] for picture in batch]
        bounds = pairwise(accumulate((len(picture.crops) for picture in batch), initial=0))
        return [
            Encoded(picture.sample, picture.crops, templates[start:end], results[start:end])
            for picture, (start, end) in zip(batch, bounds, strict=True)
        ]

    def _in_box(self, sample: Sample, picture: Picture, faces: Sequence[Face]) -> Face | None:
        """The face in the sample's box. Where detection is switched off, the box will do."""
        assert sample.box
        box = Face(*Face(*sample.box).box_within(*picture.size))
        require(
            min(box.width, box.height) > 0,
            f"{sample.name}: the box {' '.join(map(str, sample.box))} lies outside the picture",
        )
        if found := _face_at(box, faces):
            return found
        crowd = len(_within(box, faces))
        require(not crowd, f"{sample.name}: the box holds {crowd} faces", "several_faces")
        if self.kind == "crops" and not self.guessed:
            return box
        # The face may be smaller than the whole picture was searched for.
        smallest = max(box.size / 2, self.detector.resolution / 2)
        finer = sample.read(self._side_to_detect(*picture.size, smallest), picture.frame)
        margin = BOX_SURROUNDINGS * box.size
        around = Face(
            box.x - margin, box.y - margin, box.width + 2 * margin, box.height + 2 * margin
        )
        x, y, width, height = around.scaled(finer.scale).box_within(*finer.pixels.shape[:2])
        near = self.detector(
            finer.pixels[y : y + height, x : x + width].copy(), smallest * finer.scale
        )
        return _face_at(box, [face.scaled(1, (x, y)).scaled(1 / finer.scale) for face in near])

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


def as_images(crops: Sequence[Crop], device: torch.device) -> Tensor:
    """Crops as a model takes them: ``(N, 3, height, width)`` in [0, 1]."""
    images = torch.stack([crop.pixels for crop in crops]).to(device)
    return images.to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def _later_frames(sample: Sample, side: Side, first: Picture) -> Iterator[Picture]:
    """A few, evenly spaced among as many as can be decoded in reasonable time."""
    reach = min(first.frames, max(2, MAX_PIXELS // math.prod(first.size)))
    for frame in np.linspace(0, reach - 1, min(reach, FRAMES_TRIED))[1:]:
        with suppress(QFaceError):  # a file that is cut off still shows its earlier frames
            yield sample.read(side, round(frame))


def _within(box: Face, faces: Sequence[Face]) -> list[Face]:
    return [face for face in faces if box.shared_area(face) > face.size**2 / 2]


def _face_at(box: Face, faces: Sequence[Face]) -> Face | None:
    """The face that fills ``box`` or, if that is loosely drawn, the only one within it."""
    within = _within(box, faces)
    only = within[0] if len(within) == 1 else None
    return max(filter(box.is_same, faces), key=box.overlap, default=only)
