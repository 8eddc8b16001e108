"""Adapting `atc`: exact sums, the vote, forgetting, small shards and both methods."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from scipy import stats

from fedcsi import api, arrays
from fedcsi.adapt.atc import categories, tuning
from fedcsi.adapt.atc.holding import DEAF, HOLDING, TAKING, lots
from fedcsi.adapt.atc.server import total, winner
from fedcsi.adapt.atc.shard import Shard
from fedcsi.codecs.atc.integer import LAYERS
from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import score
from fedcsi.config import RunConfig
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.csifile import write_csi
from fedcsi.data.dataset import CsiSet
from fedcsi.federation.method import Reply, Ue
from fedcsi.federation.methods.atc import Federated, FromReports

SHAPE = (12, 8)
SMALL = {"samples": 120, "context_exchanges": 2, "categories": 2}


@dataclass
class Fleet:
    """A round over serialised messages. `tamper` changes the replies of UE 0."""

    model: Model
    shards: list
    memory: dict = field(default_factory=dict)
    tamper: object = None
    sent: list = field(default_factory=list)

    def run(self, method=Federated, **settings):
        self.shared, self.shape = self.model.shared, self.shards[0].shape[1:]
        self.rng, self.active = np.random.default_rng(0), list(range(len(self.shards)))
        config = RunConfig(ues=len(self.shards), atc=SMALL | settings)
        self.method = method(self.model, config, 0)
        return self.method.serve(self)

    def exchange(self, step, request, accept, feedback=False):
        request, replies = arrays.from_bytes(arrays.to_bytes(request)), []
        for index in self.active:
            ue = Ue(index, 1, CsiSet(self.shards[index]), 256, self.shared, {}, self.rng)
            content = arrays.to_bytes(self.method.answer(step, request, ue))
            self.sent.append((step, feedback, len(content)))
            answer = arrays.from_bytes(content)
            answer = self.tamper(answer) if self.tamper and index == 0 else answer
            if accept(answer):
                replies.append(Reply(index, len(ue.train), answer))
        self.active = [reply.ue for reply in replies]
        return replies


def oblique(samples, seed=0, rank=3):
    """Channels in a few fixed delay directions, which no shift of the taps makes sparse."""
    delay = np.random.default_rng(99).normal(size=(SHAPE[0], rank))
    core = np.random.default_rng(seed).normal(size=(samples, rank, SHAPE[1], 2)) @ [1, 1j]
    return unit_energy(delay @ (core / (1 + np.arange(SHAPE[1]))))


def nmse_db(model, shared, h, bits=256):
    return score(replace(model, shared=shared or model.shared).codec(), CsiSet(h), bits).nmse_db


@pytest.mark.parametrize("step", ["census", "categories", "counts", "vote"])
def test_sums_over_ues_equal_the_pooled_sums(models, channels, step):
    h = channels(60, SHAPE)
    bases = np.array([np.eye(12), np.eye(12)[::-1] @ np.linalg.qr(np.tri(12))[0]], np.float32)
    request = {"share": np.array(0.7), "bases": bases, "candidates": np.array(1)}

    def sums(shards):
        return total(
            [
                Shard(s, models["shipped"].shared, 0.3, 1024, None).answer(step, request)
                for s in shards
            ]
        )

    pooled, federated = sums([h]), sums(np.split(h[::-1], [1, 8, 30]))
    for name, array in pooled.items():
        assert array.any() or name == DEAF
        np.testing.assert_allclose(federated[name], array, rtol=1e-6, atol=1e-5)


def test_lots_are_uniform_and_independent(channels):
    h = channels(3000, (2, 3))
    holding, taking = lots(h, HOLDING), lots(h, TAKING)
    assert stats.kstest(holding, "uniform").pvalue > 0.001
    assert stats.kstest(taking[holding < 0.2], "uniform").pvalue > 0.001


def test_a_category_spans_the_subspace_of_its_samples():
    h = oblique(50)
    basis = categories.fit(categories.sums(h, np.eye(12)[None]), 12)["category.basis"][0]
    assert np.allclose(basis @ basis.T, np.eye(12), atol=1e-5)
    assert np.abs(basis[3:] @ h).max() < 1e-4


def test_an_update_survives_its_four_bits():
    rng = np.random.default_rng(0)
    change = [rng.normal(0, 0.01, (a + 1, b)).astype(np.float32) for a, b in LAYERS]
    for layer, restored in zip(change, tuning.expand(tuning.compress(change)), strict=True):
        assert (np.abs(restored - layer) <= np.abs(layer).max(axis=0) / 13.8).all()


@pytest.mark.parametrize("seed", range(12))
def test_the_vote_is_a_paired_t_test(seed):
    rng = np.random.default_rng(seed)
    old = rng.normal(-20, 5, 10)
    new = old + rng.normal(-0.2, 0.3, 10)
    scores = np.array([np.ones(10), old, new, new])
    better = stats.ttest_rel(new, old, alternative="less").pvalue < 0.05
    assert winner(scores @ scores.T, 0.95) == int(better)


def test_federation_learns_a_site_about_as_well_as_pooling_does(models):
    model, h, test = models["shipped"], oblique(240), oblique(60, seed=1)
    federated, again, pooled = (Fleet(model, np.split(h, ues)).run().shared for ues in (4, 4, 1))
    assert arrays.digest(federated) == arrays.digest(again)
    frozen_db = nmse_db(model, None, test)
    gain_db, pooled_gain_db = (frozen_db - nmse_db(model, s, test) for s in (federated, pooled))
    assert gain_db > max(6, 0.9 * pooled_gain_db)


def test_tuning_alone_helps_where_there_may_be_no_category(models):
    model, test = models["shipped"], oblique(60, seed=1, rank=1)
    shared = Fleet(model, np.split(oblique(400, rank=1), 4)).run(categories=0, samples=300).shared
    assert len(shared["site.category.basis"]) == 0
    assert nmse_db(model, shared, test) < nmse_db(model, None, test) - 0.5


def test_categories_that_do_not_pay_are_left_out(models, channels):
    outcome = Fleet(models["shipped"], np.split(channels(200, SHAPE, paths=2), 4)).run()
    assert len((outcome.shared or {}).get("site.category.basis", ())) == 0


def test_one_sample_a_ue_sends_a_count_and_changes_nothing(models, channels):
    fleet = Fleet(models["shipped"], np.split(channels(8, SHAPE), 8))
    assert fleet.run().shared is None
    assert {step for step, _, _ in fleet.sent} == {"census"}


@pytest.mark.parametrize(("ues", "each"), [(8, 10), (80, 1)])
def test_small_shards_are_no_worse_than_frozen(models, channels, ues, each):
    model, test = models["shipped"], channels(150, SHAPE, seed=1)
    shared = Fleet(model, np.split(channels(ues * each, SHAPE), ues)).run().shared
    assert nmse_db(model, shared, test) <= nmse_db(model, None, test) + 0.05


@pytest.mark.parametrize("forgetting", [0.0, 0.5, 1.0])
def test_earlier_sums_count_by_the_forgetting_factor(models, forgetting):
    settings = {"forgetting": forgetting, "context_exchanges": 0}
    old, new = (Fleet(models["shipped"], [oblique(90, seed)]).run(**settings) for seed in (1, 2))
    both = Fleet(models["shipped"], [oblique(90, 2)], old.memory).run(**settings)
    for name in ("one/covariance", "one/absolute"):
        assert np.allclose(both.memory[name], forgetting * old.memory[name] + new.memory[name])


def test_the_gnb_adapts_from_reports_alone(models):
    model, test = models["shipped"], oblique(60, seed=1)
    fleet = Fleet(model, np.split(oblique(240), 4))
    shared = fleet.run(FromReports).shared
    assert [(step, feedback) for step, feedback, _ in fleet.sent] == 4 * [("reports", True)]
    assert nmse_db(model, shared, test) < nmse_db(model, None, test) - 3


@pytest.mark.parametrize("method", [Federated, FromReports])
@pytest.mark.parametrize("spoil", [lambda a: a[None], lambda a: -a], ids=["shape", "sign"])
def test_a_malformed_reply_takes_its_ue_out(models, method, spoil):
    fleet = Fleet(models["shipped"], np.split(oblique(9), 3))
    fleet.tamper = lambda reply: {name: spoil(array) for name, array in reply.items()}
    fleet.run(method)
    assert fleet.active == [1, 2]


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (7, 1)])
def test_degenerate_arrays_adapt(models, channels, shape):
    model, h = models["shipped"], channels(100, shape)
    assert nmse_db(model, Fleet(model, np.split(h, 2)).run().shared, h) < -30


def test_adapt_writes_a_model_that_codes_any_size(tmp_path, channels):
    for name, h in {"train": oblique(240), "test": oblique(40, 1), "other": channels(4)}.items():
        write_csi(tmp_path / f"{name}.h5", [CsiSet(h)], {})
    api.adapt("atc", tmp_path / "train.h5", {"atc": SMALL}, ues=3, out=tmp_path / "adapted")
    frozen, adapted = (
        api.evaluate(model, tmp_path / "test.h5", bits=256)
        for model in ("atc", tmp_path / "adapted")
    )
    assert adapted.nmse_db < frozen.nmse_db - 6
    frozen, adapted = (
        api.evaluate(m, tmp_path / "other.h5") for m in ("atc", tmp_path / "adapted")
    )
    assert adapted.nmse_db == frozen.nmse_db


def test_adapting_at_another_size_starts_from_the_pretrained_model(models):
    first = replace(models["shipped"], shared=Fleet(models["shipped"], [oblique(240)]).run().shared)
    narrow = unit_energy(oblique(240, seed=2)[..., :5])
    again, fresh = (Fleet(model, [narrow]).run().shared for model in (first, models["shipped"]))
    assert arrays.digest(again) == arrays.digest(fresh)


def test_copies_of_a_sample_count_once(models):
    fleet = Fleet(models["shipped"], [np.repeat(oblique(20), 30, axis=0)])
    assert fleet.run().shared is None
    assert {step for step, _, _ in fleet.sent} == {"census"}


def test_what_small_shards_promote_is_better_at_every_budget(models):
    model, test = models["shipped"], oblique(60, seed=1)
    shared = Fleet(model, np.split(oblique(100), 10)).run().shared
    for bits in (64, 512, 4096):
        assert nmse_db(model, shared, test, bits) < nmse_db(model, None, test, bits)
