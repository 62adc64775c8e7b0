"""``model=colour_pca``: eigenfaces for each colour channel."""

import torch
from torch import Tensor

from ..nn.fuzzy import max_by_person
from ..nn.lda import principal_axes
from ..nn.resample import to_grey
from ..nn.stage import Count, fitted
from .base import Recogniser


class ColourPca(Recogniser):
    """Nearest neighbour by the sum of the channels' distances. ``grey`` gives plain eigenfaces.

    Args:
        rank: the principal axes of each channel.
    """

    height: Count = 56
    width: Count = 48
    rank: Count = 50
    grey: bool = False

    mean: Tensor = fitted()
    axes: Tensor = fitted()
    codes: Tensor = fitted()

    def describe(self, images: Tensor) -> Tensor:
        return (to_grey(images) if self.grey else images).flatten(2)

    def learn(self) -> None:
        self.mean = self.templates.mean(0)
        axes = [principal_axes(x, self.rank).T for x in (self.templates - self.mean).unbind(1)]
        self.axes = torch.nn.utils.rnn.pad_sequence(axes, batch_first=True)  # ranks may differ
        self.codes = self._code(self.templates)

    def score(self, templates: Tensor) -> Tensor:
        self.require_fitted()
        distances = torch.cdist(self._code(templates), self.codes).sum(0)
        return max_by_person(-distances.clamp_min(1e-3).log(), self.labels, self.people)

    def _code(self, templates: Tensor) -> Tensor:
        return (templates - self.mean).transpose(0, 1) @ self.axes.mT
