"""Unlike encoders on one decoder, a decoder for each, and models that a run trains itself."""

import subprocess
import sys

import numpy as np
import pytest

from fedcsi import api, cores
from fedcsi.codecs.bank import make_bank
from fedcsi.config import RunConfig
from fedcsi.csi.transforms import unit_energy
from fedcsi.experiment.configs import load_config, shipped_configs
from fedcsi.experiment.lineup import recipes, used_models
from fedcsi.federation import wire
from fedcsi.federation.ue import Responder
from fedcsi.models.networks import ENCODERS, Card
from fedcsi.records import load_record
from fedcsi.validation import validate

PLUGIN = """
from torch import nn
from fedcsi import api

api.register_encoder("tiny", lambda values: nn.Sequential(nn.Flatten(), nn.Linear(2048, values)))
"""


@pytest.fixture
def updates(monkeypatch):
    """The arrays that each UE sent, by (round, UE)."""
    sent, real = {}, Responder.answer

    def spy(self, index, *rest):
        answer = real(self, index, *rest)
        if self.header.step == "train":
            sent[self.header.round, index] = wire.unpack_update(answer.update)[1]
        return answer

    monkeypatch.setattr(Responder, "answer", spy)
    monkeypatch.setattr(cores, "available", lambda: 1)  # keeps the UEs in this process
    return sent


def cards(model):
    return [Card.of(model.private(k), model.settings["architecture"]) for k in range(model.ues)]


def test_hybrid_adaptation_trains_every_encoder_on_one_decoder(tmp_path, tiny):
    groups = [{"encoder": name, "ues": 1, "samples": 10, "test_samples": 4} for name in ENCODERS]
    groups[0]["data"] = "cdl"
    config = tiny | {"model": "csinet-16", "groups": groups, "federation": {"rounds": 1}}
    api.run(config, {"federation.vote": False, "sum_rate_users": 3}, out=tmp_path)
    model, (trial,) = api.load_model(tmp_path), load_record(tmp_path).trials
    assert [card.architecture for card in cards(model)] == list(ENCODERS)
    assert not trial.rounds[1].rejected
    assert all(model.private(k)["encoder.class_features.3.weight"].any() for k in range(6))
    assert [set(task.across) for task in trial.tasks] == [{"cdl", "cost2100-indoor"}] * 6
    assert trial.tasks[2].complexity.ue_parameters == 262_444
    assert trial.sum_rate.users == 3
    assert trial.sum_rate.decoded[-1] < trial.sum_rate.ideal[-1]


def test_a_newcomer_learns_against_the_frozen_decoder_and_changes_nothing_else(tmp_path):
    data = tmp_path / "data.h5"
    api.generate_file("cdl", 200, data, seed=3)
    config = {"data": str(data), "encoder": "csinet", "ues": 1, "methods": "frozen,encoder-only"}
    config |= {"federation.rounds": 2, "federation.vote": False, "source_test_samples": 0}
    start, trained = api.run(config, out=tmp_path / "run").report.summary.arms
    (folder,) = (tmp_path / "run" / "models").iterdir()
    assert max(trained.nmse_db, start.nmse_db) < -7
    assert trained.nmse_db - trained.ggap_db < start.nmse_db - start.ggap_db  # on its own samples
    assert trained.uplink_bytes < 500
    assert api.load_model(folder).fingerprint == api.load_model("hybridcvlnet-16").fingerprint


def test_a_stem_is_averaged_among_its_tasks_ues_alone(tmp_path, tiny, updates):
    config = tiny | {"model": "stnet-16", "methods": "hard-sharing", "source_test_samples": 0}
    config["groups"] = [{"ues": 2, "samples": 20}, {"ues": 1, "samples": 10, "data": "cdl"}]
    config["federation"] = {"rounds": 1, "update_bits": 32, "vote": False}
    api.run(config, out=tmp_path)
    model, start = api.load_model(tmp_path), api.load_model("stnet-16").shared
    assert [card.task for card in cards(model)] == [0, 0, 1]

    def moved(name, ues):
        return start[name.replace(".1.last", ".0.last")] + np.mean(
            [updates[1, ue][name] for ue in ues], 0
        )

    for name, ues in [
        ("decoder.refine.stems.0.last.weight", [0, 1]),
        ("decoder.refine.stems.1.last.weight", [2]),
        ("decoder.dense.bias", [0, 1, 2]),
    ]:
        assert [ue for ue in range(3) if name in updates[1, ue]] == ues
        np.testing.assert_allclose(model.shared[name], moved(name, ues), atol=1e-7)


def test_federated_joint_training_weighs_the_tasks_as_one_to_alpha(tmp_path, tiny, updates):
    config = tiny | {"methods": "joint", "source_test_samples": 0}
    config["groups"] = [{"ues": 1, "samples": count} for count in (10, 10, 40)]
    config["federation"] = {"rounds": 1, "update_bits": 32, "vote": False}
    api.run(config, out=tmp_path)
    assert sorted(updates) == [(1, 0), (1, 2)]
    name = "decoder.sh_dense.weight"
    change = api.load_model(tmp_path).shared[name] - api.load_model("hybridcvlnet-16").shared[name]
    expected = (updates[1, 0][name] + 0.3 * updates[1, 2][name]) / 1.3
    np.testing.assert_allclose(change, expected, atol=1e-7)


def test_a_bank_spends_its_first_bits_on_the_model_and_decodes_any_mixture():
    members = [api.load_model(name) for name in ("topk", "csinet-16", "klt")]
    bank, h = make_bank(members), unit_energy(api.generate("cdl", 3, seed=1).h)
    reports = np.concatenate([bank.codec(k).encode(h, 301) for k in range(3)])
    assert (reports[:, 0] >> 6).tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert not (reports[:, -1] & 7).any()
    alone = [m.codec().decode(m.codec().encode(h, 299), 299, (32, 32)) for m in members]
    decoded = bank.decoder().decode(reports[::-1], 301, (32, 32))[::-1]
    np.testing.assert_allclose(decoded, np.concatenate(alone), atol=1e-6)


def test_each_encoder_is_tried_on_each_decoder(tmp_path, tiny):
    arms = [{"model": name, "method": "frozen"} for name in ("csinet-16", "hybridcvlnet-16")]
    api.run(tiny, {"methods": arms, "data": "cdl", "ues": 1}, out=tmp_path)
    record = load_record(tmp_path)
    own, crossed, _, _ = (pairing.scores for pairing in record.pairings)
    assert own.nmse_db == pytest.approx(record.trials[0].ues[0].test["cdl"].nmse_db)
    assert crossed.nmse_db > 0


def test_a_run_trains_the_models_that_it_names_once(tmp_path, tiny, capsys):
    config = tiny | {"methods": [{"model": "mine-{ratio}", "method": "frozen", "label": "A"}]}
    config |= {
        "train": {"mine-{ratio}": {"epochs": 1}, "unused": {"epochs": -1}},
        "ratios": [16, 32],
    }
    config |= {"training": {"samples": 100}, "trained_folder": str(tmp_path / "models")}
    first = api.run(config, {"bits": "unquantised"}, out=tmp_path / "a").report.summary.arms
    assert [(arm.arm, arm.bits) for arm in first] == [("A 1/16", 4096), ("A 1/32", 2048)]
    assert load_record(tmp_path / "a").trials[0].pretraining.samples == 97
    capsys.readouterr()
    api.run(config, out=tmp_path / "b")
    assert capsys.readouterr().err.count("holds this model already") == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"encoder": "csinett"}, "did you mean 'csinet'"),
        ({"methods": "hard-sharing", "groups": [{}, {}]}, "needs stnet"),
        ({"methods": [{"model": ["topk", "klt"]}]}, "one for each of the 1 groups"),
        ({"model": "topk", "methods": "frozen", "bits": "unquantised"}, "only a network"),
        ({"model": "a", "train": {"a": {"epoch": 1}}}, "train.a: .* did you mean 'epochs'"),
        ({"model": "a", "train": {"a": {}}, "bits": 64}, "too few"),
    ],
)
def test_a_fleet_that_cannot_be_is_refused_before_any_work(tmp_path, tiny, overrides, message):
    with pytest.raises(api.InputError, match=message):
        api.run(tiny, overrides, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", [n for n in shipped_configs() if "-table" in n or "-fig" in n])
def test_each_reproduction_has_both_scales_and_names_models_that_exist(name):
    shipped = {model.name for model in api.models()}
    small, paper = (
        validate(RunConfig, load_config(name, {"scale": s})) for s in ("small", "paper")
    )
    for config in small, paper:
        named = set(used_models(config))
        assert named <= shipped | set(recipes(config))
    assert min(values["samples"] for values in recipes(paper).values()) >= 112_000


def test_a_users_encoder_reaches_the_command_line_only_when_they_name_its_file(
    tmp_path, indoor_file, monkeypatch
):
    def fedcsi(*words):
        command = [sys.executable, "-m", "fedcsi", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True)

    (tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.setenv("FEDCSI_PLUGINS", str(tmp_path / "mine.py"))
    settings = ["encoder=tiny", "federation.rounds=1", "source_test_samples=0", "--ues=1"]
    adapted = fedcsi("adapt", "csinet-16", indoor_file, *settings, "--out", tmp_path / "out")
    assert adapted.returncode == 0, adapted.stderr
    monkeypatch.delenv("FEDCSI_PLUGINS")
    refused = fedcsi("eval", tmp_path / "out", indoor_file)
    assert refused.returncode == 2
    assert "FEDCSI_PLUGINS" in refused.stderr
