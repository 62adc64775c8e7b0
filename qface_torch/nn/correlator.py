"""The quaternion correlator of Wong et al. (2013), on a fast path."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import require
from ..quaternion import correlate_spectra, find_peak, p_value, psr, real_plane, value_at
from ..quaternion.correlation import Size, as_vectors, parseval_weights
from .filters import mace, mean_power, tradeoff, umace, uotsdf
from .resample import project, resample
from .stage import Count, Fraction, Natural, Positive, Stage, fitted

MEASURES = ("psr", "p", "peak")
PAIRS_AT_ONCE = 512  # keeps the planes in the processor's cache


class QuaternionCorrelator(Stage):
    """Correlate RGB images with a filter for each reference, and measure each peak.

    The measures, in the order of ``MEASURES``, are 1 for an exact match: PSR over the reference's
    own, the p-value, and the peak over the most that these two energies allow.

    ``pool`` says what m is in a reference's filter: that reference, or its person's references.
    With ``gallery``, the paper's one filter from all references is a gain on each of them.
    """

    height: Count = 48
    width: Count = 40
    filter: Literal["uotsdf", "umace", "mace"] = "uotsdf"
    pool: Literal["reference", "person", "gallery"] = "reference"
    alpha: Fraction = 0.05
    scales: tuple[Positive, ...] = (0.8, 0.86, 0.93, 1.0, 1.08, 1.16, 1.25)
    reach: Natural = 4
    window: Count = 21
    centre: Count = 5
    band: Count = 9
    leaders: Natural = 8

    filters: Tensor = fitted()  # (N, 3, height, width // 2 + 1, 2): complex, as pairs
    weighting: Tensor = fitted()  # (height, width // 2 + 1): the filters' denominator
    own_psr: Tensor = fitted()  # (N,)

    @property
    def size(self) -> Size:
        return self.height, self.width

    def spectra(self, images: Tensor, scale: float = 1.0) -> Tensor:
        """The spectra of ``(..., 3, H, W)`` images, zoomed by ``scale`` to the working size."""
        sigma = 0.45 * images.shape[-2] / self.height
        small = resample(images, self.size, sigma, scale)
        small = small - small.mean((-3, -2, -1), keepdim=True)
        return torch.fft.rfft2(small)

    def fit(self, references: Tensor, labels: Tensor) -> None:
        """Design the filters for ``(N, 3, H, W)`` references."""
        require(
            references.shape[-3] == 3,
            f"the quaternion correlator needs 3 channels, not {references.shape[-3]}",
        )
        spectra = self.spectra(references)
        power = mean_power(spectra)
        self.weighting = tradeoff(power, self.alpha) if self.filter == "uotsdf" else power
        if self.pool == "reference":
            filters = self._design(spectra[:, None], power)
        elif self.pool == "person":
            people, index = labels.unique(return_inverse=True)
            filters = torch.stack([self._design(spectra[labels == p], power) for p in people])[
                index
            ]
        else:
            filters = spectra * torch.linalg.vector_norm(self._design(spectra, power), dim=0)
        filters = filters / self._length(filters * self.weighting)
        self.filters = torch.view_as_real(filters)
        plane = real_plane(spectra, filters, self.size)
        self.own_psr = psr(plane, find_peak(plane, self.reach), self.window, self.centre)

    def forward(self, images: Tensor, shortlist: int | None = None) -> tuple[Tensor, Tensor]:
        """The measures ``(B, K, 3)`` of each image, and the references ``(B, K)`` they are for.

        Without a ``shortlist``, every reference is measured at every scale. With one, the lowest
        frequencies choose that many references, and a scale for each; the best ``leaders`` of
        them are then measured at every scale.
        """
        spectra = torch.stack([self.spectra(images, scale) for scale in self.scales], 1)
        spectra = spectra / self._length(spectra)
        probe = torch.arange(len(images), device=images.device)[:, None]
        if shortlist is None:
            chosen = torch.arange(len(self.filters), device=images.device)[None]
            return self._at_best_scale(spectra, chosen), chosen
        likeness, scale = self._coarse(spectra.detach()).max(1)
        chosen = likeness.topk(min(shortlist, len(self.filters))).indices
        which = probe * len(self.scales) + scale.gather(1, chosen)
        measures = self._measure(spectra.flatten(0, 1), which, chosen)
        if not self.leaders:
            return measures, chosen
        # The coarse scale is sometimes a step out, which matters only among the best references.
        leaders = measures[..., 2].topk(min(self.leaders, chosen.shape[1])).indices
        exact = self._at_best_scale(spectra, chosen.gather(1, leaders))
        return measures.scatter(1, leaders[..., None].expand_as(exact), exact), chosen

    def between(self, references: Tensor, members: Tensor) -> Tensor:
        """The measures ``(M, M, 3)`` of the references numbered ``members`` against each other."""
        spectra = self.spectra(references[members])
        probe = torch.arange(len(members), device=members.device)[:, None]
        return self._measure(spectra / self._length(spectra), probe, members[None])

    def plane(self, image: Tensor, reference: int) -> Tensor:
        """The whole ``(4, height, width)`` plane of one pair, with no shift at its centre."""
        spectrum = self.spectra(image)
        pair = (spectrum / self._length(spectrum), torch.view_as_complex(self.filters[reference]))
        f, h = (torch.cat([torch.zeros_like(x[:1]), x]) for x in pair)
        return torch.fft.fftshift(correlate_spectra(f, h, self.size), (-2, -1))

    def _design(self, spectra: Tensor, power: Tensor) -> Tensor:
        if self.filter == "mace":
            return mace(spectra, power, self.size)
        return (
            umace(spectra, power) if self.filter == "umace" else uotsdf(spectra, power, self.alpha)
        )

    def _length(self, spectra: Tensor) -> Tensor:
        """The length of each image once whitened, shaped to divide its spectra."""
        weights = parseval_weights(self.size, self.weighting) / self.weighting
        energy = (spectra.real.square() + spectra.imag.square()) * weights
        return (energy.sum((-3, -2, -1), keepdim=True) + 1e-20).sqrt()

    def _at_best_scale(self, spectra: Tensor, references: Tensor) -> Tensor:
        """The measures of each probe and its ``references``, at the scale of the highest peak."""
        probe = torch.arange(len(spectra), device=spectra.device)[:, None]
        each = torch.stack([self._measure(one, probe, references) for one in spectra.unbind(1)])
        return each.take_along_dim(each[..., 2:].argmax(0, keepdim=True), 0)[0]

    def _measure(self, spectra: Tensor, probe: Tensor, reference: Tensor) -> Tensor:
        """The measures of ``spectra[probe]`` against ``reference``; the two indices broadcast."""
        probe, reference = torch.broadcast_tensors(probe, reference)
        filters, measures = torch.view_as_complex(self.filters), []
        for i, j in zip(
            *(x.flatten().split(PAIRS_AT_ONCE) for x in (probe, reference)), strict=True
        ):
            f, h = spectra.index_select(0, i), filters.index_select(0, j)
            plane = real_plane(f, h, self.size)
            peak = find_peak(plane, self.reach)
            value = value_at(f, h, peak, self.size)
            sharpness = psr(plane, peak, self.window, self.centre) / self.own_psr[j].clamp_min(1e-6)
            measures.append(torch.stack([sharpness, p_value(value, -1), value[:, 0]], 1))
        return torch.cat(measures).unflatten(0, probe.shape)

    def _coarse(self, spectra: Tensor) -> Tensor:
        """``(B, scales, N)``: the peak from the ``band`` lowest frequencies, at nine shifts."""
        device = spectra.device
        rows = torch.arange(-self.band, self.band + 1, device=device)[:, None] % self.height
        columns = torch.arange(min(self.band, self.width // 2 + 1), device=device)
        weights = self.weighting[rows, columns].detach()
        weights = (weights / parseval_weights(self.size, weights)[columns]).sqrt()
        steps = torch.tensor([-0.55, 0, 0.55], device=device) * self.reach
        down = torch.fft.fftfreq(self.height, device=device)[rows] * steps[:, None, None, None]
        across = columns / self.width * steps[:, None, None]
        phases = torch.exp(2j * math.pi * (down + across)).flatten(0, 1)[:, None]
        probes = as_vectors((spectra[..., rows, columns] / weights)[:, :, None] * phases)
        filters = torch.view_as_complex(self.filters.detach())[..., rows, columns]
        gain = weights * parseval_weights(self.size, weights)[columns]
        references = F.normalize(as_vectors(filters * gain).flatten(1))
        return project(F.normalize(probes.flatten(-2), dim=-1), references).amax(2)
