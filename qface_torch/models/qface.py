"""``model=qface``: correlation by parts on texture, helped by colour, over a shortlist."""

from dataclasses import field

import torch
from torch import Tensor, nn

from ..errors import require
from ..nn import (
    ColourProfile,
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
from ..nn.resample import project
from ..nn.stage import Count, Natural, NonNegative, Part, clone, fitted
from .base import Prior, Recogniser
from .references import people_left_out, sample_rows
from .templates import pack, real

ANCHORS = 256  # references that guide the pose search
METRIC_SAMPLE = 2048  # references that the metric of appearance is learned from
POOL = 256  # references that get a second look before the shortlist
CHUNK = 4096  # references turned into floats at a time
BARRED = -9.0  # far below any cosine


class QFace(Recogniser):
    """Our best recogniser. Its work for each probe and each new person barely grows with size.

    ``features`` gives a ``(N, C, h, w)`` map; if it has a ``mirror`` method, references also
    serve mirrored. ``appearance`` gives a vector.

    The ``shortlist`` references with the closest sketches (helped by ``hint`` times the likeness
    in appearance) are correlated. If ``screen`` is set, that many are correlated first, and the
    best peaks make the shortlist. A score is a margin over the next ``cohort`` people.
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

    anchors: Tensor = fitted(saved=False)
    rough_anchors: Tensor = fitted(saved=False)
    fine_anchors: Tensor = fitted(saved=False)

    max_photos = 200_000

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
        if templates.requires_grad or not templates.is_floating_point():
            return templates
        return templates.round().clamp_(-127, 127).to(torch.int8)

    def learn(self) -> None:
        layout, rows = self.layout, sample_rows(self.templates, METRIC_SAMPLE)
        sampled = self.templates[rows]
        looks = layout.looks(sampled)
        sums = looks.new_zeros(self.people, looks.shape[1])
        for templates, labels in zip(
            self.templates.split(CHUNK), self.labels.split(CHUNK), strict=True
        ):
            sums.index_add_(0, labels, layout.looks(templates))
        self.likeness.fit(sums / self.labels.bincount()[:, None], looks, self.labels[rows])
        sides = self._sides(real(layout.maps(sampled[:ANCHORS])).detach())
        self.rough_anchors, self.fine_anchors = self.pose.anchors(torch.cat(sides))
        self.anchors = rows[:ANCHORS].repeat(len(sides))

    def prior(self) -> Prior | None:
        location = {1: 0.03, 2: 0.11}.get(self.people, 0.15)
        return Prior(location, 0.027) if self.cohort == QFace.cohort else None

    def score(self, templates: Tensor, barred: Tensor | None = None) -> Tensor:
        """Scores ``(probes, people)``. ``barred`` masks the references that a probe may not use."""
        self.require_fitted()
        layout = self.layout
        maps, likeness = (
            real(layout.maps(templates)).contiguous(),
            self.likeness(layout.looks(templates)),
        )
        no_anchor = None if barred is None else barred[:, self.anchors]
        posed = self.pose(maps, self.rough_anchors, self.fine_anchors, no_anchor)
        with torch.no_grad():
            entries = self._shortlist(posed, likeness, barred)
        rows = entries % len(self.labels)
        comparison = self._compare(posed.maps, entries)
        if barred is None:
            outputs = self.fuzzy(comparison, self.labels[rows], likeness)
        else:  # in a small gallery, barred references fill up the shortlist
            outputs = self.fuzzy(
                comparison.only(~barred.gather(1, rows)), self.labels[rows], likeness
            )
            outputs = outputs.masked_fill(people_left_out(barred, self.labels), -torch.inf)
        return cohort_margin(outputs, self.cohort, lambda: plainness(maps))

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        # Each batch reads every sketch, so a large gallery is better served by large batches.
        batches = rows.split(self.batch_size * (3 if len(groups) > CHUNK else 1))
        return torch.cat(
            [self.score(self.templates[b], groups[b, None] == groups) for b in batches]
        )

    def suspects(self, rows: Tensor, count: int) -> Tensor:
        """The photos whose sketch is much closer to someone else's than to their own person's."""
        if len(rows) <= count:
            return rows
        margins = []
        for batch in rows.split(CHUNK // 8):
            sketches = self.layout.sketches(self.templates[batch])
            own, other = (sketches.new_full((len(batch),), -1) for _ in range(2))
            for start in range(0, len(self.labels), CHUNK):
                cosines = self._cosines(sketches, slice(start, start + CHUNK))
                probe, column = _pairs(self.labels[batch], self.labels[start : start + CHUNK])
                own.scatter_reduce_(
                    0, probe, cosines[probe, column] - 2 * (batch[probe] == start + column), "amax"
                )
                other = other.maximum(
                    cosines.index_put_((probe, column), own.new_tensor(-1)).amax(1)
                )
            margins.append(other - torch.where(own > -1, own, other))
        return rows[torch.cat(margins).topk(count).indices]

    def _shortlist(self, posed: Posed, likeness: Tensor, barred: Tensor | None) -> Tensor:
        """Entries ``(B, K)``: a reference's row, plus the number of rows if it is mirrored."""
        total, wanted = len(self.labels), max(self.shortlist, self.screen or 0)
        sides = self._sides(posed.sketches.flatten(0, 1))
        sketches = torch.stack(sides, 1).view(*posed.sketches.shape[:2], len(sides), -1)
        bonus = self.hint * likeness.index_select(1, self.labels)
        if barred is not None:
            bonus.masked_fill_(barred, BARRED)
        if total <= max(POOL, wanted):
            pool, cosines = None, self._cosines(sketches, slice(None))
        else:  # one blended sketch looks through the gallery; all of them, through its best
            blend = sketches[:, :2].mean(1)
            chunks = (slice(start, start + CHUNK) for start in range(0, total, CHUNK))
            first = torch.cat([self._cosines(blend, c).amax(1) for c in chunks], 1)
            pool = first.add_(bonus).topk(max(POOL, wanted), sorted=False).indices
            pooled = (self.layout.sketches(self.templates, rows) for rows in pool)
            cosines = torch.stack(
                [one @ theirs.T for one, theirs in zip(sketches, pooled, strict=True)]
            )
            bonus = bonus.gather(1, pool)
        merit = (cosines.amax(1) + bonus[:, None]).flatten(1)
        entries = merit.topk(min(wanted, merit.shape[1])).indices
        column = entries % bonus.shape[1]
        if pool is not None:
            entries = pool.gather(1, column) + total * (entries >= bonus.shape[1])
        if entries.shape[1] > self.shortlist:
            peaks = [
                self._compare(posed.maps, some).peaks for some in entries.split(self.shortlist, 1)
            ]
            merit = torch.cat(peaks, 1) + 0.3 * bonus.gather(
                1, column
            )  # peaks vary less than cosines
            entries = entries.gather(1, merit.topk(self.shortlist).indices)
        return entries

    def _cosines(self, sketches: Tensor, rows: slice) -> Tensor:
        return project(sketches, self.layout.sketches(self.templates, rows))

    def _compare(self, maps: Tensor, entries: Tensor) -> Comparison:
        needed, chosen = entries.unique(return_inverse=True)  # sorted, so mirrored ones come last
        references = self.layout.maps(self.templates.index_select(0, needed % len(self.labels)))
        if (plain := int((needed < len(self.labels)).sum())) < len(needed):
            references[plain:] = self._sides(references[plain:])[1]
        return self.correlator(maps, references, chosen)

    def _sides(self, maps: Tensor) -> list[Tensor]:
        return sides_of(maps, self.features, self.mirror)


def _pairs(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The indices at which two lists of labels agree, without comparing every pair."""
    columns = torch.isin(second, first).nonzero()[:, 0]
    rows, found = (first[:, None] == second[columns]).nonzero().T
    return rows, columns[found]
