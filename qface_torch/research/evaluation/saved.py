"""Which photos of a data set test a gallery that is already made."""

from collections.abc import Sequence

from ...basics.errors import ignoring, warn
from ...basics.text import namesakes
from ...data.samples import Sample
from ...gallery import Gallery
from ...recognition.subjects import NO_SINGLE_FACE, recorded_subject
from ...store.faces import FaceRecord, by_digest, require_one_owner
from ..protocols import Protocol, Split
from .summary import counted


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
        elif _is_enrolled(gallery, sample, photos):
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


def _is_enrolled(gallery: Gallery, sample: Sample, known: dict[str, list[FaceRecord]]) -> bool:
    """Only a photo that the gallery may hold is searched for its face."""
    with ignoring("blank_image", *NO_SINGLE_FACE):
        pipeline = gallery.pipeline
        may_hold = sample.box or not known.keys().isdisjoint(sample.digests(pipeline.read(sample)))
        if may_hold and (face := recorded_subject(pipeline, sample).new):
            require_one_owner(face.record, face.copies(known))
            return bool(face.copies(known))
    return False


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
