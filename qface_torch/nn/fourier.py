"""The two-sided quaternion Fourier transform, as a stage."""

from torch import Tensor

from ..quaternion import iqft2, qft2
from .stage import Stage


class QuaternionFourier(Stage):
    """:func:`qface_torch.quaternion.qft2` about the axes ``mu1`` and ``mu2``."""

    mu1: tuple[float, ...] = (1.0, 0.0, 0.0)
    mu2: tuple[float, ...] = (0.0, 1.0, 0.0)

    def forward(self, images: Tensor) -> Tensor:
        return qft2(images, self.mu1, self.mu2)

    def inverse(self, spectra: Tensor) -> Tensor:
        return iqft2(spectra, self.mu1, self.mu2)
