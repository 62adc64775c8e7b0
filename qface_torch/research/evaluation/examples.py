"""The report's two explained probes: one that was answered rightly, and one wrongly."""

import warnings
from functools import partial

import numpy as np

from ...basics.errors import QFaceWarning
from ...data.samples import Sample
from ...recognition.explanations import explain
from ...recognition.subjects import subject_of
from ...store.faces import FaceRecord
from ..explaining import answer, layouts
from ..explaining.enrolled import crop_of, on_disk
from .mistakes import photo_name
from .pages import Page
from .results import Result
from .scores import Outcome


def show_examples(page: Page, result: Result) -> None:
    """The key pictures of each. They are of the first repeat, whose gallery is the one kept."""
    snapshot = result.gallery.snapshot()
    for heading, (outcome, probe) in examples(result).items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", QFaceWarning)  # a test takes its photos as they are
            why = explain(
                snapshot,
                probe,
                rival=outcome.person if outcome.enrolled else None,
                cut=lambda sample: [subject_of(snapshot.pipeline, sample)[0]],
            )
            panels = layouts.key_panels(why, partial(_picture, result))
        who = outcome.person if outcome.enrolled else f"{outcome.person}, who is not enrolled"
        page.heading(heading)
        sentences = [
            f"{photo_name(outcome)} is of {who}.",
            answer.verdict(why),
            answer.on_raw_scale(why),
        ]
        if cited := layouts.paper(why):
            sentences.append(f"Equations are numbered as in {cited}.")
        page.paragraph(" ".join(filter(None, sentences)))
        layouts.show(page, panels)


def examples(result: Result) -> dict[str, tuple[Outcome, Sample]]:
    """The probes of middling score among the right answers and the wrong, by their headings.

    A known face is preferred to a stranger if right, and a wrong name to "unknown" if wrong.
    """
    pairs = zip(result.outcomes, result.probes, strict=True)
    scored = [(o, probe) for o, probe in pairs if not o.repeat and o.score is not None]
    scored.sort(key=lambda pair: pair[0].best)
    chosen = {}
    for heading, right in ("A right answer, explained", True), ("A wrong answer, explained", False):
        if alike := [pair for pair in scored if pair[0].right == right]:
            alike = [pair for pair in alike if pair[0].answer] or alike
            chosen[heading] = alike[len(alike) // 2]
    return chosen


def _picture(result: Result, face: FaceRecord) -> np.ndarray | None:
    listed = (s for s in result.enrolled[0] if (s.name, s.person) == (face.name, face.person))
    sample = next(listed, None) or on_disk(face)
    return crop_of(result.gallery.pipeline, sample) if sample else None
