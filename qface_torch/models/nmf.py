"""``model=nmf`` and ``model=bdnmf``: our readings of two rivals in Wong et al. (2013)."""

from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.fuzzy import max_by_person
from ..nn.nmf import code, factorise
from ..nn.stage import Count, Rule, fitted
from .base import Recogniser

Rank = Annotated[int, Rule("a whole number from 1 to 500", lambda x: 0 < x <= 500)]


class Nmf(Recogniser):
    """One factorisation for each view and channel; the channels' distances are summed.

    A probe is coded against every view. A distance is between the images that two codes rebuild,
    plus what the probe's code fails to explain, so that views can be compared.

    Args:
        rank: the bases of each factorisation.
        iterations: the updates that find the bases, and each code.
    """

    height: Count = 42
    width: Count = 36
    rank: Rank = 40
    iterations: Count = 150

    bases: Tensor = fitted()  # (groups, channels, rank, pixels)
    codes: Tensor = fitted()  # (channels, references, rank)

    def describe(self, images: Tensor) -> Tensor:
        lifted = images - images.amin((1, 2, 3), keepdim=True).clamp_max(0)  # a signed preprocess
        return F.normalize(lifted.flatten(1)).view(*images.shape[:2], -1)

    def learn(self) -> None:
        v, groups = self.templates.transpose(0, 1), self._groups()
        self.codes, bases = v.new_empty(*v.shape[:2], self.rank), []
        for group in groups.unique():
            members = groups == group
            bases.append(factorise(v[:, members], self.rank, self.iterations)[1])
            self.codes[:, members] = code(v[:, members], bases[-1], self.iterations)
        self.bases = torch.stack(bases)

    def score(self, templates: Tensor) -> Tensor:
        self.require_fitted()
        v, groups = templates.transpose(0, 1), self._groups()
        codes = code(v, self.bases, self.iterations)  # (groups, channels, probes, rank)
        squared = v.new_empty(len(v), len(templates), len(groups))
        for group, bases in enumerate(self.bases):
            probes, references = codes[group], self.codes[:, groups == group]
            gram = bases @ bases.mT
            squared[:, :, groups == group] = (
                (v - probes @ bases).square().sum(2, keepdim=True)
                + (probes @ gram * probes).sum(2, keepdim=True)
                + (references @ gram * references).sum(2)[:, None]
                - 2 * probes @ gram @ references.mT
            )
        distances = self._join(squared.clamp_min(1e-8))
        return max_by_person(-distances.log(), self.labels, self.people)

    def _groups(self) -> Tensor:
        """Which factorisation each reference belongs to."""
        return self.views

    def _join(self, squared: Tensor) -> Tensor:
        """One distance from each channel's squared one."""
        return squared.sqrt().sum(0)


class BlockDiagonalNmf(Nmf):
    """One factorisation of diag(V_R, V_G, V_B) over all views; one distance over the joint code.

    With block-diagonal factors the updates never mix blocks, so the blocks run as a batch.

    Its ``rank`` and ``iterations`` are as for :class:`Nmf`.
    """

    rank: Rank = 60

    def _groups(self) -> Tensor:
        return torch.zeros_like(self.views)

    def _join(self, squared: Tensor) -> Tensor:
        return squared.sum(0).sqrt()
