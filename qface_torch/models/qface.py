"""``model=qface``: correlation by parts on texture, helped by colour, over a shortlist."""

import math
from dataclasses import field

import torch
import torch.nn.functional as F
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
from ..nn.fuzzy import cohort_margin
from ..nn.parts import MAP_RMS, Comparison, plainness
from ..nn.resample import project
from ..nn.stage import Count, Natural, NonNegative, fitted
from .base import Prior, Recogniser

ANCHORS = 256  # references that guide the pose search
METRIC_SAMPLE = 2048  # references that the colour metric is learned from
POOL = 256  # references that get a second look before the shortlist
BARRED = -9.0  # far below any cosine
CHUNK = 4096  # references turned into floats at a time


class QFace(Recogniser):
    """Our best recogniser. Its work for each probe and each new person barely grows with size.

    ``features`` gives a ``(N, C, h, w)`` map; if it has a ``mirror`` method, references also
    serve mirrored. ``appearance`` gives a vector. A template is that map, its sketch, that vector
    and the vector's scale, each sized to round to 8 bits.

    The ``shortlist`` references with the closest sketches (helped by ``colour_hint`` times the
    likeness in appearance) are correlated. If ``screen`` is set, that many are correlated first,
    and the best peaks make the shortlist.
    """

    features: nn.Module = field(default_factory=OrientedGradients)
    appearance: nn.Module = field(default_factory=ColourProfile)
    pose: PoseSearch = field(default_factory=PoseSearch)
    correlator: nn.Module = field(default_factory=PartsCorrelator)
    likeness: PersonLikeness = field(default_factory=PersonLikeness)
    fuzzy: nn.Module = field(default_factory=ShortlistFuzzy)
    shortlist: Count = 32
    screen: Count | None = None
    colour_hint: NonNegative = 0.3
    mirror: bool = True
    cohort: Natural = 10

    layout: Tensor = fitted()  # C, h and w of the map; h and w of its sketch
    anchors: Tensor = fitted(saved=False)
    rough_anchors: Tensor = fitted(saved=False)
    fine_anchors: Tensor = fitted(saved=False)

    max_photos = 200_000

    def describe(self, images: Tensor) -> Tensor:
        maps, looks = self.features(images), self.appearance(images).flatten(1)
        require(maps.ndim == 4, f"features must give maps (N, C, h, w), not {tuple(maps.shape)}")
        maps = maps * MAP_RMS * (maps.square().mean((1, 2, 3), keepdim=True) + 1e-12).rsqrt()
        sketches = self.pose.sketch(maps)
        self.layout = torch.tensor([*maps.shape[1:], *sketches.shape[2:]], device=maps.device)
        sketches = sketches.flatten(1) * self._sketch_scale(sketches)
        exponent = (4 * looks.detach().abs().amax(1, keepdim=True).log2()).ceil().clamp(-127, 127)
        looks = looks * 127 / torch.exp2(exponent / 4)
        return torch.cat([maps.permute(0, 2, 3, 1).flatten(1), sketches, looks, exponent], 1)

    def compact(self, templates: Tensor) -> Tensor:
        if templates.requires_grad or not templates.is_floating_point():
            return templates
        return templates.round().clamp_(-127, 127).to(torch.int8)

    def learn(self) -> None:
        sums = 0 * self._looks(self.templates[:1]).expand(self.people, -1)
        for templates, labels in zip(self.templates.split(CHUNK), self.labels.split(CHUNK), strict=True):
            sums.index_add_(0, labels, self._looks(templates))
        rows = self.sample(METRIC_SAMPLE)
        means = sums / self.labels.bincount()[:, None]
        self.likeness.fit(means, self._looks(self.templates, rows), self.labels[rows])
        maps = self._real(self._maps(self.templates[rows[:ANCHORS]])).detach()
        self.rough_anchors, self.fine_anchors = self.pose.anchors(torch.cat(self._sides(maps)))
        self.anchors = rows[:ANCHORS].repeat(len(self.rough_anchors) // len(maps))

    def restore(self) -> None:
        self.learn()

    def prior(self) -> Prior:
        # Round figures that cover the London set, whose strangers are the most alike that we have.
        return Prior({1: 0.03, 2: 0.11}.get(self.people, 0.15), 0.027)

    def score(self, templates: Tensor, barred: Tensor | None = None) -> Tensor:
        """Scores ``(probes, people)``. ``barred`` masks the references that a probe may not use."""
        likeness = self.likeness(self._looks(templates))
        maps = self._real(self._maps(templates)).contiguous()
        posed = self.pose(
            maps,
            self.rough_anchors,
            self.fine_anchors,
            None if barred is None else barred[:, self.anchors],
        )
        with torch.no_grad():
            rows, mirrored = self._shortlist(maps, posed, likeness, barred)
        peaks, aligned, gram = self._compare(posed, rows, mirrored)
        if barred is not None:  # in a small gallery, barred references fill up the shortlist
            usable = ~barred.gather(1, rows)
            least = peaks.masked_fill(~usable, 1).amin(1, keepdim=True)
            peaks, aligned = torch.where(usable, peaks, least), aligned * usable
            gram = gram * (usable[:, :, None] & usable[:, None])
        outputs = self.fuzzy(Comparison(peaks, aligned, gram), self.labels[rows], likeness)
        if barred is not None:
            probe, row = barred.nonzero().T
            gone = torch.zeros_like(outputs).index_put_((probe, self.labels[row]), outputs.new_ones(()), True)
            outputs = outputs.masked_fill(gone == self.labels.bincount(), -torch.inf)
        return cohort_margin(outputs, self.cohort, plainness(maps))

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        batches = rows.split(self.batch_size)
        return torch.cat([self.score(self.templates[b], groups[b, None] == groups) for b in batches])

    def suspects(self, rows: Tensor, count: int) -> Tensor:
        """Those whose sketch is closest to someone else's, against the closest of their own."""
        if len(rows) <= count:
            return rows
        margins = []
        for batch in rows.split(CHUNK // 8):
            sketches = self._real(self._sketches(self.templates[batch])).flatten(1)
            best = torch.cat([c.topk(2).values for c in self._closeness(sketches)], 1)
            margins.append(best.topk(2).values[:, 1])
        return rows[torch.cat(margins).topk(count).indices]

    def _shortlist(self, maps: Tensor, posed: Tensor, likeness: Tensor, barred: Tensor | None) -> tuple[Tensor, Tensor]:
        """The rows ``(B, K)`` of the references to correlate, and which of them to mirror."""
        variants = torch.stack([maps, posed, *(posed.roll(n, a) for n in (-1, 1) for a in (2, 3))], 1)
        sides = self._sides(self.pose.sketch(variants.flatten(0, 1)))
        sketches = torch.stack(sides, 1).view(*variants.shape[:2], len(sides), -1)
        bonus = self.colour_hint * likeness.index_select(1, self.labels)
        if barred is not None:
            bonus.masked_fill_(barred, BARRED)
        wanted = max(self.shortlist, self.screen or 0)
        if len(self.labels) <= (size := max(POOL, wanted)):
            pool = torch.arange(len(self.labels), device=maps.device).expand(len(maps), -1)
            closeness = torch.cat(self._closeness(sketches), 3)
        else:  # two variants look through the whole gallery; all of them, through the best of it
            first = torch.cat([c.amax((1, 2)) for c in self._closeness(sketches[:, :2])], 1)
            pool = first.add_(bonus).topk(size, sorted=False).indices
            stored = self._real(self._sketches(self.templates)[pool])
            closeness = (sketches.flatten(1, 2) @ stored.mT).view(*sketches.shape[:3], -1)
            closeness /= self._sketch_scale(stored[0])
        bonus = bonus.gather(1, pool)
        closeness = (closeness.amax(1) + bonus[:, None]).flatten(1)
        best = closeness.topk(min(wanted, closeness.shape[1])).indices
        rows, mirrored = pool.gather(1, best % pool.shape[1]), best >= pool.shape[1]
        if rows.shape[1] > self.shortlist:
            pieces = zip(rows.split(self.shortlist, 1), mirrored.split(self.shortlist, 1), strict=True)
            peaks = torch.cat([self._compare(posed, *piece).peaks for piece in pieces], 1)
            best = (peaks + 0.3 * bonus.gather(1, best % pool.shape[1])).topk(self.shortlist).indices
            rows, mirrored = rows.gather(1, best), mirrored.gather(1, best)
        return rows, mirrored

    def _closeness(self, sketches: Tensor) -> list[Tensor]:
        """The cosines of unit ``sketches`` with the references', a chunk of those at a time."""
        stored = self._sketches(self.templates).flatten(1)
        sketches = sketches / self._sketch_scale(stored)
        return [project(sketches, self._real(chunk)) for chunk in stored.split(CHUNK)]

    def _compare(self, maps: Tensor, rows: Tensor, mirrored: Tensor) -> Comparison:
        total = len(self.labels)
        needed, chosen = (rows + total * mirrored).unique(return_inverse=True)
        references = self._maps(self.templates.index_select(0, needed % total))
        if (plain := int((needed < total).sum())) < len(needed):
            flipped = self._sides(references[plain:])[1]
            references = torch.cat([references[:plain], flipped.contiguous(memory_format=torch.channels_last)])
        parts = [self.correlator(m, references, c) for m, c in zip(maps.split(self.sub), chosen.split(self.sub))] if self.sub < len(maps) else [self.correlator(maps, references, chosen)]
        return Comparison(*map(torch.cat, zip(*parts, strict=True)))
    sub = 32

    def _sides(self, maps: Tensor) -> list[Tensor]:
        mirror = getattr(self.features, "mirror", None) if self.mirror else None
        return [maps, mirror(maps)] if mirror else [maps]

    def _real(self, values: Tensor) -> Tensor:
        return values if values.is_floating_point() else values.float()

    def _sketch_scale(self, sketches: Tensor) -> float:
        return MAP_RMS * math.sqrt(sketches[0].numel())

    def _maps(self, templates: Tensor) -> Tensor:
        channels, height, width, _, _ = self.layout.tolist()
        cells = templates[:, : channels * height * width]
        return cells.unflatten(1, (height, width, channels)).permute(0, 3, 1, 2)

    def _sketches(self, templates: Tensor) -> Tensor:
        channels, height, width, rows, columns = self.layout.tolist()
        return templates.narrow(1, channels * height * width, channels * rows * columns)

    def _looks(self, templates: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        channels, height, width, *sketch = self.layout.tolist()
        looks = self._real(templates[:, channels * (height * width + math.prod(sketch)) :][rows])
        return looks[:, :-1] * (torch.exp2(looks[:, -1:].detach() / 4) / 127)
