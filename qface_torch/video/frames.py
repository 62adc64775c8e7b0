"""The frames of a clip that are worth enrolling: a few, sharp, different, and of one person."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..basics.errors import QFaceError, require, warn
from ..data.images import Picture
from ..data.samples import Sample
from ..data.videos import is_video
from ..recognition.pipeline import Crop, Pipeline
from ..recognition.subjects import rivals_of
from .footage import Frame
from .shots import Shot, shots_of
from .tracking import SEARCH_EVERY

EXAMINED = 40  # frames of a clip, at most, evenly spaced
CHOSEN = 5  # frames to enrol, at most
GOOD = 0.75  # the share of the best frame's quality that the others need
DUPLICATE = 0.97  # the likeness from which a frame adds nothing
PASSING = 0.2  # the share of the frames that someone else may be in, who is only passing


class Still(NamedTuple):
    """A frame, its subject, and whether another face there could be the person meant."""

    frame: Frame
    crop: Crop
    rivalled: bool


def expand_videos(
    pipeline: Pipeline, samples: Iterable[Sample], largest: bool = False
) -> tuple[list[Sample], list[QFaceError]]:
    """``samples`` with each video replaced by its chosen frames, and why any video was refused.

    The choice depends on the clip and the pipeline alone, so enrolling it twice changes nothing.
    With ``largest``, a clip of several people is taken to be of whoever is largest for longest.
    """
    expanded = []
    refused = []
    for sample in samples:
        try:
            expanded += _chosen(pipeline, sample, largest) if is_video(sample.source) else [sample]
        except QFaceError as error:
            refused.append(error)
    return expanded, refused


def _chosen(pipeline: Pipeline, clip: Sample, largest: bool) -> list[Sample]:
    stills: list[Still] = []
    try:
        stills.extend(_stills(pipeline.for_video(), clip))
    except QFaceError as error:
        if not stills:
            raise
        warn(f"{error}; frames were chosen from what it has")
    require(stills, f"{clip.name}: no face was found", "no_face")
    several = QFaceError(f"{clip.name}: shows several people; trim it", "several_faces")
    if not largest:
        if np.mean([still.rivalled for still in stills]) > PASSING:
            raise several
        stills = [still for still in stills if not still.rivalled]
    crops = [still.crop for still in stills]
    shots = shots_of(pipeline.model, crops, pipeline.encode(crops))
    likeness = np.array([[shot.likeness([other]) for other in shots] for shot in shots])
    continuity = pipeline.model.video_continuity()
    subject, *others = _groups(likeness, continuity.surely)
    for group in others:
        if len(group) > max(1, PASSING * len(shots)) and not largest:
            unlinked = np.delete(likeness[group], group, 1).max() < continuity.surely
            if unlinked and likeness[np.ix_(subject, group)].mean() < continuity.possibly:
                raise several
            warn(f"{clip.name}: may show several people; the one seen for longest was enrolled")
            break
    return [_sample(clip, stills[row]) for row in _varied(shots, subject)]


def _stills(pipeline: Pipeline, clip: Sample) -> Iterator[Still]:
    from .decoding import open_file

    footage = open_file(Path(clip.source))  # type: ignore[arg-type]
    interval = max(SEARCH_EVERY, (footage.seconds or 0) / EXAMINED)
    examined = -math.inf
    with closing(footage.frames) as frames:
        for frame in frames:
            # Where the length is not stated, the frames examined grow sparser as it goes on.
            if frame.time - examined < max(interval, frame.time / EXAMINED):
                continue
            examined = frame.time
            pixels = frame.pixels()
            crop, others = pipeline.subject(replace(clip, source=pixels), Picture(pixels))
            if crop is not None:
                yield Still(frame, crop, bool(rivals_of(clip, crop, others)))


def _groups(likeness: np.ndarray, surely: float) -> list[np.ndarray]:
    """The rows of each person in a clip, the one who is seen most first.

    Groups join by their mean likeness, so one blurred frame cannot link two people. A run of frames
    that each hardly differ from the last is one person, however far the head turns in it.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(likeness) == 1:
        return [np.zeros(1, int)]
    breaks = likeness.diagonal(1) < (1 + surely) / 2
    runs = np.concatenate([[0], breaks.cumsum()])
    distances = np.where(runs[:, None] == runs, 0, 1 - likeness).clip(0)
    tree = linkage(distances[np.triu_indices(len(runs), 1)], "average")
    labels = fcluster(tree, 1 - surely, "distance")
    return sorted((np.flatnonzero(labels == n) for n in np.unique(labels)), key=len, reverse=True)


def _varied(shots: Sequence[Shot], rows: Iterable[int]) -> list[int]:
    """The best of ``rows``, and then each time the good one that is least like those chosen."""
    best, *rest = sorted(rows, key=lambda row: -shots[row].quality)
    good = [row for row in rest if shots[row].quality >= GOOD * shots[best].quality]
    chosen = [best]
    while good and len(chosen) < CHOSEN:
        likeness, row = min((shots[row].likeness(shots[n] for n in chosen), row) for row in good)
        if likeness >= DUPLICATE:
            break
        chosen.append(row)
        good.remove(row)
    return sorted(chosen)


def _sample(clip: Sample, still: Still) -> Sample:
    name = f"{clip.name}#t={still.frame.time:.2f}"
    return replace(clip, source=still.frame.pixels(), name=name, box=still.crop.box)
