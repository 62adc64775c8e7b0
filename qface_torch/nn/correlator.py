"""The quaternion correlator of Wong et al. (2013), on a fast path."""

import math
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..basics.errors import require
from ..quaternion import correlate_spectra, find_peak, from_rgb, p_value, psr, real_plane, value_at
from ..quaternion.correlation import Size, as_vectors, parseval_weights
from .filters import mace, mean_power, tradeoff, umace, uotsdf
from .lda import principal_axes
from .resample import project, resample
from .screen import low_band, shifted, summit, zoomed_low_bands
from .stage import Count, Fraction, Natural, Positive, Stage, fitted

MEASURES = ("psr", "p", "peak")
PAIRS_AT_ONCE = 512  # keeps the planes in the processor's cache
SMOOTHING = 0.45  # σ, in pixels of a plane, of the blur that stops aliasing
MANY_REFERENCES = 512  # with fewer, the screen is too cheap to be worth approximating
SUBSTEPS = 8  # between two scales of the grid, which leaves an error under half a percent


class Correlations(NamedTuple):
    """What the correlator found for a batch of images, and how it looked."""

    measures: Tensor  # (B, K, 3)
    references: Tensor  # (B, K), or (1, K) if all the images share them
    scales: Tensor  # (B, K): the zoom of the image that gave each measure
    close: Tensor  # (B,): whether that was one zoom for all of its references


class QuaternionCorrelator(Stage):
    """Correlate RGB images with a filter for each reference, and measure each peak.

    The measures, in the order of ``MEASURES``, are 1 for an exact match: PSR over the reference's
    own, the p-value, and the peak over the most that these two energies allow.

    ``pool`` says what m is in a reference's filter: that reference, or its person's references.
    With ``gallery``, the paper's one filter from all references is a gain on each of them.

    A shortlist comes from a screen of the ``band`` lowest frequencies, which a large gallery
    reduces to their principal ``axes`` (null: never). Each listed reference is measured at the one
    of ``scales`` that suits it, and the best ``leaders`` at all of them. But where the screen finds
    a cosine above ``close`` (null: never), the probe's true scale can be told, and look-alikes must
    all be compared at that one. Then only ``close_shortlist`` references are measured.

    Args:
        height, width: the size at which images are correlated.
        filter: the kind of filter. ``alpha`` is UOTSDF's trade-off between noise and sharpness.
        reach: the largest shift, in those pixels, at which a peak is sought.
        window, centre: PSR's sidelobe is the first square around the peak, less the second.

    >>> references = torch.rand(4, 3, 66, 55)
    >>> correlator = QuaternionCorrelator()
    >>> correlator.fit(references, torch.arange(4))
    >>> measures, chosen = correlator(references[2:3], shortlist=2)
    >>> int(chosen[0, 0]), measures[0, 0].round(decimals=3).tolist()
    (2, [1.0, 1.0, 1.0])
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
    axes: Count | None = 96
    close: Fraction | None = 0.85
    close_shortlist: Count = 24

    filters: Tensor = fitted()  # (N, 3, height, width // 2 + 1, 2): complex, as pairs
    weighting: Tensor = fitted()  # (height, width // 2 + 1): the filters' denominator
    own_psr: Tensor = fitted()  # (N,)
    basis: Tensor = fitted()  # (axes, D): the principal axes of many filters' low bands, or empty
    sketches: Tensor = fitted()  # (N, axes): those bands on them

    @property
    def size(self) -> Size:
        return self.height, self.width

    def spectra(self, images: Tensor, scale: float = 1.0) -> Tensor:
        """The spectra of ``(..., 3, H, W)`` images, zoomed by ``scale`` to the working size."""
        return _centred_spectra(resample(images, self.size, self._sigma(images), scale))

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
        self.basis = references.new_empty(0)
        self.sketches = references.new_empty(0)
        if self.axes is not None and len(references) > MANY_REFERENCES:
            bands = self._reference_bands()
            self.basis = principal_axes(bands, self.axes).T.contiguous()
            self.sketches = F.normalize(bands @ self.basis.T)

    def forward(
        self, images: Tensor, shortlist: int | None = None, barred: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The measures ``(B, K, 3)`` of each image, and the references ``(B, K)`` they are for.

        Without a ``shortlist``, every reference is measured at every scale. With one, the screen
        chooses that many. ``barred`` is a ``(B, N)`` mask of references that an image may not
        use. A reference that is barred, or not worth measuring, has measures of 0.
        """
        return self.correlations(images, shortlist, barred)[:2]

    def correlations(
        self, images: Tensor, shortlist: int | None = None, barred: Tensor | None = None
    ) -> Correlations:
        """``forward``, with the scale at which each pair was measured."""
        self.require_fitted()
        if shortlist is None:
            chosen = torch.arange(len(self.filters), device=images.device)[None]
            found = self._at_best_scale(self._pyramid(images), chosen)
            close = images.new_zeros(len(images), dtype=torch.bool)
        else:
            found, chosen, close = self._shortlisted(images, shortlist, barred)
        measures, scales = found[..., :-1], found[..., -1]
        if barred is not None:
            measures = measures.masked_fill(barred.take_along_dim(chosen, 1)[..., None], 0)
        return Correlations(measures, chosen, scales, close)

    def between(self, references: Tensor, members: Tensor) -> Tensor:
        """The measures ``(M, M, 3)`` of the references numbered ``members`` against each other."""
        self.require_fitted()
        spectra = self.spectra(references[members])
        probe = torch.arange(len(members), device=members.device)[:, None]
        return self._measure(spectra / self._length(spectra), probe, members[None])

    def plane(self, image: Tensor, reference: int) -> Tensor:
        """The whole ``(4, height, width)`` plane of one pair, with no shift at its centre."""
        self.require_fitted()
        return self._plane(self._zoomed(image, 1.0), reference)

    def pair(self, image: Tensor, found: Correlations, place: int) -> dict[str, Tensor]:
        """What gave ``found.measures[0, place]``, where ``found`` is of this one ``image``.

        ``zoomed`` is the image as it was correlated, ``filter`` the reference's, and ``plane`` is
        as :meth:`plane` gives it: each a quaternion image ``(4, height, width)``. ``shift`` is the
        row and column of the peak, and ``psr`` its PSR before it is divided by the reference's own.
        """
        reference = int(found.references[0, place])
        border = found.references[:, : self.close_shortlist] if found.close[0] else None
        spectrum = self._zoomed(image[None], float(found.scales[0, place]), border)[0]
        plane = self._plane(spectrum, reference)
        real = torch.fft.ifftshift(plane[0])
        shift = find_peak(real, self.reach)
        both = torch.stack([spectrum, torch.view_as_complex(self.filters[reference])])
        zoomed, filter = from_rgb(torch.fft.irfft2(both, s=self.size))
        sharpness = psr(real, shift, self.window, self.centre)
        return {
            "zoomed": zoomed,
            "filter": filter,
            "plane": plane,
            "shift": shift,
            "psr": sharpness,
        }

    def _plane(self, spectrum: Tensor, reference: int) -> Tensor:
        pair = (spectrum, torch.view_as_complex(self.filters[reference]))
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

    def _pyramid(self, images: Tensor) -> Tensor:
        """Spectra ``(B, scales, 3, height, width // 2 + 1)``, of unit length once whitened."""
        return torch.stack([self._zoomed(images, scale) for scale in sorted(self.scales)], 1)

    def _zoomed(self, images: Tensor, scale: float, border: Tensor | None = None) -> Tensor:
        """Spectra of unit length once whitened. The references in ``border`` fill any gap."""
        spectra = self.spectra(images, scale)
        # A pooled filter is no reference's image.
        if border is not None and scale < 1 and self.pool == "reference":
            spectra = self._with_border(spectra, scale, border)
        return spectra / self._length(spectra)

    def _shortlisted(
        self, images: Tensor, shortlist: int, barred: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The measures, each with its scale; their references; and which images are close."""
        cosines = self._screen(images.detach())
        if barred is not None:
            cosines = cosines.masked_fill(barred[:, None], -1)
        best, chosen = cosines.amax(1).topk(min(shortlist, len(self.filters)))
        cosines = cosines.take_along_dim(chosen[:, None], 2).mT  # (B, K, scales)
        close = best[:, 0] > (math.inf if self.close is None else self.close)
        measures = images.new_zeros(*chosen.shape, len(MEASURES) + 1)
        if close.any():
            few = slice(self.close_shortlist)
            measures[close, few] = self._at_one_scale(
                images[close], chosen[close, few], cosines[close, few]
            )
        if not close.all():
            measures[~close] = self._at_own_scales(images[~close], chosen[~close], cosines[~close])
        return measures, chosen, close

    def _at_one_scale(self, images: Tensor, references: Tensor, cosines: Tensor) -> Tensor:
        """Measures at the one scale, between those of the grid, that suits any reference best."""
        places, heights = summit(cosines)
        steps = (places.gather(1, heights.argmax(1, keepdim=True))[:, 0] * SUBSTEPS).round()
        grid = sorted(self.scales)
        spectra, order, scales = [], [], torch.empty_like(steps)
        for step in steps.unique().tolist():
            rows = (steps == step).nonzero()[:, 0]
            scale = float(np.interp(step / SUBSTEPS, range(len(grid)), grid))
            spectra.append(self._zoomed(images[rows], scale, references[rows]))
            order.append(rows)
            scales[rows] = scale
        probe = torch.cat(order).argsort()[:, None]
        return _with_scales(self._measure(torch.cat(spectra), probe, references), scales[:, None])

    def _with_border(self, spectra: Tensor, scale: float, references: Tensor) -> Tensor:
        """Shrunk probes, with the mean of their ``references`` where they have no pixels.

        That favours none of them, and unlike a continued edge it does not smear a cut-off crown.
        """
        down, across = (
            (scale * n / 2 + 0.5 - (torch.arange(n) - (n - 1) / 2).abs()).clamp(0, 1)
            for n in self.size
        )
        mean = torch.view_as_complex(self.filters[references].mean(1)) * self.weighting
        border, probes = torch.fft.irfft2(
            torch.stack([mean, spectra / self._length(spectra)]), s=self.size
        )
        return _centred_spectra(border.lerp(probes, (down[:, None] * across).to(probes)))

    def _at_own_scales(self, images: Tensor, references: Tensor, cosines: Tensor) -> Tensor:
        """Measures at the scale of the grid that suits each reference."""
        spectra = self._pyramid(images)
        probe = torch.arange(len(images), device=images.device)[:, None]
        steps = cosines.argmax(2)
        measures = self._measure(
            spectra.flatten(0, 1), probe * len(self.scales) + steps, references
        )
        measures = _with_scales(measures, measures.new_tensor(sorted(self.scales))[steps])
        if not self.leaders:
            return measures
        # The screen's scale is sometimes a step out, which matters only among the best references.
        leaders = measures[..., 2].topk(min(self.leaders, references.shape[1])).indices
        exact = self._at_best_scale(spectra, references.gather(1, leaders))
        return measures.scatter(1, leaders[..., None].expand_as(exact), exact)

    def _at_best_scale(self, spectra: Tensor, references: Tensor) -> Tensor:
        """The measures of each probe and its ``references``, at the scale of the highest peak."""
        probe = torch.arange(len(spectra), device=spectra.device)[:, None]
        each = torch.stack([self._measure(one, probe, references) for one in spectra.unbind(1)])
        steps = each[..., 2].argmax(0)
        best = each.take_along_dim(steps[None, ..., None], 0)[0]
        return _with_scales(best, best.new_tensor(sorted(self.scales))[steps])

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

    def _screen(self, images: Tensor) -> Tensor:
        """``(B, scales, N)``: the cosine of the lowest frequencies, at the best of nine shifts."""
        scales = tuple(sorted(self.scales))
        bands = zoomed_low_bands(images, self.size, self._sigma(images), scales, self.band)
        probes = shifted(bands / self._band_weights(), self.size, self.reach)
        if not len(self.basis):
            return project(F.normalize(probes, dim=-1), self._reference_bands()).amax(2)
        return project(F.normalize(project(probes, self.basis), dim=-1), self.sketches).amax(2)

    def _reference_bands(self) -> Tensor:
        """``(N, D)``: the low band of each filter, as a unit vector."""
        bands = low_band(torch.view_as_complex(self.filters.detach()), self.band)
        parseval = parseval_weights(self.size, self.weighting)[: self.band]
        return F.normalize(as_vectors(bands * self._band_weights() * parseval).flatten(1))

    def _band_weights(self) -> Tensor:
        """What divides an image's low band to whiten it."""
        parseval = parseval_weights(self.size, self.weighting)
        return low_band(self.weighting.detach() / parseval, self.band).sqrt()

    def _sigma(self, images: Tensor) -> float:
        return SMOOTHING * images.shape[-2] / self.height


def _with_scales(measures: Tensor, scales: Tensor) -> Tensor:
    """Each pair's scale as one more measure, so that it follows the others through every choice."""
    return torch.cat([measures, scales[..., None].to(measures).expand_as(measures[..., :1])], -1)


def _centred_spectra(images: Tensor) -> Tensor:
    return torch.fft.rfft2(images - images.mean((-3, -2, -1), keepdim=True))
