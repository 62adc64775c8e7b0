import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from qface_torch import nn
from qface_torch.nn import filters, fuzzy, screen
from qface_torch.nn.parts import MAP_RMS
from qface_torch.nn.resample import blur, project, resample


@pytest.mark.parametrize("size", [(7, 6), (6, 7)])
def test_mace_meets_its_constraints_with_the_least_energy(size):
    images = torch.randn(4, 3, *size, dtype=torch.float64)
    spectra = torch.fft.rfft2(images)
    mace = torch.fft.irfft2(filters.mace(spectra, filters.mean_power(spectra), size), s=size)
    assert ((images * mace).sum((1, 2, 3)) - 1).abs().max() < 1e-9
    power = torch.fft.fft2(images).abs().square().mean((0, 1))
    for free in torch.linalg.svd(images.flatten(1)).Vh[4:9].view(-1, 3, *size):
        energies = [
            (torch.fft.fft2(mace + t * free).abs().square() * power).sum() for t in (0, 1e-3, -1e-3)
        ]
        assert energies[0] < min(energies[1:])


def test_uotsdf_runs_from_the_matched_filter_to_umace():
    spectra = torch.fft.rfft2(torch.randn(4, 3, 6, 6))
    power = filters.mean_power(spectra)
    assert torch.allclose(filters.uotsdf(spectra, power, 0), spectra.mean(0))
    assert torch.allclose(filters.uotsdf(spectra, power, 1), spectra.mean(0) / power)
    assert torch.allclose(
        filters.uotsdf(spectra, power, 0.6), spectra.mean(0) / (0.6 * power + 0.8)
    )


@pytest.mark.parametrize("shortlist", [None, 3])
def test_a_reference_measures_one_against_itself(shortlist):
    references, correlator = blur(torch.rand(6, 3, 66, 55), 1.0), nn.QuaternionCorrelator()
    correlator.fit(references, torch.arange(6))
    measures, chosen = correlator(references[2:4], shortlist)
    best = measures[..., 2].argmax(1)
    assert chosen.expand(2, -1)[[0, 1], best].tolist() == [2, 3]
    assert torch.allclose(measures[[0, 1], best], torch.ones(2, 3), atol=1e-4)


@pytest.mark.parametrize(("size", "band"), [((12, 10), 3), ((7, 5), 9)])
def test_the_screens_bands_are_those_of_the_zoomed_images(size, band):
    images, scales = torch.rand(2, 3, 16, 14, dtype=torch.float64), (0.8, 1.0, 1.3)
    zoomed = torch.stack([resample(images, size, 0.7, scale) for scale in scales], 1).numpy()
    spectra = np.fft.rfft2(zoomed - zoomed.mean((2, 3, 4), keepdims=True))
    expected = spectra[..., np.arange(-band, band + 1) % size[0], :band]
    assert np.allclose(screen.zoomed_low_bands(images, size, 0.7, scales, band), expected)


@pytest.mark.parametrize("top", [0.2, 1.0, 2.4, 3.7])
def test_the_summit_of_a_sampled_parabola(top):
    place, height = screen.summit(0.9 - 0.05 * (torch.arange(5.0) - top) ** 2)
    assert (place.item(), height.item()) == pytest.approx((top, 0.9), abs=1e-4)


def test_a_perfect_match_keeps_its_scale_between_uneven_neighbours():
    assert screen.summit(torch.tensor([0.5, 1.0, 0.9]))[0] == 1


def test_a_large_gallerys_screen_finds_each_reference():
    references = torch.rand(520, 3, 12, 10)
    correlator = nn.QuaternionCorrelator(12, 10, reach=1, window=5, centre=1, band=3, axes=16)
    correlator.fit(references, torch.arange(520))
    assert correlator.sketches.shape == (520, 16)
    assert correlator(references, 1)[1].flatten().tolist() == list(range(520))


@pytest.mark.parametrize("shared", [False, True])
def test_the_adaptive_form_against_an_eigendecomposition(shared):
    x = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])
    g = np.array([[0.8, 0.75, 0.6], [0.2, 0.3, 0.5]])
    values, vectors = np.linalg.eigh(x)
    expected = [
        row @ vectors * values / (values**2 + (0.5 * (1 - row.max())) ** 2) @ vectors.T * weights
        for row, weights in zip(g, [(1, 1, 0.2 / 0.4), (0.5 / 0.7, 0.5 / 0.7, 1)], strict=True)
    ]
    own = torch.tensor(x).expand(1 if shared else 2, 3, 3)
    y = fuzzy.adaptive_form(torch.tensor(g), own, 0.5, torch.tensor([[0, 0, 1]]))
    assert np.allclose(y, expected, atol=1e-3)


def test_the_layer_with_the_papers_settings_is_the_plain_inverse_for_each_view():
    layer = nn.MaxProductFuzzy(
        0.5, 0.4, None, ridge=0, direct=0, neighbours=None, adaptive=False
    ).double()
    labels, views = torch.tensor([0, 1, 2, 2, 0]), torch.tensor([0, 0, 0, 1, 1])
    blocks = [torch.rand(n, n, 3, dtype=torch.float64) * 0.3 for n in (3, 2)]
    blocks = [(b + b.transpose(0, 1)).maximum(torch.eye(len(b))[..., None]) for b in blocks]
    probes = torch.rand(4, 5, 3, dtype=torch.float64)
    layer.fit(blocks, labels, views)

    def g(m):
        return np.exp(-((m[..., 0].numpy() - 1) ** 2) / 0.25 - (m[..., 1].numpy() - 1) ** 2 / 0.16)

    y = np.hstack(
        [
            g(probes[:, :3]) @ np.linalg.inv(g(blocks[0])),
            g(probes[:, 3:]) @ np.linalg.inv(g(blocks[1])),
        ]
    )
    expected = np.stack([y[:, labels == person].max(1) for person in range(3)], 1)
    everyone = torch.arange(5)[None]
    assert np.allclose(layer(probes, everyone).detach(), expected, atol=1e-6)
    assert np.allclose(layer(probes, everyone.expand(4, -1)).detach(), expected, atol=1e-6)
    enrolled = torch.stack([F.pad(blocks[0][1], (0, 0, 0, 2)), torch.zeros(5, 3)])
    assert layer.answer(enrolled, everyone).tolist() == [1, fuzzy.UNKNOWN]


def test_the_solve_damps_each_eigenvalue_and_has_a_gradient_where_they_repeat():
    x, g = torch.diag(torch.tensor([1.0, 1.0, -0.01])).requires_grad_(), torch.ones(3)
    y = fuzzy.closed_form(g, x, 0.1)
    assert y.tolist() == pytest.approx([1 / 1.01, 1 / 1.01, -0.01 / 0.0101], rel=1e-5)
    assert torch.autograd.grad(y.sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("shortlist", [None, 3])
def test_gradcheck_through_the_quaternion_correlator_and_fuzzy_layer(shortlist):
    correlator = nn.QuaternionCorrelator(
        6, 5, alpha=0.5, scales=(1.0,), reach=1, window=5, centre=1, band=2
    )
    layer, labels = nn.MaxProductFuzzy().double(), torch.tensor([0, 0, 1, 2])

    def outputs(references, probes):
        correlator.fit(references, labels)
        layer.fit([correlator.between(references, torch.arange(4))], labels, 0 * labels)
        return layer(*correlator(probes, shortlist))

    images = [torch.rand(n, 3, 6, 5, dtype=torch.float64, requires_grad=True) for n in (4, 2)]
    assert torch.autograd.gradcheck(outputs, images, atol=1e-4, fast_mode=True)


def test_gradcheck_through_the_parts_correlator_and_fuzzy_layer():
    correlator, layer = nn.PartsCorrelator(2, 1, 1), nn.ShortlistFuzzy().double()
    chosen = torch.tensor([[0, 1, 2], [2, 0, 1]])
    inputs = [MAP_RMS * torch.randn(n, 2, 4, 4, dtype=torch.float64) for n in (2, 3)]
    inputs = [x.requires_grad_() for x in (*inputs, torch.rand(2, 3, dtype=torch.float64))]
    assert torch.autograd.gradcheck(
        lambda p, r, k: layer(correlator(p, r, chosen), chosen, k), inputs
    )


def test_parts_match_a_direct_search():
    probe, reference = (MAP_RMS * torch.randn(2, 7, 9) for _ in range(2))
    padded, peaks = F.pad(probe, (2, 2, 1, 1)), []
    for y, x in itertools.product((0, 3), (0, 3, 6)):
        shifts = itertools.product(range(y, y + 3), range(x, x + 5))
        part = reference[:, y : y + 3, x : x + 3].flatten()
        peaks.append(
            max(
                F.cosine_similarity(padded[:, v : v + 3, u : u + 3].flatten(), part, 0)
                for v, u in shifts
            )
        )
    found = nn.PartsCorrelator(3, 1, 2, damping=1e-9)(
        probe[None], reference[None], torch.tensor([[0]])
    )
    assert found.peaks.item() == pytest.approx(np.mean(peaks), abs=1e-5)


def test_a_shifted_reference_is_bent_back_onto_the_probe():
    probe = F.pad(MAP_RMS * torch.randn(1, 3, 12, 12), (2, 2, 2, 2))
    references = torch.cat([probe.roll((1, -2), (2, 3)), probe])
    found = nn.PartsCorrelator(damping=1e-6)(probe, references, torch.tensor([[0, 1]]))
    assert found.aligned[0, 0] > 0.74  # a border patch that was shifted empty finds no peak
    assert found.gram[0, 0, 1] == pytest.approx(found.aligned[0, 0].item(), abs=1e-4)


def test_a_large_projection_is_the_matrix_product():
    vectors, basis = torch.randn(4, 100, 250), torch.randn(300, 250)
    assert torch.allclose(project(vectors, basis), vectors @ basis.T, atol=1e-3)
