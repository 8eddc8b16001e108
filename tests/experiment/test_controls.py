"""What each control sends, and what a faulty UE can do to the others."""

import numpy as np
import pytest

from fedcsi import api
from fedcsi.csi.metrics import squared_error
from fedcsi.federation.method import Outcome
from fedcsi.federation.methods.neural import DirectTransfer
from fedcsi.federation.server import sample_ues
from fedcsi.records import Scores, Traffic, load_record

RUN = {
    "ues": 2,
    "samples": 80,
    "test_samples": 40,
    "source_test_samples": 0,
    "federation.rounds": 4,
    "local.epochs": 4,
}


def nmse_db(trial, ues=slice(None)):
    return Scores.total(s for ue in trial.ues[ues] for s in ue.test.values()).nmse_db


def uplink(trial):
    return Traffic.total(ue.traffic for ue in trial.ues).uplink_bytes


@pytest.fixture(scope="module")
def controls(tmp_path_factory):
    methods = ["frozen", "dt", "encoder-only"]
    methods += [{"method": "dt", "control": name} for name in ("local", "pooled", "pooled-atc")]
    methods += [{"method": "dt", "label": "float32", "set": {"federation.update_bits": 32}}]
    folder = api.run(RUN | {"methods": methods}, out=tmp_path_factory.mktemp("controls")).folder
    return folder, {trial.arm: trial for trial in load_record(folder).trials}


def test_every_control_that_may_change_the_decoder_gains(controls):
    _, trials = controls
    frozen = nmse_db(trials["frozen"])
    idle = [arm for arm, trial in trials.items() if nmse_db(trial) > frozen - 0.5]
    assert idle == ["frozen", "encoder-only"]  # the frozen decoder cannot make indoor channels


def test_each_control_pays_for_what_it_sends(controls):
    _, trials = controls
    sent = {arm: uplink(trial) for arm, trial in trials.items()}
    assert sent["frozen"] == 0 and sent["encoder-only"] < 500
    assert sent["dt, pooled"] == pytest.approx(72 * 2048, rel=0.03)
    assert sent["dt, pooled-atc"] == pytest.approx(72 * 256, rel=0.15)
    assert sent["dt, local"] == pytest.approx(sent["float32"] / 4, rel=0.01)
    assert sent["dt"] < sent["float32"] / 8


def test_on_shards_the_pooled_model_goes_down_once(controls, network_model):
    whole = network_model.shared | network_model.private(0)
    for ue in controls[1]["dt, pooled"].ues:
        assert ue.traffic.downlink_bytes == pytest.approx(
            sum(a.nbytes for a in whole.values()), 0.03
        )


def test_every_sampled_ue_gets_a_pooled_encoder(tmp_path, network_model):
    arm = {"method": "encoder-only", "control": "pooled"}
    settings = {"methods": [arm], "ues": 4, "federation.participation": 0.5, "local.epochs": 1}
    api.run(RUN, settings | {"federation.vote": False}, out=tmp_path)
    rounds = [set(sample_ues(4, 0.5, 0, number)) for number in range(1, 5)]
    model, name = api.load_model(tmp_path), "encoder.sh_dense.weight"
    changed = {
        k for k in range(4) if (model.private(k)[name] != network_model.private(0)[name]).any()
    }
    assert changed == set.union(*rounds) != rounds[-1]


@pytest.mark.parametrize("bad", [3, 4])
def test_a_pooled_round_that_diverges_costs_that_round_alone(tmp_path, monkeypatch, bad):
    def serve(self, round, plain=DirectTransfer.serve):
        outcome = plain(self, round)
        factor = np.float32(np.nan if round.number == bad else 1)
        return Outcome({name: a * factor for name, a in outcome.shared.items()}, outcome.memory)

    monkeypatch.setattr(DirectTransfer, "serve", serve)
    api.run(RUN, {"methods": ["frozen", {"method": "dt", "control": "pooled"}]}, out=tmp_path)
    frozen, pooled = load_record(tmp_path).trials
    assert nmse_db(pooled) < nmse_db(frozen) - 0.5
    assert pooled.rounds[3].promoted == (bad != 3)


def test_a_ue_that_adapted_alone_is_decoded_with_its_own_decoder(controls, indoor_file, tmp_path):
    (model,) = controls[0].glob("models/*local*")
    api.encode(model, indoor_file, ue=1, out=tmp_path / "reports")
    api.decode(model, tmp_path / "reports", out=tmp_path / "decoded.h5")
    errors = squared_error(api.read_csi(indoor_file).h, api.read_csi(tmp_path / "decoded.h5").h)
    assert 10 * np.log10(errors.mean()) == pytest.approx(
        api.evaluate(model, indoor_file, ue=1).nmse_db, abs=1e-4
    )


@pytest.mark.parametrize("control", ["local", "pooled"])
def test_local_batch_norm_stays_local_under_a_control(tmp_path, tiny, network_model, control):
    settings = {"methods": [{"method": "dt", "control": control}], "federation.vote": False}
    settings |= {"groups": [{"ues": 1}, {"ues": 1}], "samples": 10, "source_test_samples": 0}
    api.run(tiny, settings | {"federation.batch_norm": "local"}, out=tmp_path)
    model, name = api.load_model(tmp_path), "decoder.rt.residual.attend.norm.running_mean"
    assert (model.shared[name] == network_model.shared[name]).all()
    assert (model.for_ue(0).shared[name] != model.for_ue(1).shared[name]).all()


@pytest.mark.parametrize("fault", ["nan", "huge", "sign-flip"])
def test_a_faulty_update_is_left_out_by_default(tmp_path, fault):
    groups = [{"ues": 3, "samples": 60}, {"ues": 1, "samples": 20, "fault": fault}]
    api.run(RUN, {"methods": "dt", "groups": groups, "federation.rounds": 1}, out=tmp_path)
    assert list(load_record(tmp_path).trials[0].rounds[1].rejected) == [3]


def test_atc_leaves_out_a_ue_that_holds_noise_and_no_other(tmp_path):
    groups = [{"data": data} for data in ("cdl", "cost2100-indoor", "cost2100-outdoor")]
    config = {"model": "atc", "groups": [*groups, {"fault": "noise"}], "ues": 1, "samples": 6}
    api.run(config | {"test_samples": 2, "source_test_samples": 0}, out=tmp_path)
    assert list(load_record(tmp_path).trials[1].rounds[1].rejected) == [3]


def test_a_ue_that_missed_every_round_is_served_nearly_as_well_as_the_others(tmp_path):
    groups = [{"ues": 1, "samples": 200}, {"ues": 1, "samples": 10, "fault": "nan"}]
    api.run(RUN, {"methods": "dt", "groups": groups, "test_samples": 100}, out=tmp_path)
    (trial,) = load_record(tmp_path).trials
    assert nmse_db(trial, slice(1)) < -6
    assert nmse_db(trial, slice(1, 2)) < nmse_db(trial, slice(1)) + 2


def test_every_ue_that_adapted_alone_pays_for_its_decoder(tmp_path):
    config = RUN | {"model": "klt", "methods": [{"method": "klt", "control": "local"}], "ues": 4}
    settings = {"samples": 800, "federation.participation": 0.5}
    api.run(config, settings | {"federation.vote": False}, out=tmp_path)
    model, (trial,) = api.load_model(tmp_path), load_record(tmp_path).trials
    own = [model.for_ue(ue).fingerprint != model.fingerprint for ue in range(4)]
    assert sum(own) > 2
    assert [ue.traffic.uplink_bytes > 1000 for ue in trial.ues] == own


def test_an_adaptation_that_ends_worse_leaves_the_model_as_it_was(tmp_path):
    api.run(RUN, {"methods": "dt", "data": "cdl", "local.lr": 0.5, "local.epochs": 1}, out=tmp_path)
    assert load_record(tmp_path).trials[0].rounds[-1].gain_db < 0
    assert api.load_model(tmp_path).fingerprint == api.load_model("hybridcvlnet-16").fingerprint
