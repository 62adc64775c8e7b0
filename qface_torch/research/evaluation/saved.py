"""Which photos of a data set test a gallery that is already made."""

from collections.abc import Callable, Sequence

import numpy as np

from ...basics.errors import ignoring, require, warn
from ...basics.text import counted, namesakes
from ...data.samples import Sample
from ...gallery import Gallery
from ...recognition import Pipeline
from ...recognition.subjects import NO_SINGLE_FACE, recorded_subject
from ...store.faces import NewFace, by_digest, digest_key, require_one_owner
from ..protocols import Protocol, Split


def original_split(
    gallery: Gallery, samples: Sequence[Sample], protocol: Protocol, seed: int
) -> Split | None:
    """The split that made ``gallery``, unless the data set has changed since."""
    split = protocol.split(samples, seed)
    offered = {(sample.person, sample.name) for sample in split.enrolled}
    return split if all((p.person, p.name) in offered for p in gallery.photos) else None


def split_around(
    gallery: Gallery, samples: Sequence[Sample], protocol: Protocol, seed: int
) -> Split:
    """Every photo that ``gallery`` has not enrolled is a probe, or each of a manifest's test rows.

    Enrolled photos are known by their pixels, so they may have been moved or renamed.
    """
    photos = by_digest(gallery.photos)
    enrolled = []
    others = []
    unused = []
    for sample in samples:
        if sample.split == "test" and protocol.name == "holdout":
            others.append(sample)  # if it is enrolled, probing will refuse it
        elif (face := _face_if(photos.__contains__, gallery.pipeline, sample)) and face.copies(
            photos
        ):
            require_one_owner(face.record, face.copies(photos))
            enrolled.append(sample)
        elif sample.split == "train" and protocol.name == "holdout":
            unused.append(sample)
        else:
            others.append(sample)
    if unused:
        warn(
            f"left out {counted(len(unused), 'train row')} that the checkpoint has not enrolled, "
            f"such as {unused[0].name}; only a manifest's test rows are probes"
        )
    split = protocol.around(enrolled, others, set(gallery.people), seed)
    _warn_of_names(gallery.people, {sample.person for sample in split.probes})
    return split


def require_untrained(pipeline: Pipeline, trained_on: np.ndarray, probes: Sequence[Sample]) -> None:
    """Refuse any of ``probes`` whose face is among those that a model was ``trained_on``."""
    photos = set(trained_on[:, 0].tolist())
    for sample in probes if photos else ():
        face = _face_if(lambda digest: digest_key(digest) in photos, pipeline, sample)
        trained = face and face.is_among(trained_on)
        require(not trained, f"the probe {sample.name} is one of the model's training photos")


def _face_if(known: Callable[[str], bool], pipeline: Pipeline, sample: Sample) -> NewFace | None:
    """The face of ``sample``. It is searched for only if it has a box, or a ``known`` digest."""
    with ignoring("blank_image", *NO_SINGLE_FACE):
        if sample.box or any(map(known, sample.digests(pipeline.read(sample)))):
            return recorded_subject(pipeline, sample).new
    return None


def _warn_of_names(known: Sequence[str], probed: set[str]) -> None:
    """A person whose name is spelt otherwise in the data set would be tested as a stranger."""
    strangers = sorted(probed.difference(known))
    if alike := [(name, other) for name, other in namesakes(strangers, known) if other in known]:
        warn(
            f"{alike[0][0]!r} is tested as a stranger, though the checkpoint knows "
            f"{alike[0][1]!r}; a name must be spelt alike in both"
        )
    elif len(strangers) == len(probed):
        warn("no probe is of a person whom the checkpoint knows, so only strangers are tested")
