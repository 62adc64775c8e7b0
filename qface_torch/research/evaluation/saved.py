"""Which photos of a data set test a gallery that is already made."""

from collections.abc import Sequence
from contextlib import suppress

from ...basics.errors import warn
from ...data.images import BlankImage
from ...data.samples import Sample
from ...gallery import Gallery
from ...gallery.enrolment import NoSingleFace, enrolment_crop, require_one_owner
from ...store.roster import Photo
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
    photos = {photo.digest: photo for photo in gallery.photos}
    enrolled = []
    others = []
    unused = []
    for sample in samples:
        if sample.split == "test" and protocol.name == "holdout":
            others.append(sample)  # if it is enrolled, probing will refuse it
        elif copies := [photos[d] for d in _digests(gallery, sample) if d in photos]:
            require_one_owner(Photo(sample.person, sample.name, copies[0].digest), copies)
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


def _digests(gallery: Gallery, sample: Sample) -> tuple[str, ...]:
    """What ``sample`` would be known by, had it been enrolled."""
    with suppress(BlankImage, NoSingleFace):
        if sample.box:  # each face of a group photo has its own
            return enrolment_crop(gallery.pipeline, sample, largest=True)[0].digests
        return sample.digests()
    return ()


def _warn_of_names(known: Sequence[str], probed: set[str]) -> None:
    """A person whose name is spelt otherwise in the data set would be tested as a stranger."""
    strangers = sorted(probed.difference(known))
    spellings = {_letters(name): name for name in known}
    if alike := [name for name in strangers if _letters(name) in spellings]:
        warn(
            f"{alike[0]!r} is tested as a stranger, though the checkpoint knows "
            f"{spellings[_letters(alike[0])]!r}; a name must be spelt alike in both"
        )
    elif len(strangers) == len(probed):
        warn("no probe is of a person whom the checkpoint knows, so only strangers are tested")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name
