"""Runs on timelines. A toy method, whose quality can be scripted, stands in for training."""

import numpy as np
import pytest

from fedcsi import api, registry
from fedcsi.codecs.model import FAMILIES, Model
from fedcsi.codecs.topk import TopK
from fedcsi.config import RunConfig
from fedcsi.csi.transforms import unit_energy
from fedcsi.experiment.fleet import build_fleet
from fedcsi.experiment.plan import make_plan
from fedcsi.federation.method import METHODS, Method, Outcome, like
from fedcsi.federation.online import TimelineServer
from fedcsi.federation.state import ServerState
from fedcsi.records import LATE, Scores, load_record

CDL, INDOOR = "cdl", "cost2100-indoor"
SLOW = {"stream.samples": 1, "online.policy": "on-drift"}
TOPK = api.load_model("topk")


class Scaled(TopK):
    """`topk` with its estimate times `gain`."""

    def __init__(self, settings, shared, private):
        super().__init__(TOPK.settings, {}, {})
        self.gain = float(shared["gain"])

    def decode(self, reports, bits, shape):
        return super().decode(reports, bits, shape) * np.float32(self.gain)


class Scripted(Method):
    """Proposes the gain that `GAINS` has for the round."""

    families = None
    default_rounds = 1
    GAINS = {}

    def serve(self, round):
        round.exchange("work", {}, like({}))
        gain = self.GAINS.get(round.number)
        return Outcome(gain and round.shared | {"gain": np.array(gain)})

    def answer(self, step, request, ue):
        assert len(ue.train) <= self.config.online.buffer
        return {}


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "scaled", Scaled)
    monkeypatch.setitem(METHODS, "scripted", Scripted)
    shared = {"gain": np.array(0.2)}
    Model("toy", "scaled", "", "scripted", shared=shared).save(tmp_path / "toy")

    def run(gains, rounds=4, **keys):
        monkeypatch.setattr(Scripted, "GAINS", gains)
        config = {
            "model": str(tmp_path / "toy"),
            "methods": ["scripted"],
            "ues": 2,
            "timeline": [{"data": CDL, "rounds": rounds}],
            "stream.samples": 10,
            "online": {"policy": "periodic", "fallback": None, "buffer": 30},
        }
        return trial(config, keys, tmp_path / f"run{len(list(tmp_path.iterdir()))}")

    return run


def trial(config, overrides, out):
    quick = {"source_test_samples": 0, "mismatch_samples": 0, "bits": 256}
    api.run(quick | config, overrides, out=out)
    return load_record(out).trials[0]


def levels(result, part="scores", group=0):
    return [getattr(r.served[group], part).nmse_db for r in result.rounds[1:]]


def test_samples_are_scored_before_the_round_adapts(scripted):
    first, second, *_ = levels(scripted({1: 1.0}))
    assert first > -2 and second < -4


def test_a_worse_model_is_rolled_back_and_never_serves(scripted):
    result = scripted({1: 1.0, 2: 0.01})
    assert [r.promoted for r in result.rounds[1:3]] == [True, False]
    assert result.rounds[2].gain_db < -3
    assert levels(result) == levels(scripted({1: 1.0}))
    assert levels(scripted({1: 1.0, 2: 0.01}, **{"federation.vote": False}))[2] > -0.5


def test_a_ue_that_missed_a_model_gets_it_before_it_reports(scripted):
    result = scripted({1: 1.0}, groups=[{"ues": 2}, {"ues": 1, "join": 3}])
    assert levels(result, group=1)[:2] == [None, None]
    assert levels(result, group=1)[2] < -4
    assert result.ues[2].traffic.downlink_bytes > 0


def test_a_badly_served_ue_falls_back_until_the_model_recovers(scripted):
    result = scripted({2: 1.0}, **{"online.fallback": "topk"})
    assert [r.served[0].fallbacks for r in result.rounds[1:]] == [20, 20, 0, 0]
    assert max(levels(result)) < -4 and levels(result, "model")[0] > -2
    assert result.ues[0].bits == 256


def test_lost_reports_count_as_no_estimate_and_stragglers_are_left_out(scripted):
    result = scripted({1: 1.0}, 12, **{"stream.report_loss": 0.5, "stream.straggle": 0.3})
    served = [r.served[0] for r in result.rounds[1:]]
    assert 90 < sum(s.lost for s in served) < 150
    assert all(s.scores.error >= 0.999 * s.lost for s in served)
    assert {why for r in result.rounds for why in r.rejected.values()} == {LATE}


def test_never_and_on_drift_send_less_than_periodic(scripted):
    def adapted(policy):
        result = scripted({1: 1.0}, 8, **{"online.policy": policy})
        return [r.round for r in result.rounds[1:] if r.adapted]

    assert (adapted("never"), adapted("on-drift")) == ([], [1, 2, 3, 4, 5])


def test_on_drift_does_not_give_up_for_lack_of_samples(scripted):
    result = scripted(dict.fromkeys(range(10, 20), 1.0), 19, **SLOW)
    assert levels(result)[-1] < -3


def test_a_return_to_the_pretrained_model_takes_absent_ues_back_too(tmp_path):
    config = RunConfig(model="klt", methods="klt", ues=3)
    job = make_plan(config).jobs[0]
    state = ServerState.open(tmp_path, job)
    state.news, state.ledger.model, state.ledger.versions = {"w": np.ones(1)}, 4, [4, 4, 3]
    server = TimelineServer(job, job.build(tmp_path), state, None)
    link = server.link(5)
    link.staged = {0}
    server.promote(link, {})
    assert (state.ledger.model, state.ledger.versions) == (0, [5, 0, 0])


def test_an_interrupted_timeline_resumes_to_the_same_record(tmp_path, monkeypatch):
    config = {"model": "klt", "methods": ["klt"], "ues": 2, "online.fallback": None}
    config["timeline"] = [{"data": CDL, "rounds": 3}, {"data": INDOOR, "rounds": 3}]
    whole, serve = trial(config, {}, tmp_path / "whole"), method_class("klt").serve

    def failing(self, round):
        if round.number >= 4:
            raise api.RunError("cut")
        return serve(self, round)

    with monkeypatch.context() as patch, pytest.raises(api.RunError, match="cut"):
        patch.setattr(method_class("klt"), "serve", failing)
        trial(config, {}, tmp_path / "cut")
    clocks = {"seconds": True, "rounds": {"__all__": {"seconds"}}}
    resumed = trial(config, {}, tmp_path / "cut")
    assert resumed.model_dump(exclude=clocks) == whole.model_dump(exclude=clocks)
    assert (len(whole.monitoring.delays), whole.monitoring.false_alarms) == (2, 0)


def method_class(name):
    return registry.load(METHODS, "method", name)


def test_a_returning_scenario_gets_its_model_back_at_once(tmp_path):
    phases = [{"data": data, "rounds": 5} for data in (CDL, INDOOR, CDL)]
    result = trial({"model": "klt", "methods": ["klt"], "ues": 2, "timeline": phases}, {}, tmp_path)
    alone = levels(result, "model")
    assert [r.round for r in result.rounds if r.recalled] == [11]
    assert alone[11] < alone[10] - 1


def test_a_round_whose_reports_are_all_lost_adapts_nothing(tmp_path):
    config = {"model": "atc", "methods": ["atc-reports"], "ues": 1, "online.fallback": None}
    config |= {"timeline": [{"data": CDL, "rounds": 1}], "stream.samples": 2}
    _, only = trial(config, {"stream.report_loss": 0.999}, tmp_path).rounds
    assert only.adapted and not only.promoted


def streams(**keys):
    return [member.arrivals for member in build_fleet(RunConfig(ues=2, **keys), 0)]


def test_a_file_is_played_in_its_order(indoor_file):
    phase = {"data": str(indoor_file), "rounds": 2}
    played = np.concatenate([s.true.h for s in streams(timeline=[phase], stream={"samples": 10})])
    np.testing.assert_array_equal(played, unit_energy(api.read_csi(indoor_file).h))


def test_a_blend_moves_from_one_source_to_the_next():
    other = {"scenario": CDL, "settings": {"random_mean_deg": 60}}
    timeline = [{"data": CDL, "rounds": 1}, {"data": other, "rounds": 4, "blend": 3}]
    stream = streams(timeline=timeline, stream={"samples": 200})[0]
    shares = stream.true.domain.reshape(5, 200).mean(1)
    np.testing.assert_allclose(shares, [0, 0.25, 0.5, 0.75, 1], atol=0.1)


def test_a_moving_ue_meets_channels_like_its_last():
    def likeness(speed_mps):
        h = streams(timeline=[{"data": INDOOR, "rounds": 2, "speed_mps": speed_mps}])[0].true.h
        return np.abs(np.einsum("sda,sda->s", h[1:], h[:-1].conj())).mean()

    assert likeness(0.1) > 0.9 > 0.6 > likeness(0)


def test_estimation_noise_has_its_snr_and_leaves_the_truth_alone():
    timeline = [{"data": CDL, "rounds": 5}]
    clean, noisy = (
        streams(timeline=timeline)[0],
        streams(timeline=timeline, stream={"snr_db": 20})[0],
    )
    np.testing.assert_array_equal(noisy.true.h, clean.true.h)
    error = (np.abs(noisy.measured - clean.true.h) ** 2).sum()
    assert Scores(samples=100, error=error).nmse_db == pytest.approx(-20, abs=0.2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"join": 3}, "need a `timeline`"),
        ({"timeline": [{"data": CDL, "rounds": 2, "blend": 1}]}, "nothing to blend from"),
        ({"timeline": [{"data": CDL, "rounds": 2}], "join": 3}, "never in the cell"),
        ({"timeline": [{"data": CDL, "rounds": 100_000}]}, "the limit is"),
        ({"methods": [{"method": "frozen", "control": "local"}]}, "no local control"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, keys, message):
    with pytest.raises(api.InputError, match=message):
        api.run(keys, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
