import numpy as np
import pytest

from fedcsi.csi import metrics, transforms
from fedcsi.records import Scores


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]


def test_a_path_lands_on_its_delay_and_angle():
    k, i = np.arange(64)[:, None], np.arange(8)
    h = transforms.to_angle_delay(np.exp(2j * np.pi * (-3 * k / 64 + 5 * i / 8)), taps=16)
    expected = np.zeros((16, 8))
    expected[3, 5] = np.sqrt(64 * 8)
    np.testing.assert_allclose(h, expected, atol=1e-10)


def test_the_transforms_undo_each_other():
    h = gaussian(3, 6, 5)
    np.testing.assert_allclose(transforms.to_angle_delay(transforms.to_response(h, 20), 6), h)


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1e6, 1e200])
def test_unit_energy_ignores_scale(scale):
    h = gaussian(4, 3, 5)
    expected = h / np.linalg.norm(h, axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(transforms.unit_energy(h * scale), expected, atol=1e-6)


def test_nmse_averages_errors_and_not_decibels():
    h = gaussian(2, 4, 4) * [[[1e-6]], [[1e3]]]
    decoded = transforms.unit_energy(h) * [[[0.9]], [[0.0]]]
    errors = metrics.squared_error(h, decoded)
    np.testing.assert_allclose(errors, [0.01, 1], rtol=1e-5)
    assert Scores(samples=2, error=errors.sum()).nmse_db == pytest.approx(-2.9671, abs=1e-3)


def test_rho_is_a_mean_over_subcarriers_blind_to_their_gain_and_phase():
    true = np.array([[[1, 0], [1, 0]]], complex)
    estimate = np.array([[[5j, 0], [0.1, 0.1]]])
    h, decoded = transforms.to_angle_delay(true, 2), transforms.to_angle_delay(estimate, 2)
    assert metrics.cosine(h, decoded) == pytest.approx((1 + 0.5**0.5) / 2)
    assert metrics.cosine(h, 0 * decoded) == 0


def test_rho_sees_the_truncation_where_the_full_response_is_known():
    full = np.zeros((1, 8, 2), complex)
    full[0, 0, 0] = full[0, 5, 1] = 1
    h = full[:, :4]
    assert metrics.cosine(h, h) == pytest.approx(1)
    assert metrics.cosine(h, h, transforms.to_response(full)) == pytest.approx(0.5**0.5)


def test_f1_uses_the_true_recall():
    labels = np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
    predicted = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    of1, cf1 = metrics.f1_scores(metrics.label_counts(labels, predicted))
    assert (of1, cf1) == pytest.approx((3 / 4, (4 / 5 + 2 / 3) / 2))
