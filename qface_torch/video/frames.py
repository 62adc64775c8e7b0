"""The frames of a clip that are worth enrolling: a few, sharp, different, and of one person."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..basics.errors import QFaceError, warn
from ..data.images import Picture
from ..data.samples import Sample
from ..data.videos import is_video
from ..gallery.enrolment import NoSingleFace, rivals_of
from ..recognition.pipeline import Crop, Pipeline
from .footage import Frame
from .shots import Continuity, Shot, shots_of
from .tracking import SEARCH_EVERY, upright_only

EXAMINED = 40  # frames of a clip, at most, evenly spaced
CHOSEN = 5  # frames to enrol, at most
GOOD = 0.75  # the share of the best frame's quality that the others need
DUPLICATE = 0.97  # the likeness from which a frame adds nothing
PASSING = 0.2  # the share of the frames that someone else may be in, who is only passing


class Candidate(NamedTuple):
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
    candidates: list[Candidate] = []
    try:
        candidates.extend(_candidates(upright_only(pipeline), clip))
    except QFaceError as error:
        if not candidates:
            raise
        warn(f"{error}; frames were chosen from what it has")
    if not candidates:
        raise NoSingleFace(f"{clip.name}: no face was found")
    several = NoSingleFace(f"{clip.name}: shows several people; trim it, or use --largest")
    if not largest:
        if np.mean([candidate.rivalled for candidate in candidates]) > PASSING:
            raise several
        candidates = [candidate for candidate in candidates if not candidate.rivalled]
    crops = [candidate.crop for candidate in candidates]
    shots = shots_of(pipeline.model, crops, pipeline.encode(crops))
    likeness = np.array([[shot.likeness([other]) for other in shots] for shot in shots])
    continuity = Continuity.of(pipeline)
    subject, *others = _groups(likeness, continuity.surely)
    for group in others:
        if len(group) > max(1, PASSING * len(shots)) and not largest:
            unlinked = np.delete(likeness[group], group, 1).max() < continuity.surely
            if unlinked and likeness[np.ix_(subject, group)].mean() < continuity.possibly:
                raise several
            warn(f"{clip.name}: may show several people; the one seen for longest was enrolled")
            break
    return [_sample(clip, candidates[row]) for row in _varied(shots, subject)]


def _candidates(pipeline: Pipeline, clip: Sample) -> Iterator[Candidate]:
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
            still = replace(clip, source=pixels)
            crop, others = pipeline.subject(still, Picture(pixels))
            if crop is not None:
                yield Candidate(frame, crop, bool(rivals_of(crop, others)) and not clip.box)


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


def _sample(clip: Sample, candidate: Candidate) -> Sample:
    name = f"{clip.name}#t={candidate.frame.time:.2f}"
    return replace(clip, source=candidate.frame.pixels(), name=name, box=candidate.crop.box)
