import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedcsi import api
from fedcsi.codecs import bitfields
from fedcsi.csi.transforms import unit_energy

SHAPE = (32, 32)
BUDGETS = [180, 301, 512, 4095, 4096]


@pytest.fixture(scope="module")
def codec(network_model):
    return network_model.codec()


@pytest.fixture(scope="module")
def h():
    return unit_energy(api.generate("cdl", 140, seed=3).h)


def test_fields_are_packed_high_bit_first():
    packed = bitfields.pack(np.array([[0b101, 0b1, 0b000011]]), np.array([3, 1, 6]), 20)
    assert packed.tolist() == [[0b1011_0000, 0b1100_0000, 0]]


@given(st.lists(st.integers(1, 32), min_size=1, max_size=30), st.integers(0, 20), st.integers(0))
def test_fields_come_back(widths, spare, seed):
    widths = np.array(widths)
    fields = np.random.default_rng(seed).integers(2**widths, size=(3, len(widths)))
    packed = bitfields.pack(fields, widths, widths.sum() + spare)
    assert np.array_equal(bitfields.unpack(packed, widths), fields)


@pytest.mark.parametrize("bits", BUDGETS)
def test_the_bits_carry_what_training_saw_and_no_more_than_the_budget(codec, h, bits):
    reports = codec.encode(h[:5], bits)
    assert reports.shape == (5, -(-bits // 8))
    assert not np.unpackbits(reports, axis=1)[:, bits:].any()
    with torch.no_grad():
        code = codec.network.encode(torch.from_numpy(h[:5].astype(complex)))
        trained = codec.network.decode(code._replace(values=codec.quantiser(code.values, bits)))
    np.testing.assert_allclose(codec.decode(reports, bits, SHAPE), trained, atol=1e-6)


def test_more_bits_give_less_error(codec, h):
    errors = [
        np.linalg.norm(codec.decode(codec.encode(h[:30], bits), bits, SHAPE) - h[:30])
        for bits in (180, 256, 512, 1024)
    ]
    assert errors == sorted(errors, reverse=True)


def test_a_sample_does_not_depend_on_its_batch(codec, h):
    reports = codec.encode(h, 512)
    decoded = codec.decode(reports, 512, SHAPE)
    for part in (slice(7, 8), slice(None, None, -3)):
        assert np.array_equal(codec.encode(h[part], 512), reports[part])
        alone = codec.decode(reports[part], 512, SHAPE)
        np.testing.assert_allclose(alone, decoded[part], rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("bits", BUDGETS)
def test_any_bit_string_decodes_finitely(codec, bits):
    reports = np.random.default_rng(bits).integers(256, size=(40, -(-bits // 8)), dtype="u1")
    reports[0], reports[1] = 0, 255
    assert np.isfinite(codec.decode(reports, bits, SHAPE)).all()


def test_other_shapes_and_small_budgets_are_refused(codec):
    with pytest.raises(api.InputError, match="32 x 64"):
        codec.check(512, (32, 64))
    with pytest.raises(api.InputError, match="at least 180"):
        codec.check(179, SHAPE)
