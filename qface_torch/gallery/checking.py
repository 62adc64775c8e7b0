"""Will this gallery work? It is judged from its templates and records, without the photos."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..basics.runtime import Progress, inference, no_progress
from ..matching import misfiles
from ..matching.trials import Trial, try_gallery
from ..recognition import Snapshot
from . import findings
from .findings import ENOUGH_PHOTOS, FLAWS, Finding

KINDS = ("misfiled", "duplicate", "look_alike", *FLAWS, "few_photos")  # the gravest first


@dataclass(frozen=True)
class Report:
    """What :meth:`Gallery.check <qface_torch.Gallery.check>` found.

    Attributes:
        findings: the gravest first.
        people, photos: how many the gallery holds.
        tried: how many photos the estimate rests on: those of people who have several.
        named: the share of those that are named rightly when left out; None if there are none.
    """

    findings: list[Finding]
    people: int
    photos: int
    tried: int
    named: float | None


def check(snapshot: Snapshot, progress: Progress = no_progress) -> Report:
    """Look for everything in ``KINDS``, and estimate how many new photos would be named."""
    index, records = snapshot.index, snapshot.records
    with inference():
        trials = try_gallery(index.model, progress)
        confusions = misfiles.among_all(index.model, trials)
    tested = [trial for trial in trials if trial.tested]
    own = index.calibrate(torch.tensor([trial.own_score for trial in tested]).view(-1, 1))
    passed = zip(tested, index.decide(own, snapshot.threshold), strict=True)
    named = {trial.row for trial, name in passed if name is not None and not trial.outscored}
    # More photos would not help someone who has a misfiled one, or a second name.
    mixed_up = {confusion.person for confusion in confusions if confusion.kind != "look_alike"}
    mixed_up |= {c.other for c in confusions if c.kind == "duplicate" and c.other is not None}
    poor = records.faces_at(np.flatnonzero(records.references["flaws"] != ""))
    found = [
        *(findings.of_confusion(confusion, records) for confusion in confusions),
        *(finding for face in poor for finding in findings.of_flaws(face)),
        *_short_of_photos(snapshot, [t for t in tested if t.person not in mixed_up], named),
    ]
    found.sort(key=lambda finding: (KINDS.index(finding.kind), finding.person, finding.other or ""))
    counted = [trial.row in named for trial in tested if trial.typical]
    share = sum(counted) / len(counted) if counted else None
    return Report(found, len(index.people), len(records), len(counted), share)


def _short_of_photos(
    snapshot: Snapshot, trials: Sequence[Trial], named: set[int]
) -> Iterator[Finding]:
    """People with one photo, and those whose photos are mostly not among the rows ``named``."""
    records = snapshot.records
    everyone = np.arange(len(records))
    indistinct = set(findings.indistinct_people(snapshot.index.model, records, everyone))
    tried = Counter(trial.person for trial in trials)
    missed = Counter(trial.person for trial in trials if trial.row not in named)
    for label, photos in enumerate(np.bincount(records.labels).tolist()):
        person = records.people[label]
        if photos == 1:
            message = f"{person} has only one photo."
        elif tried[label] == photos and 2 * missed[label] > photos:
            message = (
                f"{missed[label]} of {person}'s {photos} photos would not be named from the others."
            )
        else:
            continue
        if person in indistinct:
            message += " Their face is much like many others, so it needs a close match."
        advice = "Enrol more photos, from other days"
        advice += f": {ENOUGH_PHOTOS} or more in all." if photos < ENOUGH_PHOTOS else "."
        yield Finding("few_photos", person, None, None, message, advice)
