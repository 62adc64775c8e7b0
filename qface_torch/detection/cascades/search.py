"""The search of one picture for upright faces.

A *sweep* of the whole picture gives hints. A *glance* at a hint, dense but of one variant, gives a
glimpse. A *study* of a glimpse, in several variants, gives a candidate, which is a face if it has
votes enough.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .portraits import LARGEST, portrait_parts
from .scans import FRONTAL, LIFTED, NODDING, PROFILES, TILTED, Variant, scan, sweep
from .views import Pyramid
from .votes import Cluster, agree, distinct, pool, pool_all

SWEEP_STEP = math.sqrt(2)  # from one size to the next, so each sweep costs half of the last

# Widths of a face, over the picture's shorter side.
CLOSE_UP = 0.39  # the scan of a portrait gets all the votes for a face this large
PORTRAIT = 0.3  # and some for one this large
LARGE = 1 / 4  # few windows are this large, so they get every variant and seldom pass by chance
MEDIUM = 1 / 7  # from here up, profiles are always sought

# The votes that a face needs.
CONVINCING = 24  # whatever its size
SURE = 12  # if it is large, or of a size with a convincing one
LIKELY = 6  # if it is large, and no other has twice as many
POSSIBLE = 3  # if it is large, and there is no other; a glimpse needs as many


class Reach(NamedTuple):
    """A dense scan around a face, in widths of its window: the part's side, and the sizes."""

    side: float
    least: float
    most: float


GLANCE = Reach(1.3, 0.75, 1.2)
STUDY = Reach(1.75, 0.75, 1.5)
OFF_CENTRE = 0.12  # widths of a face, in place and size together


class Search:
    """The faces of a ``grey`` picture from ``smallest`` pixels wide, as found so far."""

    def __init__(self, grey: np.ndarray, smallest: float) -> None:
        self.picture = Pyramid(grey)
        self._smallest = smallest
        self._medium = MEDIUM * self.picture.shorter
        self._large = LARGE * self.picture.shorter
        self._portrait = PORTRAIT * self.picture.shorter
        self._close_up = CLOSE_UP * self.picture.shorter
        first = smallest * math.sqrt(SWEEP_STEP)  # a sweep sees half a step to either side
        count = math.ceil(math.log(LARGEST * self.picture.shorter / first, SWEEP_STEP))
        self._sizes = [first * SWEEP_STEP**step for step in reversed(range(count))]
        self._candidates: list[Cluster] = []
        self._known = np.empty((0, 3))  # the centres and sizes that need no further scan
        self._swept: set[tuple[float, Variant]] = set()
        self._studied_as_portrait = False

    @property
    def most_votes(self) -> int:
        """The votes of the best candidate."""
        return max((candidate.votes for candidate in self._candidates), default=0)

    def faces(self) -> list[Cluster]:
        """The candidates that have votes enough, most first. This drops ears and collars."""
        convincing = [c.size for c in self._candidates if c.votes >= CONVINCING]
        if_large = min(max(self.most_votes / 2, LIKELY), SURE)

        def needed(size: float) -> float:
            if size >= self._large:
                return if_large
            return SURE if _near_any(size, convincing) else CONVINCING

        faces = distinct(c for c in self._candidates if c.votes >= needed(c.size))
        return faces or distinct(c for c in self._candidates if c.size >= self._large)[:1]

    def quickly(self) -> None:
        """Seek frontal faces of every size, and the larger ones that are turned or tilted."""
        self._follow(FRONTAL, self._sizes)
        self._follow(PROFILES, self._sizes_from(self._medium))
        self._follow(TILTED, self._sizes_from(self._large))
        if self.most_votes < CONVINCING:
            self._study_as_portrait()

    def thoroughly(self) -> None:
        """Use every variant at the sizes where someone was found, or at all sizes if nobody was."""
        found = [face.size for face in self.faces()]
        occupied = [size for size in self._sizes if _near_any(size, found)]
        self._follow(PROFILES + TILTED, occupied or self._sizes)

    def promise(self, least: float) -> int:
        """The most votes of a glimpse from ``least`` pixels wide: a cheap sign of a face."""
        sizes = {variant: self._sizes_from(least) for variant in FRONTAL}
        sizes |= {variant: self._sizes_from(max(least, self._large)) for variant in PROFILES}
        glimpses = (
            glimpse for variant in sizes for glimpse in self._glimpses(variant, sizes[variant])
        )
        return max((glimpse.votes for glimpse in glimpses), default=0)

    def _follow(self, variants: Sequence[Variant], sizes: Sequence[float]) -> None:
        """Study what each variant glimpses, at those of ``sizes`` where it is not yet used."""
        for variant in variants:
            new = [size for size in sizes if (size, variant) not in self._swept]
            self._swept.update((size, variant) for size in new)
            for glimpse in self._glimpses(variant, new):
                if glimpse.size >= self._portrait:
                    self._study_as_portrait()
                if not self._is_known(glimpse):
                    self._study(glimpse)

    def _glimpses(self, variant: Variant, sizes: Sequence[float]) -> Iterator[Cluster]:
        """Glance at each group of hints, largest first, unless it is on a face found by then."""
        hints = sweep(self.picture, sizes, variant)
        while len(hints):
            group = agree(hints[0], hints)
            hint = Cluster.mean(hints[group])
            hints = hints[~group]
            if not self._is_known(hint) and (glimpse := self._glance(hint, variant)):
                yield glimpse

    def _glance(self, hint: Cluster, variant: Variant) -> Cluster | None:
        """A hint is rough, so a glance is made again to centre a study, unless of a portrait."""
        glimpse = pool(self._scan(hint, GLANCE, [variant]))
        if glimpse and glimpse.size < self._portrait:
            glimpse = pool(self._scan(glimpse, GLANCE, [variant]))
        return glimpse if glimpse and glimpse.votes >= POSSIBLE else None

    def _study(self, glimpse: Cluster) -> None:
        """Pool the votes of the upright variants, with those of others if they leave a doubt."""
        votes = self._scan(glimpse, STUDY, FRONTAL + PROFILES)
        if not pool_all(votes, CONVINCING):
            votes = np.concatenate([votes, self._scan(glimpse, STUDY, TILTED + LIFTED)])
        if candidate := pool(votes):
            # The votes for a turned head reach past its glimpse, so the study cut some off.
            off_centre = math.dist(candidate[:3], glimpse[:3]) > OFF_CENTRE * glimpse.size
            self._admit(self._recentred(candidate) if off_centre else candidate)

    def _study_as_portrait(self) -> None:
        """Study the whole picture for its largest faces, once."""
        if self._studied_as_portrait:
            return
        self._studied_as_portrait = True
        self._swept.update(itertools.product(self._sizes_from(self._portrait), PROFILES))
        for part in portrait_parts(self.picture, self._smallest):
            votes = part.scan(FRONTAL + PROFILES)
            if not pool_all(votes, SURE):
                votes = np.concatenate([votes, part.scan(TILTED + NODDING)])
            for candidate in pool_all(votes, POSSIBLE):
                if not self._is_known(candidate) or candidate.size >= self._close_up:
                    self._admit(self._recentred(candidate))

    def _recentred(self, candidate: Cluster) -> Cluster:
        """``candidate`` as a scan around it places it, if that is convincing."""
        if candidate.size >= self._close_up or candidate.votes < LIKELY:
            return candidate
        closer = pool(self._scan(candidate, STUDY, (Variant(tilt=candidate.tilt), *PROFILES)))
        return closer if closer and closer.votes >= CONVINCING else candidate

    def _scan(self, at: Cluster, reach: Reach, variants: Iterable[Variant]) -> np.ndarray:
        votes = []
        for variant in variants:
            side, least, most = (variant.width * at.size * widths for widths in reach)
            votes.append(scan(self.picture, (at.x, at.y), (side, side), (least, most), [variant]))
        return np.concatenate(votes)

    def _admit(self, candidate: Cluster) -> None:
        large = candidate.size >= self._large
        if candidate.votes >= (POSSIBLE if large else SURE):
            self._candidates.append(candidate)
        if candidate.votes >= (LIKELY if large else SURE):
            self._known = np.vstack([self._known, candidate[:3]])

    def _is_known(self, place: Cluster) -> bool:
        return bool(place.covers(self._known).any())

    def _sizes_from(self, least: float) -> list[float]:
        return [size for size in self._sizes if size >= least]


def _near_any(size: float, sizes: Sequence[float]) -> bool:
    return any(size / SWEEP_STEP < other < size * SWEEP_STEP for other in sizes)
