"""The report's worst mistakes, as the crops that the model compared."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..data.images import BlankImage
from ..data.samples import Sample
from .pages import Page
from .runs import Result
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
        with suppress(BlankImage):
            yield "the whole photo", [probe.read().pixels]
        return
    yield "probe", [_pixels(result, probe)]
    people = {outcome.best_match: "best match"}
    if outcome.enrolled:
        people.setdefault(outcome.person, "in truth")
    for person, role in people.items():
        theirs = [sample for sample in result.enrolled[outcome.repeat] if sample.person == person]
        nearest = sorted(theirs, key=lambda sample: sample.view != probe.view)[:CROPS_A_PERSON]
        absent = " (no photo at hand)" * (not theirs)
        yield f"{role}: {person}{absent}", [_pixels(result, sample) for sample in nearest]


def _pixels(result: Result, sample: Sample) -> np.ndarray:
    crop = result.gallery.pipeline.subject(sample)[0]
    return crop.pixels.permute(1, 2, 0).numpy() if crop else sample.read().pixels
