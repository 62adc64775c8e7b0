"""``model=qface``: correlation by parts on texture, helped by colour, over a shortlist."""

import functools
import math
from dataclasses import field

import numpy as np
import torch
from torch import Tensor, nn

from ..basics.errors import require
from ..nn import (
    ColourProfile,
    FaceCheck,
    OrientedGradients,
    PartsCorrelator,
    PersonLikeness,
    PoseSearch,
    ShortlistFuzzy,
)
from ..nn.features import sides_of
from ..nn.fuzzy import cohort_margin
from ..nn.parts import Comparison, plainness
from ..nn.pose import Posed
from ..nn.stage import Count, Natural, NonNegative, Part, clone, fitted
from . import sketch_search
from .base import Recogniser, same_stage
from .priors import Prior
from .references import people_left_out, sample_rows
from .sketch_search import Shortlist, SketchSearch
from .templates import as_float, pack, quantised

ANCHORS = 256  # references that guide the pose search
METRIC_SAMPLE = 2048  # references that the metric of appearance is learned from
BARRED = -9.0  # far below any cosine
PEAK_SPREAD = 0.3  # how much peaks vary, beside the cosines of sketches
LARGE_BATCH = 96  # each batch reads every sketch, which in a large gallery is most of the work
FACE_GAIN = 1.5  # how much strangers' margins vary, beside their faces' peaks
PRIOR_SCALE = 0.018
PRIOR_DEPTH = 0.16  # below the floor: few strangers come near passing both tests at once
# The margin that one stranger in a hundred reaches on the London set, by the number of people. It
# rises while the cohort fills, then falls as the cohort draws closer to the best.
STRANGER_MARGINS = {1: 0.15, 2: 0.21, 3: 0.255, 10: 0.255, 30: 0.17, 100: 0.12}


class QFace(Recogniser):
    """A recogniser that needs no weights. Its work for each probe barely grows with the gallery.

    Args:
        features: crops to a centred ``(N, C, h, w)`` map. If it has a ``mirror`` method, and
            ``mirror`` is set, references also serve mirrored.
        appearance: crops to a vector, which ``likeness`` compares with each person's.
        pose: brings a probe's map into line with the references.
        shortlist: how many references go to ``correlator``, and then to ``fuzzy``. They are those
            with the closest sketches, helped by ``hint`` times the likeness.
        screen: if set, this many are correlated first, and the best peaks make the shortlist.
        cohort: a score is a margin over this many people, ranked after the best.
        check: caps the scores by how well the face alone matches. None leaves the margins.

    Example:
        >>> model, crops = QFace(), torch.rand(3, 3, 112, 96)
        >>> model.fit(model.encode(crops), torch.tensor([0, 1, 2]))(crops).argmax(1).tolist()
        [0, 1, 2]
    """

    features: nn.Module = field(default_factory=OrientedGradients)
    appearance: nn.Module = field(default_factory=ColourProfile)
    pose: Part = field(default_factory=PoseSearch)
    correlator: nn.Module = field(default_factory=PartsCorrelator)
    likeness: Part = field(default_factory=PersonLikeness)
    fuzzy: nn.Module = field(default_factory=ShortlistFuzzy)
    shortlist: Count = 32
    screen: Count | None = None
    hint: NonNegative = 0.3
    mirror: bool = True
    cohort: Natural = 10
    check: nn.Module | None = field(default_factory=FaceCheck)

    anchors: Tensor = fitted(saved=False)
    rough_anchors: Tensor = fitted(saved=False)
    fine_anchors: Tensor = fitted(saved=False)

    max_photos = 200_000
    crop_margin = 1.27  # a little less background helps on cluttered photos
    group_threshold = 1.3  # its score is against the best of all the groups, not against one

    def __post_init__(self) -> None:
        super().__post_init__()
        # The stages alone settle the templates' layout, so a copy of them is shown a blank crop.
        with torch.no_grad():
            blank = torch.zeros(1, 3, *self.size, dtype=torch.float32, device="cpu")
            channels = clone(self.preprocess).to(blank).eval()(blank)
            maps = clone(self.features).to(blank).eval()(channels) if channels.ndim == 4 else blank
        require(maps.ndim == 4, f"features must give maps (N, C, h, w), not {tuple(maps.shape)}")
        self.layout = pack(maps, blank.flatten(1))[1]

    def describe(self, images: Tensor) -> Tensor:
        return pack(self.features(images), self.appearance(images).flatten(1))[0]

    def compact(self, templates: Tensor) -> Tensor:
        return quantised(templates)

    def learn(self) -> None:
        rows = sample_rows(self.templates, METRIC_SAMPLE)
        sampled = self.templates[rows]
        self.likeness.fit(
            self._mean_appearances(), self.layout.appearances(sampled), self.labels[rows]
        )
        sides = self._sides(as_float(self.layout.maps(sampled[:ANCHORS])).detach())
        self.rough_anchors, self.fine_anchors = self.pose.anchors(torch.cat(sides))
        self.anchors = rows[:ANCHORS].repeat(len(sides))

    def prior(self) -> Prior | None:
        if self.cohort != QFace.cohort:
            return None
        # At this floor, the margin and the face are each tested at their own 1% point.
        floor = stranger_margin(self.people)
        return Prior(floor - PRIOR_DEPTH, PRIOR_SCALE, floor)

    def score(self, templates: Tensor, barred: Tensor | None = None) -> Tensor:
        """Scores ``(probes, people)``. ``barred`` masks the references that a probe may not use."""
        self.require_fitted()
        maps = as_float(self.layout.maps(templates)).contiguous()
        likeness = self.likeness(self.layout.appearances(templates))
        barred_anchors = None if barred is None else barred[:, self.anchors]
        posed = self.pose(maps, self.rough_anchors, self.fine_anchors, barred_anchors)
        with torch.no_grad():
            shortlist = self._shortlist(posed, likeness, barred)

        labels = self.labels[shortlist.rows]
        comparison = self._compare(posed.maps, shortlist)
        if barred is not None:  # in a small gallery, barred references fill up the shortlist
            comparison = comparison.only(~barred.gather(1, shortlist.rows))
        outputs = self.fuzzy(comparison, labels, likeness)
        if barred is not None:
            outputs = outputs.masked_fill(people_left_out(barred, self.labels), -torch.inf)

        margins = cohort_margin(outputs, self.cohort, lambda: plainness(maps))
        if self.check is None:
            return margins

        # The best person's score is the lower of two tests. The others' fall with it, in order.
        best, person = margins.max(1, keepdim=True)
        closest = comparison.peaks.masked_fill(labels != person, -1).argmax(1, keepdim=True)
        pairs = torch.cat([maps, self._maps(shortlist.rows.gather(1, closest)[:, 0])])
        mirrored = sides_of(pairs, self.features, True)[-1]
        surplus = self.check(comparison.parts, labels, person, pairs, mirrored)
        face = stranger_margin(margins.shape[1]) + FACE_GAIN * surplus
        return margins - (best - face).relu()

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        size = LARGE_BATCH if len(groups) > sketch_search.CHUNK else self.batch_size
        return torch.cat(
            [self.score(self.templates[b], groups[b, None] == groups) for b in rows.split(size)]
        )

    def before_calibration(self) -> None:
        """The default check was fitted to the default stages. With others it spreads impostors'
        scores so widely that a tail with no prior would name almost nobody."""
        if same_stage(self.check, FaceCheck()) and self.trusted_prior() is None:
            self.check = None

    def search_vectors(self, templates: Tensor) -> Tensor:
        return self.layout.sketches(templates).cpu()

    def _mean_appearances(self) -> Tensor:
        """``(people, D)``."""
        first = self.layout.appearances(self.templates[:1])
        sums = first.new_zeros(self.people, first.shape[1])
        chunks = (whole.split(sketch_search.CHUNK) for whole in (self.templates, self.labels))
        for templates, labels in zip(*chunks, strict=True):
            sums.index_add_(0, labels, self.layout.appearances(templates))
        return sums / self.labels.bincount()[:, None]

    def _shortlist(self, posed: Posed, likeness: Tensor, barred: Tensor | None) -> Shortlist:
        """The references that each probe is to be correlated with."""
        bonus = self.hint * likeness.index_select(1, self.labels)
        if barred is not None:
            bonus.masked_fill_(barred, BARRED)
        sides = self._sides(posed.sketches.flatten(0, 1))
        sketches = torch.stack(sides, 1).view(*posed.sketches.shape[:2], len(sides), -1)
        count = max(self.shortlist, self.screen or 0)
        found = SketchSearch(self.layout, self.templates).nearest(sketches, bonus, count)
        if found.rows.shape[1] <= self.shortlist:
            return found
        return self._screened(posed.maps, found, bonus)

    def _screened(self, maps: Tensor, found: Shortlist, bonus: Tensor) -> Shortlist:
        """Those of a longer list that have the best peaks."""
        pieces = zip(*(column.split(self.shortlist, 1) for column in found), strict=True)
        peaks = torch.cat([self._compare(maps, Shortlist(*piece)).peaks for piece in pieces], 1)
        merits = peaks + PEAK_SPREAD * bonus.gather(1, found.rows)
        return found.at(merits.topk(self.shortlist).indices)

    def _compare(self, maps: Tensor, shortlist: Shortlist) -> Comparison:
        # A reference that several probes want is read once. The mirrored ones sort last.
        total = len(self.labels)
        keys, chosen = shortlist.rows.add(shortlist.mirrored, alpha=total).unique(
            return_inverse=True
        )
        references = self._maps(keys % total)
        plain = int((keys < total).sum())
        if plain < len(keys):
            references[plain:] = self._sides(references[plain:])[1]
        return self.correlator(maps, references, chosen)

    def _maps(self, rows: Tensor) -> Tensor:
        """A copy of those references' maps, as they are stored."""
        return self.layout.maps(self.templates.index_select(0, rows))

    def _sides(self, maps: Tensor) -> list[Tensor]:
        return sides_of(maps, self.features, self.mirror)


@functools.lru_cache
def stranger_margin(people: int) -> float:
    """``STRANGER_MARGINS``, for any number of people."""
    sizes, margins = zip(*STRANGER_MARGINS.items(), strict=True)
    return float(np.interp(math.log(people), np.log(sizes), margins))
