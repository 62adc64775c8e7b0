"""Showing a protocol's probes to a gallery."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from torch import Tensor

from ..data.images import BlankImage, Picture
from ..data.samples import Sample
from ..detection import each_photo
from ..errors import require
from ..gallery import Gallery
from ..gallery.enrolment import Photo, require_one_owner
from ..nn.fuzzy import UNKNOWN, decide
from .scores import Outcome


def probe(
    gallery: Gallery, batches: Iterable[Sequence[Sample]], repeat: int, holdout: bool
) -> tuple[list[list[Outcome]], float]:
    """The outcomes of each batch, and the seconds spent between decoded pixels and answers.

    Under ``holdout``, a probe that the gallery has enrolled is refused.
    """
    people = gallery.fit()
    labels = {person: label for label, person in enumerate(people)}
    enrolled = {photo.digest: photo for photo in gallery.photos}
    seen: dict[str, Photo] = {}
    outcomes, seconds = [], 0.0
    for batch in batches:
        pictures: dict[int, Picture] = {}
        for index, sample in enumerate(batch):
            with suppress(BlankImage):
                pictures[index] = sample.read()
                if holdout:
                    _require_unseen(sample, pictures[index].digest(), enrolled, seen)
        start = time.perf_counter()
        pairs = [(batch[index], picture) for index, picture in pictures.items()]
        faces = each_photo(lambda pair: gallery.faces(*pair), pairs, gallery.kind, gallery.detector)
        crops = {
            i: f[0][1] for i, f in zip(pictures, faces, strict=True) if isinstance(f, list) and f
        }
        scores = gallery.scores(list(crops.values()))
        answers = decide(scores, gallery.threshold).tolist()
        seconds += time.perf_counter() - start
        found = dict(zip(crops, zip(scores, answers, strict=True), strict=True))
        outcomes.append(
            [
                _outcome(
                    sample,
                    repeat,
                    gallery.threshold,
                    people,
                    labels.get(sample.person),
                    found.get(i),
                )
                for i, sample in enumerate(batch)
            ]
        )
    return outcomes, seconds


def _require_unseen(
    sample: Sample, digest: str, enrolled: dict[str, Photo], seen: dict[str, Photo]
) -> None:
    require(
        digest not in enrolled,
        f"the probe {sample.name} is the same photo as the enrolled "
        f"{enrolled[digest].name if digest in enrolled else ''}, which holdout forbids",
    )
    photo = Photo(sample.person, sample.name, digest)
    require_one_owner(photo, [seen.setdefault(digest, photo)])


def _outcome(
    sample: Sample,
    repeat: int,
    threshold: float,
    people: list[str],
    label: int | None,
    found: tuple[Tensor, int] | None,
) -> Outcome:
    probe = (repeat, sample.name, sample.person, sample.view, label is not None)
    if found is None:
        return Outcome(*probe, "no_face", threshold, extras=sample.extras)
    scores, answer = found[0].tolist(), found[1]
    best = scores.index(max(scores))
    score, rank, own = scores[best], None, None
    if label is not None:
        own = scores.pop(label)
        rank = 1 if best == label else 1 + sum(other >= own for other in scores)
    status, name = ("unknown", None) if answer == UNKNOWN else ("match", people[answer])
    other = max(scores, default=None)
    return Outcome(
        *probe, status, threshold, name, people[best], score, rank, own, other, sample.extras
    )
