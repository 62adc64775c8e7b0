"""The report's worst mistakes, as the crops that the model compared."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ...basics.errors import ignoring
from ...data.samples import Sample
from ..explaining.enrolled import crop_of, on_disk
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


def photo_name(outcome: Outcome) -> str:
    """The end of a probe's path, and how it was degraded."""
    photo = "/".join(Path(outcome.path).parts[-2:])
    degradation = outcome.extras.get("degradation")
    return f"{photo} ({degradation})" if degradation else photo


def _kind(outcome: Outcome) -> str:
    if outcome.score is None:
        return "No face found"
    return "Wrong names" if outcome.answer else "Known faces turned away"


def _badness(outcome: Outcome) -> float:
    return outcome.best if outcome.answer else -(outcome.true_score or 0)


def _caption(outcome: Outcome) -> list[str]:
    who = outcome.person if outcome.enrolled else f"{outcome.person}, a stranger,"
    photo = photo_name(outcome)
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
        kept = filter(None, map(on_disk, result.gallery.records.faces_of(person or "")))
        crops = _crops(result, theirs or kept)
        shown = list(islice(crops, CROPS_A_PERSON))
        yield f"{role}: {person}" + " (no photo at hand)" * (not shown), shown


def _crops(result: Result, samples: Iterable[Sample]) -> Iterator[np.ndarray]:
    """What the model saw of each sample that shows a face, as ``(H, W, 3)`` pixels."""
    for sample in samples:
        if (pixels := crop_of(result.gallery.pipeline, sample)) is not None:
            yield pixels
