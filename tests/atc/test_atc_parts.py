"""The integer primitives, the range coder and the transforms, against plain references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from fedcsi.codecs.atc import header as headers
from fedcsi.codecs.atc import integer, rangecoder, symbols
from fedcsi.codecs.atc.context import INNER, OUTER, PLACE, axis
from fedcsi.codecs.atc.parameters import DELAY_SHIFTS, STEPS, Parameters, blank
from fedcsi.codecs.atc.transform import Transform, energy
from fedcsi.csi.transforms import to_angle, to_antenna, unit_energy

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@njit
def run_perceptron(weights, biases, inputs, outputs):
    integer.perceptron(weights, biases, inputs, outputs)


@pytest.mark.parametrize("size", [600, 32768], ids=["usual", "overflowing"])
def test_the_vector_network_equals_plain_integer_arithmetic(size):
    rng = np.random.default_rng(size)
    layers = [
        (
            rng.integers(-size, size, shape, np.int16),
            rng.integers(-(2**20), 2**20, shape[1], np.int32),
        )
        for shape in integer.LAYERS
    ]
    for inputs in rng.integers(-size, size, (20, integer.INPUTS), np.int16):
        value = inputs
        for weight, bias in layers:
            expected = (value.astype(np.int64) @ weight + bias).astype(np.int32)
            value = (expected >> integer.WEIGHT_BITS).clip(0, 32767)
        outputs = np.zeros(integer.OUTPUTS, np.int32)
        run_perceptron(*integer.pack(layers), inputs, outputs)
        assert outputs.tolist() == expected.tolist()


def test_costs_are_just_above_the_true_lengths():
    counts = np.random.default_rng(0).integers(0, 2**31, (200, 9)) >> np.arange(0, 36, 4)
    table = symbols.table(counts)
    assert (table.starts[:, 0] == 0).all() and (table.starts[:, -1] == 2**16).all()
    excess = table.costs + symbols.BIT * np.log2(np.diff(table.starts) / 2**16)
    assert excess.min() >= 1 and excess.max() < 2.01


@quick
@given(st.lists(st.integers(0, 3), min_size=1, max_size=300), st.integers(0, 30))
def test_the_range_coder_needs_no_bit_beyond_the_costs(message, skew):
    table = symbols.table(np.array([[1, 5, 40, 2**skew]]))
    bits = -(-int(table.costs[0, message].sum()) // symbols.BIT)
    buffer, coder = np.zeros(bits // 8 + 1 + rangecoder.WINDOW_BYTES, np.uint8), rangecoder.writer()
    for symbol in message:
        rangecoder.write(coder, buffer, table, 0, symbol)
    rangecoder.finish(coder, buffer, bits)
    report = np.packbits(np.unpackbits(buffer)[:bits])
    coder = rangecoder.reader(report)
    assert [rangecoder.read(coder, report, table, 0) for _ in message] == message


def test_the_dearest_header_fits_the_smallest_report():
    arrays = blank((256, 256), categories=8)
    for name in ("basis", "direction", "row", "step"):
        arrays[f"counts.{name}"][:, 0] = 2**31 - 1
    unlikely = headers.Header(True, 1, 1023, 255, STEPS - 1)
    assert headers.budget(Parameters(arrays, (256, 256)), unlikely, 64) > 14 * symbols.BIT


def test_an_axis_is_coded_outwards_on_alternate_sides():
    table = axis(6, 1)
    assert table[1:, PLACE].tolist() == [1, 2, 0, 3, 4, 5]
    assert table[1:, INNER].tolist() == [0, 1, 1, 2, 4, 5]
    assert table[1:, OUTER].tolist() == [2, 4, 0, 5, 6, 0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 2), (13, 32)])
@pytest.mark.parametrize("layout", [np.asarray, to_antenna])
def test_every_transform_keeps_energy_and_inverts(channels, shape, layout):
    category = np.linalg.qr(np.random.default_rng(0).normal(size=(1, shape[0], shape[0])))[0]
    transform, h = Transform(shape, category), unit_energy(layout(channels(1, shape)))[0]
    header, aligned = transform.align(h, 256)
    for basis, coefficients in enumerate(transform.in_each_basis(aligned)):
        assert energy(coefficients).sum() == pytest.approx(1, abs=1e-5)
        assert np.allclose(
            transform.invert(header._replace(basis=basis), coefficients), h, atol=1e-5
        )


def test_a_path_on_the_quarter_grid_becomes_one_coefficient():
    offset = np.arange(32) - 15.5
    beam = to_angle(np.exp(2j * np.pi * 5.25 * np.arange(32) / 32))
    h = unit_energy(np.outer(np.exp(1j * np.pi * offset) * np.sinc(offset), beam)[None])[0]
    transform = Transform((32, 32), np.zeros((0, 32, 32)))
    header, aligned = transform.align(h, 256)
    assert header.direction == 21
    assert energy(transform.in_each_basis(aligned)[DELAY_SHIFTS.index(0.5)])[:, 15].max() > 0.98
