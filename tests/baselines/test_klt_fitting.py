"""Fitting `klt`, centrally and over UEs."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from fedcsi import arrays
from fedcsi.adapt import klt
from fedcsi.codecs.model import load_model
from fedcsi.config import RunConfig
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.errors import InputError
from fedcsi.experiment.configs import load_config
from fedcsi.federation.method import Reply, Ue
from fedcsi.federation.methods.klt import KltFit


@dataclass
class Fleet:
    """A round over serialised messages. `tamper` changes those of UE 0."""

    shards: list[np.ndarray]
    tamper: object = None
    sent: dict = field(default_factory=dict)
    refused: list = field(default_factory=list)
    shape = (32, 32)

    def run(self):
        model = load_model("klt")
        self.method, self.shared = KltFit(model, RunConfig(), 0), model.shared
        return self.method.serve(self).shared

    def exchange(self, step, request, accept):
        replies = []
        for index, h in enumerate(self.shards):
            ue = Ue(index, 1, CsiSet(h), 256, self.shared, {}, None)
            content = arrays.to_bytes(self.method.answer(step, request, ue))
            self.sent[index] = self.sent.get(index, 0) + len(content)
            answer = arrays.from_bytes(content)
            answer = self.tamper(step, answer) if self.tamper and index == 0 else answer
            if accept(answer):
                replies.append(Reply(index, len(h), answer))
            else:
                self.refused.append((step, index))
        return replies


def subspace(samples, seed=0):
    """Channels in a fixed 3 x 2 subspace that is oblique to both axes."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    delay, angle, core = (
        source.normal(size=(*size, 2)) @ [1, 1j]
        for source, size in ((fixed, (32, 3)), (fixed, (2, 32)), (rng, (samples, 3, 2)))
    )
    return unit_energy(delay @ core @ angle)


def mean_error(shared, h):
    return klt.errors(h, [shared], 256)["error"][0] / len(h)


def test_the_bases_diagonalise_the_covariances_summed_over_ues():
    h = subspace(40) + 0.01 * np.random.default_rng(1).normal(size=(40, 32, 32)).astype(np.float32)
    learned = klt.bases(klt.total(map(klt.covariances, [h[:3], h[3:]])))
    c = klt.transform(h, **learned)
    for gram in (np.einsum("sia,sja->ij", c, c.conj()), np.einsum("sdi,sdj->ij", c, c.conj())):
        assert np.allclose(gram, np.diag(np.sort(gram.diagonal().real)[::-1]), atol=1e-4)


@pytest.mark.parametrize(("samples", "ues"), [(80, 4), (40, 40)])
def test_a_fleet_finds_a_hidden_subspace(samples, ues):
    shared = Fleet(np.split(subspace(samples), ues)).run()
    unseen = subspace(20, seed=1)
    assert mean_error(shared, unseen) < 1e-3 < 0.3 < mean_error(load_model("klt").shared, unseen)


def test_sparse_channels_keep_their_axes():
    rng, h = np.random.default_rng(0), np.zeros((100, 32, 32), np.complex64)
    for _ in range(30):
        h[np.arange(100), rng.integers(28, 32, 100), rng.integers(0, 32, 100)] = rng.normal(
            size=100
        )
    shared = Fleet([unit_energy(h)]).run()
    assert np.array_equal(shared["angle"], np.eye(32))


def test_the_uplink_does_not_grow_with_the_shard():
    fleet = Fleet([subspace(5), subspace(500)])
    fleet.run()
    assert fleet.sent[0] == fleet.sent[1] < 25_000


def test_too_few_samples_keep_the_model():
    assert Fleet([subspace(10)]).run() is Fleet([subspace(1)]).run() is None


@pytest.mark.parametrize("broken", ["covariances", "energies", "vote"])
def test_misshapen_or_negative_replies_are_refused(broken):
    def tamper(step, answer):
        if step != broken:
            return answer
        return {name: a[1:] if step == "covariances" else -1 - a for name, a in answer.items()}

    fleet = Fleet([subspace(10), subspace(50)], tamper)
    assert mean_error(fleet.run(), subspace(20, seed=1)) < 1e-3
    assert fleet.refused == [(broken, 0)]


def test_the_committed_config_makes_the_shipped_model(tmp_path):
    values = load_config("train-klt")
    assert values.pop("trainer") == "klt"
    made, shipped = klt.pretrain(values, tmp_path), load_model("klt")
    assert made.provenance["config"] == shipped.provenance["config"]
    assert abs(made.shared["levels"] - shipped.shared["levels"]).max() <= 1
    assert np.allclose(made.shared["tokens"], shipped.shared["tokens"], atol=2)


def test_training_takes_other_shapes_up_to_the_limit(tmp_path):
    def train(**settings):
        return klt.pretrain(
            {"data": {"scenario": "cdl", "settings": settings}, "samples": 30}, tmp_path
        )

    assert train(taps=8, antennas=64).shared["levels"].shape == (8, 64)
    with pytest.raises(InputError, match="up to 256 x 256"):
        train(antennas=257)
