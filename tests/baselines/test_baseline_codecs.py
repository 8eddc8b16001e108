"""`topk` and `klt` as codecs: the bit cap, any bit string, and what each should achieve."""

import itertools
import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcsi.adapt import klt
from fedcsi.codecs import klt_stream, subsets
from fedcsi.codecs.klt import Klt
from fedcsi.codecs.model import load_model
from fedcsi.codecs.scoring import round_trip
from fedcsi.csi.metrics import squared_error
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.scenarios import generate
from fedcsi.errors import InputError

quick = settings(derandomize=True, deadline=None, max_examples=40)
both = pytest.mark.parametrize("name", ["topk", "klt"])
shapes = st.sampled_from([(1, 1), (1, 7), (3, 2), (8, 16), (32, 32)])
seeds = st.integers(0, 2**32)


@cache
def codec_for(name, shape=(32, 32)):
    """The shipped codec or, for `klt` at another shape, one that expects flat energy."""
    if name == "topk" or shape == (32, 32):
        return load_model(name).codec()
    axes = {"delay": np.eye(shape[0]), "angle": np.eye(shape[1])}
    flat = klt.scales({"energy": np.ones((klt.CANDIDATES, *shape))})
    return Klt({}, klt.candidates(axes | flat, klt_stream.counts())[0], {})


def channels(seed, samples, shape, tail=4):
    rng = np.random.default_rng(seed)
    size = (samples, *shape)
    return unit_energy(rng.rayleigh(size=size) ** tail * np.exp(2j * np.pi * rng.random(size)))


def nmse_db(codec, h, bits):
    return 10 * np.log10(squared_error(h, round_trip(codec, h, bits)).mean())


def test_subset_ranks_count_in_colexicographic_order():
    for size, count in itertools.combinations_with_replacement(range(8, -1, -1), 2):
        chosen = sorted(itertools.combinations(range(size), count), key=lambda c: c[::-1])
        assert [subsets.rank(c) for c in chosen] == list(range(len(chosen)))
        assert [tuple(subsets.unrank(n, size, count)) for n in range(len(chosen))] == chosen


@quick
@given(st.sampled_from([300, 1024, 65536]), st.integers(1, 300), seeds)
def test_large_subsets_round_trip(size, count, seed):
    chosen = sorted(np.random.default_rng(seed).choice(size, count, replace=False).tolist())
    index = subsets.rank(chosen)
    assert index == sum(math.comb(position, n) for n, position in enumerate(chosen, 1))
    assert subsets.unrank(index, size, count) == chosen


@both
@quick
@given(st.integers(32, 5000), shapes, st.sampled_from([1, 4, 12]), seeds)
def test_reports_fit_the_budget_and_stand_alone(name, bits, shape, tail, seed):
    codec, h = codec_for(name, shape), channels(seed, 3, shape, tail)
    reports = codec.encode(h, bits)
    assert reports.shape == (3, -(-bits // 8)) and reports.dtype == np.uint8
    assert not np.unpackbits(reports, axis=1)[:, bits:].any()
    assert np.array_equal(codec.encode(h[1:2], bits), reports[1:2])
    decoded = codec.decode(reports, bits, shape)
    assert np.array_equal(codec.decode(reports[::-1], bits, shape)[::-1], decoded)
    # A stream that overran its budget would decode to noise, which is worse than sending nothing.
    assert (squared_error(h, decoded) < 1.001).all()


@both
@quick
@given(st.integers(32, 5000), shapes, seeds)
def test_any_bit_string_decodes(name, bits, shape, seed):
    reports = np.random.default_rng(seed).integers(0, 256, (6, -(-bits // 8)), np.uint8)
    reports[0], reports[1] = 0, 255
    decoded = codec_for(name, shape).decode(reports, bits, shape)
    assert decoded.shape == (6, *shape) and decoded.dtype == np.complex64
    assert np.isfinite(decoded).all() and not decoded[0].any()


@both
def test_error_falls_with_every_doubling(name):
    h = generate("cdl", 20, seed=3).h
    curve = [nmse_db(codec_for(name), h, 64 << n) for n in range(7)]
    assert all(np.diff(curve) < -1) and curve[0] < -2 and curve[-1] < -24


@both
def test_a_few_paths_are_found_at_the_largest_shape(name):
    h = np.zeros((1, 256, 256), np.complex64)
    h[0, [0, 100, 255], [255, 7, 255]] = [1, -0.5j, 0.3 + 0.2j]
    assert nmse_db(codec_for(name, (256, 256)), h, 256) < -20


@both
def test_zero_samples_and_empty_batches(name):
    codec = codec_for(name)
    assert not round_trip(codec, np.zeros((2, 32, 32), np.complex64), 512).any()
    assert round_trip(codec, np.zeros((0, 32, 32), np.complex64), 512).shape == (0, 32, 32)


def test_topk_keeps_the_strongest_entries_at_the_best_gain():
    h = channels(0, 10, (16, 16), tail=2)
    for true, decoded in zip(h, round_trip(codec_for("topk"), h, 300), strict=True):
        assert abs(true[decoded != 0]).min() >= abs(true[decoded == 0]).max()
        best = np.vdot(decoded, true).real / np.linalg.norm(decoded)
        assert abs(np.linalg.norm(decoded) - best) < 0.11


@pytest.mark.parametrize(
    ("name", "bits", "shape", "message"),
    [
        ("topk", 31, (32, 32), "32 to 65,536 bits"),
        ("klt", 10**9, (32, 32), "32 to 65,536 bits"),
        ("topk", 512, (32, 257), "up to 256 x 256"),
        ("klt", 512, (32, 64), "data.settings.antennas=64"),
    ],
)
def test_limits_are_input_errors(name, bits, shape, message):
    with pytest.raises(InputError, match=message):
        codec_for(name).check(bits, shape)


@pytest.mark.parametrize(
    ("name", "stored"),
    [("topk", "0000000483f2ee091c38cf00000008af"), ("klt", "519cbcc01b3c73e79365d2d44881bb4c")],
)
def test_stored_reports_pin_the_format(name, stored):
    h = np.zeros((1, 32, 32), np.complex64)
    h[0, [0, 1, 2], [3, 4, 30]] = [0.8, -0.48j, 0.216 + 0.288j]
    report = np.frombuffer(bytes.fromhex(stored), np.uint8)[None]
    assert squared_error(h, codec_for(name).decode(report, 128, (32, 32)))[0] < 0.02
