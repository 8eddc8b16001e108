from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcsi.data.dataset import CsiSet
from fedcsi.data.shards import RULES, deal
from fedcsi.errors import InputError


def made(samples, environments=6):
    rng = np.random.default_rng(0)
    env, pos = rng.integers(environments, size=samples), rng.random((samples, 2))
    return CsiSet(np.ones((samples, 1, 1), np.complex64), env=env, pos=pos)


def assert_partition(shards, samples, ues):
    assert len(shards) == ues and all(map(len, shards))
    np.testing.assert_array_equal(np.sort(np.concatenate(shards)), np.arange(samples))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(list(RULES)), st.integers(1, 40), st.integers(0, 40), st.integers(1, 50))
def test_every_rule_gives_a_partition(rule, ues, spare, environments):
    assert_partition(deal(made(ues + spare, environments), ues, rule, spare), ues + spare, ues)


@pytest.mark.parametrize("rule", RULES)
def test_ten_thousand_ues(rule):
    assert_partition(deal(made(30_000), 10_000, rule, 0), 30_000, 10_000)


@pytest.mark.parametrize("rule", RULES)
def test_seeded_and_shuffled(rule):
    first, again, other = (deal(made(600), 2, rule, seed)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert abs(np.corrcoef(first, np.arange(len(first)))[0, 1]) < 0.3


def test_environments_are_not_mixed_unless_they_outnumber_the_ues():
    data = replace(made(1200, 3), domain=np.arange(1200) % 2)
    kind = 10 * data.domain + data.env
    for ues in (6, 8, 50):
        assert all(len(set(kind[shard])) == 1 for shard in deal(data, ues, "environment", 0))
    assert [len(set(kind[shard])) for shard in deal(data, 4, "environment", 0)] == [2, 2, 1, 1]
    by_source = deal(replace(data, env=None), 2, "environment", 0)
    assert [set(data.domain[shard]) for shard in by_source] == [{0}, {1}]


def test_positions_fall_into_compact_regions():
    data = made(1600)
    for shard in deal(data, 16, "position", 0):
        assert len(shard) == 100 and np.ptp(data.pos[shard], axis=0).max() < 0.35


def test_sizes_are_equal_or_log_normal():
    assert {len(shard) for shard in deal(made(103), 10, "iid", 0)} == {10, 11}
    sizes = [len(shard) for shard in deal(made(200_000), 1000, "uneven", 0)]
    assert np.log(sizes).std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("changes", "ues", "rule", "message"),
    [
        ({}, 6, "iid", "5 samples to 6 UEs"),
        ({}, 0, "iid", "at least 1"),
        ({}, 2, "positon", "did you mean 'position'"),
        ({"env": None}, 2, "environment", "need 'env'"),
        ({"pos": None}, 2, "position", "need 'pos'"),
        ({"pos": np.full((5, 2), np.nan)}, 2, "position", "non-finite"),
    ],
)
def test_mistakes(changes, ues, rule, message):
    with pytest.raises(InputError, match=message):
        deal(replace(made(5), **changes), ues, rule, 0)
