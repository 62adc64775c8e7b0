import itertools
import math

import numpy as np
import pytest
import torch
from scipy import linalg, ndimage
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from qface_torch import QFaceError, nn
from qface_torch.nn import illumination, lda, nmf
from qface_torch.nn.resample import blur
from qface_torch.quaternion import multiply

SMOOTH = [
    nn.HistogramTruncation,
    nn.Homomorphic,
    nn.TanTriggs,
    nn.OrientedGradients,
    nn.ColourProfile,
    nn.Pixels,
    nn.GaborJets,
]


@pytest.mark.parametrize("kind", [*SMOOTH, nn.Equalize])
def test_a_batch_equals_its_items(kind):
    images = torch.rand(2, 3, 3, 32, 24)
    assert torch.allclose(kind()(images)[1, 2], kind()(images[1, 2]), atol=1e-4)
    assert kind()(torch.zeros(1, 3, 32, 24)).isfinite().all()


@pytest.mark.parametrize("kind", SMOOTH)
def test_gradients(kind):
    image = (0.1 + 0.8 * torch.rand(3, 28, 24, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(kind(), image, fast_mode=True, atol=1e-3, eps=1e-8)


def test_blur_matches_scipy_inside_the_image():
    image = torch.rand(30, 28, dtype=torch.float64)
    expected = ndimage.gaussian_filter(image.numpy(), 1.5, truncate=6)
    assert np.allclose(blur(image, 1.5)[9:-9, 9:-9], expected[9:-9, 9:-9], atol=1e-5)


def test_truncation_clips_at_numpys_percentiles():
    image = torch.rand(1, 101, 1)
    low, high = np.percentile(image, [5, 95])
    expected = np.clip((image.numpy() - low) / (high - low), 0, 1)
    assert np.allclose(illumination.truncate_histogram(image, 5), expected, atol=1e-6)


def test_the_homomorphic_filter_scales_each_wave_of_the_log_by_its_gain():
    wave = 0.3 * torch.cos(2 * math.pi * 3 * torch.arange(32) / 32).expand(1, 16, 32)
    gain = 0.5 + (2 - 0.5) * (1 - math.exp(-9 / 16))
    filtered = nn.Homomorphic(low=0.5, high=2, cutoff=4, floor=1e-9)(wave.exp() / 3)
    assert torch.allclose(filtered, (gain * wave).exp() / 2, atol=1e-5)


def test_texture_mirrors_exactly_and_ignores_exposure():
    images, stage = blur(torch.rand(2, 3, 112, 96), 1.0), nn.OrientedGradients(shading=0)
    assert torch.allclose(stage.mirror(stage(images)), stage(images.flip(-1)), atol=1e-4)
    assert torch.allclose(stage(images), stage(0.2 * images), atol=1e-3)


def test_fuzzy_memberships_by_hand():
    x, labels = torch.tensor([[0.0], [1], [1.9], [9]]), torch.tensor([0, 0, 1, 1])
    expected = [[0.755, 0.245], [0.755, 0.245], [0.49, 0.51], [0.245, 0.755]]
    assert np.allclose(lda.fuzzy_memberships(x, labels, 2), expected)


def test_crisp_lda_spans_scikit_learns_subspace():
    labels = torch.tensor([0] * 9 + [1] * 14 + [2] * 20 + [3] * 7)
    x = (torch.randn(50, 8) @ torch.randn(8, 8) + 2 * torch.randn(4, 8)[labels]).double()
    stage = nn.FuzzyLDA(neighbours=0, shrinkage=0)
    stage.fit(x, labels)
    theirs = LinearDiscriminantAnalysis().fit(x, labels).scalings_
    assert stage.axes.shape == theirs.shape
    assert linalg.subspace_angles(stage.axes, theirs).max() < 1e-5


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_pca_matches_scikit_learn(shape):
    x, stage = torch.randn(*shape, dtype=torch.float64), nn.PCA(5)
    stage.fit(x)
    assert np.allclose(stage(x).abs(), np.abs(decomposition.PCA(5).fit_transform(x)))


def test_pca_and_lda_have_right_gradients_and_finite_ones_where_eigenvalues_repeat():
    labels = torch.tensor([0, 0, 0, 1, 1, 1, 2, 2])

    def project(x):
        pca, stage = nn.PCA(4), nn.FuzzyLDA()
        pca.fit(x)
        stage.fit(pca(x), labels)
        return stage(pca(x)).square()

    assert torch.autograd.gradcheck(
        project, torch.randn(8, 9, dtype=torch.float64, requires_grad=True)
    )
    alike = torch.eye(8, 9, requires_grad=True)
    assert torch.autograd.grad(project(alike).sum(), alike)[0].isfinite().all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nmf_takes_the_same_steps_as_scikit_learn():
    v = torch.rand(20, 15, dtype=torch.float64)
    codes, bases = nmf.factorise(v, 4, 30)
    start = torch.rand(4, 15, generator=torch.Generator().manual_seed(0)).double().numpy()
    theirs = decomposition.NMF(4, init="custom", solver="mu", max_iter=30, tol=0)
    rebuilt = theirs.fit_transform(v.numpy(), W=np.ones((20, 4)), H=start) @ theirs.components_
    assert np.allclose(codes @ bases, rebuilt, atol=1e-5)


def test_a_gabor_jet_matches_a_direct_quaternion_sum():
    image, stage = torch.rand(3, 12, 11, dtype=torch.float64), nn.GaborJets(2, 4, step=6)
    wavelength, angle, axis = 4 * math.sqrt(2), math.pi / 4, np.ones(3) / math.sqrt(3)
    y, x = np.mgrid[:12, :11] - np.array([9, 3])[:, None, None]
    envelope = np.exp(-(y**2 + x**2) / (2 * (0.6 * wavelength) ** 2))
    envelope /= envelope.sum()
    wave = np.exp(2j * math.pi * (y * math.sin(angle) + x * math.cos(angle)) / wavelength)
    kernel, total = envelope * (wave - (envelope * wave).sum()), np.zeros(4)
    for row, column in itertools.product(range(12), range(11)):
        f, g = image[:, row, column].numpy(), kernel[row, column]
        total += [-g.imag * f @ axis, *(g.real * f + g.imag * np.cross(f, axis))]
    assert stage(image)[2, 5].item() == pytest.approx(np.linalg.norm(total), abs=1e-6)


def test_a_quaternion_convolution_is_a_sum_of_hamilton_products():
    layer, maps = nn.QuaternionConv(2, 3, kernel=1), torch.randn(1, 8, 2, 2)
    expected = multiply(layer.weight, maps.view(4, 1, 2, 2, 2), 0).sum(2)
    assert torch.allclose(layer(maps).view(4, 3, 2, 2), expected, atol=1e-6)


def test_a_quaternion_convolution_pads_with_zeros_by_half_its_kernel_or_as_asked():
    maps = torch.randn(1, 4, 6, 6)
    default, bare, wide = (nn.QuaternionConv(1, 2, padding=padding) for padding in (None, 0, 2))
    for layer in bare, wide:
        layer.load_state_dict(default.state_dict())
    assert torch.allclose(default(maps), bare(torch.nn.functional.pad(maps, [1] * 4)), atol=1e-6)
    assert torch.allclose(wide(maps), bare(torch.nn.functional.pad(maps, [2] * 4)), atol=1e-6)


@pytest.mark.parametrize(
    "setting",
    [{"alpha": 1.5}, {"filter": "best"}, {"scales": []}, {"reach": 1.5}, {"alpha": math.nan}],
)
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(QFaceError, match=f"{next(iter(setting))} must be"):
        nn.QuaternionCorrelator(**setting)
