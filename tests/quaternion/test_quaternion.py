import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qface_torch import QFaceError
from qface_torch import quaternion as Q
from qface_torch.nn import QuaternionFourier

SIZES = [(5, 7), (4, 6), (3, 4), (1, 5)]
AXES = [((1, 0, 0), (0, 1, 0)), ((1, 1, 1), (0, 1, -1)), ((0.3, -2, 1), (2, 0.8, 1))]
quaternions = st.lists(st.floats(-9, 9), min_size=4, max_size=4).map(np.array)


def hamilton(p, q):
    """By the scalar and vector formula, which the package does not use."""
    return np.array(
        [p[0] * q[0] - p[1:] @ q[1:], *(p[0] * q[1:] + q[0] * p[1:] + np.cross(p[1:], q[1:]))]
    )


def turn(axis, angle):
    return np.array([math.cos(angle), *(math.sin(angle) * np.array(axis) / np.linalg.norm(axis))])


def random(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@given(quaternions, quaternions)
def test_the_product_is_hamiltons_and_keeps_moduli(p, q):
    product = Q.multiply(torch.tensor(p), torch.tensor(q), 0)
    assert np.allclose(product, hamilton(p, q))
    assert np.isclose(Q.modulus(product, 0), np.linalg.norm(p) * np.linalg.norm(q))
    reverse = Q.multiply(Q.conjugate(torch.tensor(q), 0), Q.conjugate(torch.tensor(p), 0), 0)
    assert torch.allclose(Q.conjugate(product, 0), reverse)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("axes", AXES)
def test_the_transform_matches_a_direct_sum_and_inverts(size, axes):
    f, expected = random(4, *size), np.zeros((4, *size))
    for u, v, m, n in itertools.product(*map(range, size * 2)):
        left = turn(axes[0], -2 * math.pi * u * m / size[0])
        right = turn(axes[1], -2 * math.pi * v * n / size[1])
        expected[:, u, v] += hamilton(hamilton(left, f[:, m, n].numpy()), right)
    stage = QuaternionFourier(*axes)
    assert np.abs(stage(f).numpy() - expected).max() < 1e-9
    assert (stage.inverse(stage(f)) - f).abs().max() < 1e-9


@pytest.mark.parametrize("size", SIZES)
def test_correlation_matches_a_direct_sum(size):
    f, h, expected = random(4, *size), random(4, *size), np.zeros((4, *size))
    for m, n, y, x in itertools.product(*map(range, size * 2)):
        shifted = h[:, (y - m) % size[0], (x - n) % size[1]].numpy()
        expected[:, m, n] += hamilton(f[:, y, x].numpy(), shifted * [1, -1, -1, -1])
    assert np.abs(Q.correlate(f, h).numpy() - expected).max() < 1e-9


@pytest.mark.parametrize("size", SIZES)
def test_the_fast_path_gives_the_same_values_as_four_planes(size):
    f, h = random(2, 3, *size), random(2, 3, *size)
    planes = Q.correlate(Q.from_rgb(f), Q.from_rgb(h))
    spectra = torch.fft.rfft2(f), torch.fft.rfft2(h)
    assert (Q.real_plane(*spectra, size) - planes[:, 0]).abs().max() < 1e-9
    values = Q.value_at(*spectra, torch.tensor([[0, 2], [-1, -3]]), size)
    assert (values - torch.stack([planes[0, :, 0, 2], planes[1, :, -1, -3]])).abs().max() < 1e-9


def test_batches_equal_their_items_and_have_gradients():
    f, h = random(2, 3, 4, 3, 4), random(4, 3, 4)
    assert torch.allclose(Q.qft2(f)[1, 2], Q.qft2(f[1, 2]))
    assert torch.allclose(Q.correlate(f, h)[1, 2], Q.correlate(f[1, 2], h))
    inputs = (f[0, 0].requires_grad_(), h.requires_grad_())
    assert torch.autograd.gradcheck(lambda a, b: Q.qft2(Q.correlate(a, b), *AXES[1]), inputs)


def test_the_detection_rule_wants_the_same_colour_and_brightness():
    h = Q.from_rgb(random(3, 16, 15))
    moved = h.roll((3, -2), (1, 2))
    plane = Q.correlate(moved, h, normalise=True)
    assert Q.detect(plane).nonzero().tolist() == [[3, 13]]
    assert Q.find_peak(plane[0]).tolist() == [3, -2]
    assert Q.p_value(plane)[3, 13] == pytest.approx(1)
    assert not Q.detect(Q.correlate(1.5 * moved, h, normalise=True)).any()
    grey = Q.from_rgb(random(1, 16, 15))
    tinted = Q.correlate(grey * torch.tensor([0, 1.5, 1, 0.5])[:, None, None], grey, normalise=True)
    assert Q.p_value(tinted)[0, 0] == pytest.approx(3 / 5)
    assert not Q.detect(tinted).any()


def test_psr_matches_a_direct_window_across_the_edge():
    plane = random(12, 11)
    window = plane.roll((3 - 1, 3 + 2), (0, 1))[:7, :7].numpy()
    sidelobe = np.delete(window, [7 * y + x for y in (2, 3, 4) for x in (2, 3, 4)])
    expected = (plane[1, -2] - sidelobe.mean()) / sidelobe.std()
    assert Q.psr(plane, torch.tensor([1, -2]), 7, 3) == pytest.approx(expected)


def test_bad_shapes_and_axes_are_named():
    with pytest.raises(QFaceError, match="orthogonal"):
        Q.qft2(random(4, 3, 3), (1, 0, 0), (1, 1, 0))
    with pytest.raises(QFaceError, match="4 parts"):
        Q.qft2(random(3, 3, 3))
