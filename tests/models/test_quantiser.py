import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedcsi.errors import InputError
from fedcsi.models.quantiser import MAX_WIDTH, Quantiser


def quantiser(powers):
    made = Quantiser(len(powers), [64, 448]).double().eval()
    made.running_power.copy_(torch.tensor(powers))
    return made


@given(st.lists(st.floats(0, 1e4), min_size=1, max_size=20), st.integers(0, 400))
def test_widths_spend_the_budget_and_never_shrink_with_it(powers, spare):
    made, bits = quantiser(powers), 15 + len(powers) + spare
    widths = made.widths(bits)
    assert widths.sum() == min(bits - 15, MAX_WIDTH * len(powers))
    assert widths.min() >= 1
    assert (made.widths(bits + 1) >= widths).all()


def test_six_decibels_of_power_earn_one_bit():
    assert quantiser([1.0, 4.0, 64.0]).widths(15 + 10).tolist() == [2, 3, 5]


def test_sensitivity_is_the_squared_gain_of_the_decoder_and_earns_bits_like_power():
    made, generator = quantiser([1.0, 1.0]), torch.Generator().manual_seed(0)
    for _ in range(40):
        values = torch.ones(500, 2, dtype=torch.float64, requires_grad=True)
        decoded = values * torch.tensor([1j, 4]) / 2**0.5
        made.track_sensitivity(values, decoded, generator)
    assert made.running_sensitivity.tolist() == pytest.approx([1, 16], rel=0.1)
    assert made.widths(15 + 8).tolist() == [3, 5]


def test_too_small_a_budget_names_the_least():
    with pytest.raises(InputError, match="at least 18"):
        quantiser([1.0] * 3).widths(17)


@given(st.integers(1, MAX_WIDTH), st.floats(1e-6, 1e6))
def test_each_cell_is_its_own_fixed_point(width, power):
    made, widths = quantiser([power]), np.array([width])
    cells = torch.linspace(0, 2**width - 1, 50).round().double()[:, None]
    assert torch.equal(made.to_cells(made.from_cells(cells, widths), widths), cells)
    extremes = torch.tensor([[-1e30], [1e30]], dtype=torch.float64)
    assert made.to_cells(extremes, widths).flatten().tolist() == [0, 2**width - 1]


@pytest.mark.parametrize(
    ("width", "lloyd_max"), [(1, 0.3634), (2, 0.1175), (3, 0.0345), (4, 0.0095)]
)
def test_gaussian_noise_is_within_two_decibels_of_lloyd_max(width, lloyd_max):
    values = 3 * torch.randn(20_000, 1, generator=torch.Generator().manual_seed(0)).double()
    noise = (quantiser([9.0])(values, 15 + width) - values).square().mean() / 9
    assert 0.97 < noise / lloyd_max < 1.59


def test_training_sees_the_real_cells_and_passes_gradients_through():
    made = quantiser([1.0, 1.0]).train()
    values = torch.tensor([[0.3, -2.0]], dtype=torch.float64, requires_grad=True)
    received = made(values, 15 + 5)
    received.sum().backward()
    widths = made.widths(20)
    torch.testing.assert_close(received, made.from_cells(made.to_cells(values, widths), widths))
    assert values.grad.tolist() == [[1, 1]]
    assert made.running_power.tolist() == pytest.approx([0.909, 1.3])
