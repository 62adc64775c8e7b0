"""Protocols: which photos are enrolled, and which are probes."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np

from ..basics.errors import require
from ..data.samples import Sample
from ..nn.stage import Count, Natural, Rule, check_settings
from .degradations import NOISES, SCALES, degrade


class Split(NamedTuple):
    enrolled: list[Sample]
    probes: list[Sample]


@dataclass
class Protocol:
    """How to split a data set. A manifest's own split is kept, apart from added strangers.

    ``holdout``: probes are photos that were never enrolled. ``train_per_person`` defaults to
    half of each person's, rounded up.
    ``degraded`` (Wong et al.): ``probes`` draws from the enrolled photos and the strangers'; half
    stay clean, a quarter get noise and a quarter are rescaled.
    ``strangers`` people are not enrolled: by default none, or a tenth under ``degraded``.
    """

    name: Literal["holdout", "degraded"] = "holdout"
    train_per_person: Count | None = None
    strangers: Natural | None = None
    probes: Annotated[int, Rule("a whole number from 1 to 1,000,000", lambda x: 0 < x <= 10**6)] = (
        2000
    )

    def __post_init__(self) -> None:
        check_settings(self)

    def split(self, samples: Sequence[Sample], seed: int) -> Split:
        """Choose the photos to enrol, and the probes."""
        random = np.random.default_rng(seed)
        photos = defaultdict(list)
        for sample in samples:
            photos[sample.person].append(sample)
        given = any(sample.split for sample in samples)
        people = [
            p for p in sorted(photos) if not given or any(s.split == "train" for s in photos[p])
        ]
        require(people, "nobody to enrol: the manifest has no train rows")
        most = max(map(len, photos.values()))
        self._check_count(most, given)
        strangers = self.strangers
        if strangers is None:
            strangers = len(people) // 10 if self.name == "degraded" and not given else 0
        require(
            strangers < len(people),
            f"protocol.strangers={strangers} leaves nobody to enrol out of {len(people)} people",
        )
        known = {people[i] for i in random.permutation(len(people))[strangers:]}
        chosen = {id(s) for p in people for s in self._enrol(photos[p], random) if p in known}
        enrolled = [s for s in samples if id(s) in chosen]
        if self.name == "degraded":
            pool = enrolled + [s for s in samples if s.person not in known]
            return Split(enrolled, self._degraded(pool, random, seed))
        probes = [s for s in samples if id(s) not in chosen]
        require(probes, f"no probes are left: {self._why_no_probes(given, most)}")
        return Split(enrolled, probes)

    def around(
        self, enrolled: list[Sample], others: list[Sample], known: Container[str], seed: int
    ) -> Split:
        """The probes for a gallery that is already made, of the people in ``known``.

        The data set's photos are the ``enrolled`` ones, which it holds, and the ``others``.
        """
        if self.name == "holdout":
            require(
                others,
                "no probes are left: the checkpoint has enrolled every one of these photos; "
                "give it others, or use protocol=degraded to probe with noisy copies",
            )
            return Split(enrolled, others)
        require(
            enrolled,
            "protocol=degraded probes with enrolled photos, but the checkpoint holds others; "
            "use protocol=holdout",
        )
        pool = enrolled + [sample for sample in others if sample.person not in known]
        return Split(enrolled, self._degraded(pool, np.random.default_rng(seed), seed))

    def _why_no_probes(self, given: bool, most: int) -> str:
        if given:
            return "the manifest has no test rows; mark some, or remove its split column"
        if most > 1:
            return f"every photo would be enrolled; set protocol.train_per_person below {most}"
        return (
            "everyone has one photo, which is enrolled; add a second photo of each person, "
            "or use protocol=degraded to probe with noisy copies"
        )

    def _check_count(self, most: int, given: bool) -> None:
        if (count := self.train_per_person) is not None:
            require(not given, "protocol.train_per_person cannot change a manifest's own split")
            require(
                count <= most,
                f"protocol.train_per_person={count}, but nobody has over {most} photos",
            )

    def _enrol(self, photos: list[Sample], random: np.random.Generator) -> list[Sample]:
        if photos[0].split:
            return [sample for sample in photos if sample.split == "train"]
        default = len(photos) if self.name == "degraded" else (len(photos) + 1) // 2
        return [
            photos[i] for i in random.permutation(len(photos))[: self.train_per_person or default]
        ]

    def _degraded(self, pool: list[Sample], random: np.random.Generator, seed: int) -> list[Sample]:
        cycle = [k for pair in zip(NOISES, SCALES, strict=True) for k in ("clean", "clean", *pair)]
        probes = []
        for number, index in enumerate(random.integers(len(pool), size=self.probes)):
            sample, kind = pool[index], cycle[number % len(cycle)]
            change = partial(degrade, kind=kind, seed=(seed, number))
            probes.append(
                replace(sample, extras={**sample.extras, "degradation": kind}, degrade=change)
            )
        return probes
