"""`atc` through its bits: the cap, independence, effort levels and bad input."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fedcsi.codecs.atc.decoder import Decoder
from fedcsi.codecs.atc.encoder import EFFORTS, Encoder
from fedcsi.codecs.atc.parameters import Parameters
from fedcsi.codecs.model import load_model
from fedcsi.csi.transforms import to_antenna, unit_energy
from fedcsi.data.scenarios import generate
from fedcsi.errors import InputError

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
budgets = st.integers(64, 4096)
shapes = st.one_of(st.just((6, 10)), st.tuples(st.integers(1, 40), st.integers(1, 40)))
names = st.sampled_from(["shipped", "hashed"])


def nmse_db(codec, h, bits, effort="default"):
    decoded = codec.decode(codec.encode(h, bits, effort), bits, h.shape[1:])
    return 10 * np.log10((abs(decoded - h) ** 2).sum(axis=(1, 2)).mean())


@quick
@given(names, budgets, shapes, st.sampled_from([0, 1, 3, 200]), st.sampled_from(list(EFFORTS)))
@example("shipped", 64, (256, 256), 3, "default")
@example("shipped", 4096, (256, 256), 200, "fast")
@example("shipped", 4096, (1, 1), 1, "high")
@example("hashed", 65, (1, 256), 1, "default")
@example("hashed", 4095, (255, 1), 1, "default")
def test_the_decoder_repeats_the_encoder_within_the_cap(
    models, channels, name, bits, shape, paths, effort
):
    model = Parameters(models[name].shared, shape)
    encoder, h = Encoder(model, EFFORTS[effort]), channels(1, shape, paths, seed=bits)[0]
    trial, report = encoder.fit(h, bits), encoder.encode(h, bits)
    assert report.shape == (-(-bits // 8),) and not np.unpackbits(report)[bits:].any()
    parsed = Decoder(model).parse(report, bits)
    assert parsed.header == trial.header
    assert np.array_equal(parsed.grid, trial.grid)


@quick
@given(names, budgets, shapes, st.binary(min_size=1, max_size=64))
@example("shipped", 4096, (256, 256), b"\xff")
@example("shipped", 4096, (32, 32), b"\xff")
@example("hashed", 4096, (6, 10), b"\xff")
@example("shipped", 64, (32, 32), b"\x00")
def test_any_bit_string_decodes_to_a_bounded_estimate(models, name, bits, shape, pattern):
    report = np.resize(np.frombuffer(pattern, np.uint8), (1, -(-bits // 8)))
    decoded = models[name].codec().decode(report, bits, shape)
    assert decoded.shape == (1, *shape) and decoded.dtype == np.complex64
    assert np.linalg.norm(decoded) <= 1.001


def test_bits_past_the_budget_are_ignored(codec, channels):
    reports = codec.encode(channels(20), 65)
    dirty = reports | np.array([0] * 8 + [0x7F], np.uint8)
    assert np.array_equal(codec.decode(dirty, 65, (32, 32)), codec.decode(reports, 65, (32, 32)))


def test_batch_order_and_threads_change_nothing(models, channels):
    h, order = channels(40), np.random.default_rng(0).permutation(40)
    alone, together = models["shipped"].codec(), models["shipped"].codec()
    alone.threads, together.threads = 1, 3
    reports = np.concatenate([alone.encode(sample[None], 300) for sample in h])
    decoded = np.concatenate([alone.decode(report[None], 300, (32, 32)) for report in reports])
    assert np.array_equal(together.encode(h[order], 300), reports[order])
    assert np.array_equal(together.decode(reports[order], 300, (32, 32)), decoded[order])
    with ThreadPoolExecutor(4) as pool:
        shared = pool.map(lambda sample: alone.encode(sample[None], 300)[0], h)
        assert np.array_equal(list(shared), reports)


def test_more_effort_and_more_bits_lower_the_error(codec, channels):
    h = channels(40, paths=12)
    fast, default, high = (nmse_db(codec, h, 512, effort) for effort in ("fast", "default", "high"))
    assert fast > default + 0.1 > high + 0.2
    assert (np.diff([nmse_db(codec, h[:10], 2**power) for power in range(6, 13)]) < -0.5).all()


@pytest.mark.parametrize("scenario", ["cdl", "cost2100-indoor", "cost2100-outdoor"])
def test_the_frozen_model_beats_top_k(codec, scenario):
    h = unit_energy(generate(scenario, 30, seed=77).h)
    assert nmse_db(codec, h, 512) < nmse_db(load_model("topk").codec(), h, 512) - 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 64), (13, 5), (64, 128), (256, 256)])
def test_a_few_paths_are_coded_well_at_any_size(codec, channels, shape):
    assert nmse_db(codec, channels(2, shape, paths=3), 1024) < -20


def test_antennas_on_the_second_axis_cost_only_their_flag(codec, channels):
    h = channels(20)
    assert nmse_db(codec, to_antenna(h).astype(np.complex64), 512) < nmse_db(codec, h, 512) + 1


def test_an_empty_batch_and_a_zero_sample(codec):
    assert codec.encode(np.zeros((0, 4, 4), np.complex64), 64).shape == (0, 8)
    assert codec.decode(np.zeros((0, 8), np.uint8), 64, (4, 4)).shape == (0, 4, 4)
    report = codec.encode(np.zeros((1, 32, 32), np.complex64), 512)
    assert np.linalg.norm(codec.decode(report, 512, (32, 32))) < 0.01


@pytest.mark.parametrize(
    ("bits", "shape", "value", "effort", "message"),
    [
        (63, (4, 4), 0, "default", "64 to 4,096 bits"),
        (4097, (4, 4), 0, "default", "64 to 4,096 bits"),
        (512, (257, 4), 0, "default", "256 delays by 256 angles"),
        (512, (4, 4), np.nan, "default", "finite"),
        (512, (4, 4), 1e30, "default", "unit energy"),
        (512, (4, 4), 0, "hihg", "did you mean 'high'"),
    ],
)
def test_impossible_jobs_are_refused(codec, bits, shape, value, effort, message):
    with pytest.raises(InputError, match=message):
        codec.encode(np.full((1, *shape), value, np.complex64), bits, effort)


@pytest.mark.parametrize(
    "damage",
    [
        {"context.1.weight": np.zeros((3, 3), np.int16)},
        {"counts.row": np.full((1, 256), -1, np.int32)},
        {"counts.flag": np.zeros((240, 2), np.float32)},
        {"category.rows": np.zeros(4, np.int16)},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_a_malformed_model_is_refused_by_name(models, damage):
    with pytest.raises(InputError, match=next(iter(damage))):
        replace(models["shipped"], shared=models["shipped"].shared | damage).codec()


def test_a_model_for_another_stream_version_is_refused(models):
    with pytest.raises(InputError, match="stream version 99"):
        replace(models["shipped"], settings={"stream_version": 99}).codec()


def test_the_post_filter_sets_no_floor_under_an_exactly_sparse_sample(codec):
    h = np.zeros((1, 32, 32), complex)
    h[0, [1, 4, 9, 20], [3, 17, 8, 30]] = 1, 0.8j, -0.6, 0.5 + 0.2j
    assert nmse_db(codec, unit_energy(h), 4096) < -55


def test_reports_of_the_wrong_length_are_refused(codec):
    with pytest.raises(InputError, match="64 bytes each"):
        codec.decode(np.zeros((2, 10), np.uint8), 512, (32, 32))
