"""The report's worst mistakes, as the crops that the model compared."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from ...basics.errors import QFaceError, ignoring
from ...data.samples import Sample
from ...gallery import Gallery
from .pages import Page
from .results import Result
from .scores import Outcome

MOST_OF_A_KIND = {"Wrong names": 8, "Known faces turned away": 8, "No face found": 4}
CROPS_A_PERSON = 2


def show_mistakes(page: Page, result: Result) -> None:
    """The most confident wrong names, the furthest misses, and photos where no face was found."""
    for kind, mistakes in worst(result).items():
        page.heading(f"Worst mistakes: {kind.lower()}")
        if kind != "No face found":
            page.paragraph(
                "The crops that the model compared: the probe's, then some of those enrolled."
            )
        for outcome, probe in mistakes:
            page.faces(_caption(outcome), _pictures(result, outcome, probe))


def worst(result: Result) -> dict[str, list[tuple[Outcome, Sample]]]:
    """The worst mistakes of each kind that occurred, with no photo twice in a kind."""
    kinds: dict[str, dict[str, tuple[Outcome, Sample]]] = {kind: {} for kind in MOST_OF_A_KIND}
    wrong = [(o, s) for o, s in zip(result.outcomes, result.probes, strict=True) if not o.right]
    for outcome, probe in sorted(wrong, key=lambda pair: _badness(pair[0]), reverse=True):
        kinds[_kind(outcome)].setdefault(outcome.path, (outcome, probe))
    return {k: list(found.values())[: MOST_OF_A_KIND[k]] for k, found in kinds.items() if found}


def _kind(outcome: Outcome) -> str:
    if outcome.score is None:
        return "No face found"
    return "Wrong names" if outcome.answer else "Known faces turned away"


def _badness(outcome: Outcome) -> float:
    return outcome.best if outcome.answer else -(outcome.true_score or 0)


def _caption(outcome: Outcome) -> list[str]:
    who = outcome.person if outcome.enrolled else f"{outcome.person}, a stranger,"
    photo = "/".join(Path(outcome.path).parts[-2:])
    if degradation := outcome.extras.get("degradation"):
        photo += f" ({degradation})"
    if outcome.score is None:
        return [who, photo]
    verdict = f"was named {outcome.answer}" if outcome.answer else "was called unknown"
    scores = f"score {outcome.score:.2f}, threshold {outcome.threshold:.2f}"
    return [f"{who} {verdict}", f"{photo}; {scores}"]


def _pictures(
    result: Result, outcome: Outcome, probe: Sample
) -> Iterator[tuple[str, list[np.ndarray]]]:
    if outcome.score is None:
        with ignoring("blank_image"):
            yield "the whole photo", [probe.read().pixels]
        return
    yield "probe", list(_crops(result, [probe]))
    people = {outcome.best_match: "best match"}
    if outcome.enrolled:
        people.setdefault(outcome.person, "in truth")
    for person, role in people.items():
        theirs = [sample for sample in result.enrolled[outcome.repeat] if sample.person == person]
        theirs.sort(key=lambda sample: sample.view != probe.view)
        crops = _crops(result, theirs or _on_disk(result.gallery, person))
        shown = list(islice(crops, CROPS_A_PERSON))
        yield f"{role}: {person}" + " (no photo at hand)" * (not shown), shown


def _crops(result: Result, samples: Iterable[Sample]) -> Iterator[np.ndarray]:
    """What the model saw of each sample that shows a face, as ``(H, W, 3)`` pixels."""
    for sample in samples:
        if crop := result.gallery.pipeline.subject(sample)[0]:
            yield crop.pixels.permute(1, 2, 0).numpy()


def _on_disk(gallery: Gallery, person: str | None) -> Iterator[Sample]:
    """The photos of ``person`` that are still where, and what, they were when enrolled."""
    for photo in gallery.records.faces_of(person or ""):
        sample = Sample(Path(photo.name), photo.person, photo.name, box=photo.box)
        with suppress(QFaceError):
            if os.path.isfile(photo.name) and photo.digest in sample.digests():
                yield sample
