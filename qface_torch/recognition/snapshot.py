"""A gallery as one question sees it, whatever is enrolled or removed meanwhile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from ..basics.errors import QFaceError, warn
from ..data.samples import Sample
from ..detection import framing
from ..matching.index import Index
from ..store.records import Records
from .matches import Candidate, Match
from .pipeline import Crop, Encoded, Pipeline

TIGHT = 0.85  # a face this share of its picture's width has lost the outline of its head


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The ``pipeline`` from a picture to templates, the ``index`` from those to names, the
    ``threshold`` that a score must exceed, and the ``records`` of those enrolled."""

    pipeline: Pipeline
    index: Index
    threshold: float
    records: Records

    def identify(
        self, samples: Iterable[Sample], top: int = 1, claim: str | None = None
    ) -> Iterator[list[Match] | QFaceError]:
        """For each sample in turn, its matches or why it could not be read.

        With a ``claim``, each match is about that person.
        """
        claim = None if claim is None else self.records.enrolled(claim)
        each = self.pipeline.encode_many(samples, then=partial(self.matches, top=top, claim=claim))
        return (e if isinstance(e, QFaceError) else self.with_warnings(e, claim) for e in each)

    def matches(
        self, crops: Sequence[Crop], templates: Tensor, top: int = 1, claim: str | None = None
    ) -> list[Match]:
        """A match for each of some faces that the pipeline has encoded."""
        index, threshold = self.index, self.threshold
        raw = index.match(templates)
        scores = index.calibrate(raw)
        order = raw.topk(min(top, len(index.people))).indices  # calibration rounds tiny ones alike
        values = scores.gather(1, order)
        passed = index.decide(values[:, :1], threshold)
        claimed = None if claim is None else scores[:, index.label_of(claim)].tolist()
        probes = templates.cpu().numpy()
        matches = []
        for row, (labels, best) in enumerate(zip(order.tolist(), values.tolist(), strict=True)):
            ranked = tuple(Candidate(index.people[n], s) for n, s in zip(labels, best, strict=True))
            name, score = ranked[0]
            wanted, named = claim in (None, name), passed[row] is not None
            closest = index.closest_row(probes[row], labels[0])
            indistinct = (
                wanted
                and not named
                and index.crowded_out(templates[row], closest, raw[row, labels[0], None], threshold)
            )
            matches.append(
                Match(
                    person=name if wanted and named else None,
                    best_match=name,
                    score=score if claimed is None else claimed[row],
                    threshold=threshold,
                    box=crops[row].box,
                    candidates=ranked,
                    closest_photo=self.records.photo_name(closest),
                    confidence=crops[row].face.confidence,
                    landmarks=crops[row].face.landmarks,
                    indistinct=indistinct,
                    frame=crops[row].frame,
                )
            )
        return matches

    def with_warnings(self, picture: Encoded, claim: str | None = None) -> list[Match]:
        """Its matches, with a warning wherever "unknown" may not mean a stranger."""
        matches, name = list(picture.results), picture.sample.name
        if claim is None and matches and not any(match.person for match in matches):
            self._warn_of_framing(name, picture.crops[0])
        for match in matches:
            if match.indistinct:
                warn(
                    f"{name}: a face is too like many others to tell whose it is; "
                    "if they are enrolled, more photos of them help"
                )
        return matches

    def _warn_of_framing(self, name: str, crop: Crop) -> None:
        if self.pipeline.model.alignment == "landmarks":
            return
        size = crop.picture_size
        if self.pipeline.kind == "crops":
            if crop.face.width < size[1] or not framing.shaped_like_crop(size):
                warn(
                    f"{name}: looks like a whole photo, but this gallery holds ready-made "
                    "crops; if it is someone enrolled, cut the face out as theirs were"
                )
        elif crop.face.width > TIGHT * size[1]:
            warn(
                f"{name}: looks like a tight crop, but this gallery holds whole photos; "
                "if it is someone enrolled, give a picture of the whole head"
            )
