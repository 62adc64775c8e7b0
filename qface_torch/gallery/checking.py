"""Will this gallery work? It is judged from its templates and records, without the photos."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..basics.runtime import Progress, batches, inference, no_progress
from ..detection.quality import ENOUGH_PHOTOS, FLAWS, indistinct_people
from ..matching.calibration import Calibration
from ..matching.index import Index
from ..matching.misfiles import WITNESSES, Pair, examine
from ..matching.priors import trusted_prior
from ..matching.tails import Estimator
from ..matching.trials import SCORES_AT_ONCE, Trials, try_photos
from ..models import Recogniser
from ..nn.fuzzy import UNKNOWN, decide
from ..recognition.snapshot import Snapshot
from ..store.roster import Roster

KINDS = ("misfiled", "duplicate", "look_alike", *FLAWS, "few_photos")  # the gravest first
CLEAR = 2.0  # the score from which a photo plainly resembles a person
BEYOND_CHANCE = 0.15  # decades above the closest pair that so many people would have by chance
STRAY = 0.5  # the score below which a photo is as unlike its person as a stranger may be
STRAY_SPREADS = 3.0  # and how far it must lie below the gallery's other photos
SPREAD_PER_DEVIATION = 1.4826  # a Gaussian's σ over its median absolute deviation


class Finding(NamedTuple):
    """One thing that may keep a gallery from working.

    Attributes:
        kind: ``misfiled``, ``duplicate``, ``look_alike``, ``small``, ``dark``, ``blurred``,
            ``turned`` or ``few_photos``.
        person: whom it is about.
        photo: the name of their photo, if it is about one.
        other: the other person, if it is about two.
        message: what was found, as a sentence.
        advice: what to do about it.
    """

    kind: str
    person: str
    photo: str | None
    other: str | None
    message: str
    advice: str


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
    index = snapshot.index
    roster = index.roster
    with inference():
        trials = try_photos(index.model, progress)
        confusions = list(_confusions(index, trials))
    tested = np.isfinite(trials.own)
    own = index.calibrate(torch.from_numpy(trials.own)[:, None])
    named = decide(own, snapshot.threshold).numpy() != UNKNOWN
    named &= trials.best == trials.rivals.people
    judged = tested & ~np.isin(trials.rivals.people, _mixed_up(index.people, confusions))
    short = _short_of_photos(index, trials.rivals.people[judged], named[judged])
    findings = [*confusions, *_poor_photos(roster), *short]
    findings.sort(
        key=lambda finding: (KINDS.index(finding.kind), finding.person, finding.other or "")
    )
    counted = named[tested & trials.typical]
    share = float(counted.mean()) if len(counted) else None
    return Report(findings, len(index.people), len(roster), len(counted), share)


def _confusions(index: Index, trials: Trials) -> Iterator[Finding]:
    """Misfiled photos, people under two names, and look-alikes."""
    rivals = trials.rivals
    pairs = [_pair(*people) for people in zip(rivals.people, rivals.matches, strict=True)]
    outscored = np.isfinite(trials.own) & (trials.best != rivals.people)
    scale = _clean_calibration(index, trials, pairs, outscored)
    if scale is None:
        return
    own, rival = (scale(torch.from_numpy(raw)).numpy() for raw in (trials.own, rivals.scores))

    limit = max(CLEAR, math.log10(len(index.people))) + BEYOND_CHANCE
    close = sorted(np.flatnonzero(rival > limit).tolist(), key=pairs.__getitem__)
    duplicates, misfiled = _examined(index.model, scale, trials, close, limit)
    yield from (_duplicate(*(index.people[person] for person in pair)) for pair in duplicates)

    explained = set(duplicates)
    resembles = outscored & (rival > CLEAR)
    wrong = outscored & np.isin(trials.rows, misfiled)
    wrong |= _strays(index.roster, trials, own, resembles)
    for trial in np.flatnonzero(wrong).tolist():
        if resembles[trial] and pairs[trial] in duplicates:
            continue
        photo = index.roster.photos[trials.rows[trial]]
        other = index.people[rivals.matches[trial]] if resembles[trial] else None
        yield _misfiled(photo.person, photo.name, other)
        explained.add(pairs[trial])

    for pair in sorted({pairs[trial] for trial in close} - explained):
        yield _look_alike(*(index.people[person] for person in pair))


def _examined(
    model: Recogniser, scale: Calibration, trials: Trials, close: list[int], limit: float
) -> tuple[set[Pair], list[int]]:
    """The people under two names, and the misfiled rows, among the ``close`` trials."""
    duplicates: set[Pair] = set()
    misfiled = []
    size = max(1, SCORES_AT_ONCE // (WITNESSES * len(model.labels)))
    for some in map(np.array, batches(close, size)):
        rows = torch.from_numpy(trials.rows[some]).to(model.labels.device)
        found = examine(model, scale, rows, trials.rivals.where(some), limit)
        duplicates.update(found.duplicates)
        misfiled += [row for row, _ in found.misfiled]
    return duplicates, misfiled


def _clean_calibration(
    index: Index, trials: Trials, pairs: list[Pair], outscored: np.ndarray
) -> Calibration | None:
    """The gallery's calibration, less the pairs of people that a misfiled photo may have joined.

    A few faults would otherwise raise the bar that they are to be found by.
    """
    doubtful = {pairs[trial] for trial in np.flatnonzero(outscored & _far_apart(trials))}
    kept = trials.typical & np.array([pair not in doubtful for pair in pairs])
    tail = Estimator().fit(trials.rivals.where(kept), trusted_prior(index.model))
    return tail and Calibration(*tail)


def _far_apart(trials: Trials) -> np.ndarray:
    """Whether each photo's rival scores more like a true person than like the usual rival."""
    own, rival = (raw[np.isfinite(raw)] for raw in (trials.own, trials.rivals.scores))
    if not len(own) or not len(rival):
        return np.zeros(len(trials.rows), bool)
    return trials.rivals.scores > (np.median(own) + np.median(rival)) / 2


def _strays(roster: Roster, trials: Trials, own: np.ndarray, resembles: np.ndarray) -> np.ndarray:
    """Which photos match none of their person's others, in a gallery where most photos do."""
    tested = np.isfinite(own)
    if not (tested & trials.typical).any():
        return np.zeros_like(tested)
    usual = own[tested & trials.typical]
    spread = SPREAD_PER_DEVIATION * np.median(abs(usual - np.median(usual)))
    strays = tested & (own < min(STRAY, np.median(usual) - STRAY_SPREADS * spread))

    # Of two photos that disagree, one is enough to report: the one like someone else, if either is.
    people = trials.rivals.people
    reported = set(people[resembles].tolist())
    of_two = np.bincount(roster.people.numbers)[people] == 2
    for trial in np.flatnonzero(strays & of_two)[::-1]:
        strays[trial] = people[trial] not in reported
        reported.add(people[trial])
    return strays


def _mixed_up(people: Sequence[str], confusions: Sequence[Finding]) -> list[int]:
    """Those with a misfiled photo or a second name, whom more photos would not help."""
    names = {finding.person for finding in confusions if finding.kind != "look_alike"}
    names |= {finding.other or "" for finding in confusions if finding.kind == "duplicate"}
    return [number for number, person in enumerate(people) if person in names]


def _poor_photos(roster: Roster) -> Iterator[Finding]:
    for photo in roster.photos:
        for flaw in photo.flaws.split():
            message = f"The face in {photo.name} {FLAWS[flaw].fault}."
            advice = f"Enrol a photo {FLAWS[flaw].remedy}."
            yield Finding(flaw, photo.person, photo.name, None, message, advice)


def _short_of_photos(index: Index, people: np.ndarray, named: np.ndarray) -> Iterator[Finding]:
    """People with one photo, and those whose photos do not name one another."""
    roster = index.roster
    indistinct = set(indistinct_people(index.model, roster, roster.photos))
    counts = np.bincount(roster.people.numbers)
    tried = np.bincount(people, minlength=len(counts))
    missed = np.bincount(people[~named], minlength=len(counts))
    failing = (tried == counts) & (2 * missed > tried)
    for number in np.flatnonzero((counts == 1) | failing).tolist():
        person = roster.people.names[number]
        message = f"{person} has only one photo."
        if failing[number]:
            message = (
                f"{missed[number]} of {person}'s {counts[number]} photos "
                "would not be named from the others."
            )
        if person in indistinct:
            message += " Their face is much like many others, so it needs a close match."
        advice = "Enrol more photos, from other days"
        advice += f": {ENOUGH_PHOTOS} or more in all." if counts[number] < ENOUGH_PHOTOS else "."
        yield Finding("few_photos", person, None, None, message, advice)


def _misfiled(person: str, photo: str, other: str | None) -> Finding:
    if other is None:
        message = f"{photo} is filed under {person}, but is unlike their other photos."
        advice = "If it shows someone else, take it out with `qface remove --photo`."
    else:
        message = f"{photo} is filed under {person}, but looks more like {other}."
        advice = f"If so, take it out with `qface remove --photo`, and enrol it as {other}."
    return Finding("misfiled", person, photo, other, message, advice)


def _duplicate(person: str, other: str) -> Finding:
    message = f"{person} and {other} look like one person, enrolled under two names."
    advice = "If so, join them with `qface rename --join`."
    return Finding("duplicate", person, None, other, message, advice)


def _look_alike(person: str, other: str) -> Finding:
    message = f"{person} and {other} look alike, and may be taken for each other."
    advice = "Enrol more clear photos of both or, if they are one, use `qface rename --join`."
    return Finding("look_alike", person, None, other, message, advice)


def _pair(first: int, second: int) -> Pair:
    return int(min(first, second)), int(max(first, second))
