import json

import numpy as np
import pytest

from fedcsi import api
from fedcsi.config import RunConfig
from fedcsi.experiment.fleet import build_fleet
from fedcsi.experiment.workspace import workspace
from fedcsi.records import Scores, load_record


def rows(data):
    return {sample.tobytes() for sample in data.h}


@pytest.mark.parametrize("shards", ["iid", "environment", "position", "uneven"])
def test_no_sample_is_in_two_places(shards):
    fleet = build_fleet(RunConfig(ues=6, samples=120, test_samples=60, shards=shards), seed=0)
    parts = [data for m in fleet for data in (m.window.train, m.window.validation, m.test)]
    assert len(set().union(*map(rows, parts))) == sum(map(len, parts)) == 180
    assert sum(len(member.test) for member in fleet) == 60


def test_a_ue_is_tested_in_its_own_environment():
    fleet = build_fleet(RunConfig(ues=12, samples=120, shards="environment"), seed=0)
    for member in fleet:
        assert len(set(member.window.train.env) | set(member.test.env)) == 1
        assert len(member.test)


@pytest.mark.parametrize("ues", [4, 6])
def test_with_iid_shards_every_ue_is_tested_in_every_environment(ues):
    fleet = build_fleet(RunConfig(ues=ues, samples=12, test_samples=360), seed=0)
    assert [len(set(member.test.env)) for member in fleet] == [6] * ues


def test_groups_split_a_file_between_them(indoor_file):
    groups = [{"ues": 1}, {"ues": 1, "samples": 10}, {"ues": 2}]
    fleet = build_fleet(RunConfig(data=str(indoor_file), groups=groups), seed=0)
    held = [rows(member.window.train) | rows(member.window.validation) for member in fleet]
    assert list(map(len, held)) == [10] * 4
    assert len(set().union(*held)) == 40


def test_tiny_shards_still_hold_samples_out_and_keep_one_to_train_on(indoor_file):
    def sizes(ues):
        fleet = build_fleet(RunConfig(data=str(indoor_file), ues=ues), seed=0)
        return sum(len(m.test) for m in fleet), min(len(m.window.train) for m in fleet)

    assert (sizes(8), sizes(40)) == ((4, 4), (0, 1))


def test_a_test_file_that_overlaps_the_training_file_is_refused(tmp_path, indoor_file):
    api.generate_file("cost2100-indoor", 7, tmp_path / "test.h5", seed=5)
    with pytest.raises(api.InputError, match="7 samples are in both"):
        api.adapt("topk", indoor_file, test=tmp_path / "test.h5", out=tmp_path / "out")


def test_adaptation_helps_and_distribution_alignment_keeps_the_source_classifier(tmp_path):
    config = {"methods": "frozen,dt,da-h", "ues": 2, "samples": 200, "test_samples": 100}
    api.run(config, {"federation.rounds": 4, "source_test_samples": 200}, out=tmp_path)
    frozen, dt, hybrid = load_record(tmp_path).trials

    def nmse_db(trial):
        return Scores.total(s for ue in trial.ues for s in ue.test.values()).nmse_db

    assert max(nmse_db(dt), nmse_db(hybrid)) < nmse_db(frozen) - 1
    assert hybrid.source_after.of1 > max(0.91, dt.source_after.of1)
    assert dt.source_before == frozen.source_before == frozen.source_after
    assert dt.rounds[0].validation == hybrid.rounds[0].validation == frozen.rounds[0].validation
    assert sum(ue.traffic.uplink_bytes + ue.traffic.downlink_bytes for ue in frozen.ues) == 0


def test_a_few_samples_and_rounds_do_not_undo_the_pretraining(tmp_path):
    config = {"methods": "frozen,dt", "ues": 2, "samples": 16, "test_samples": 100}
    frozen, dt = api.run(config, {"federation.rounds": 5}, out=tmp_path).report.summary.arms
    assert dt.nmse_db < frozen.nmse_db


def test_the_record_agrees_with_eval_on_the_saved_model(tmp_path, indoor_file):
    test, out = tmp_path / "test.h5", tmp_path / "out"
    api.generate_file("cost2100-indoor", 10, test, seed=6)
    result = api.adapt(
        "hybridcvlnet-16",
        indoor_file,
        {"federation.rounds": 1, "federation.vote": False},
        ues=1,
        test=test,
        out=out,
    )
    (ue,) = load_record(out).trials[0].ues
    assert ue.test["indoor.h5"].nmse_db == pytest.approx(api.evaluate(out, test).nmse_db)
    assert json.loads(result.report.to_json())["format_version"] == 1
    again = api.adapt(out, indoor_file, {"federation.rounds": 1}, ues=38, out=tmp_path / "again")
    assert api.load_model(again.folder).ues == 38
    assert "already trained on" in again.report.summary.notes[0]
    result.report.write(tmp_path / "page.html")
    assert "the validation NMSE of da-h" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(("mask", "kept"), [("always", True), ("training", False)])
def test_the_model_stores_whether_the_mask_stays_on(tmp_path, tiny, mask, kept):
    api.run(tiny, {"methods": "da-f", "da.mask": mask, "federation.vote": False}, out=tmp_path)
    assert api.load_model(tmp_path).decoder().network.polar_mask is kept


def test_with_local_batch_norm_each_ue_is_decoded_with_its_own_statistics(tmp_path, tiny):
    settings = {"methods": "dt", "federation.batch_norm": "local", "federation.vote": False}
    api.run(tiny, settings, out=tmp_path)
    model, name = api.load_model(tmp_path), "decoder.rt.residual.attend.norm.running_mean"
    assert (model.shared[name] == api.load_model("hybridcvlnet-16").shared[name]).all()
    assert (model.for_ue(0).shared[name] != model.for_ue(1).shared[name]).all()


def test_groups_differ_in_scenario_and_payload(tmp_path, tiny):
    groups = [{"ues": 1, "bits": 256}, {"ues": 2, "data": ["cdl", "cost2100-indoor"]}]
    api.run(tiny, {"groups": groups, "methods": "dt", "curve_bits": [64, 1024]}, out=tmp_path)
    (trial,) = load_record(tmp_path).trials
    assert [ue.bits for ue in trial.ues] == [256, 512, 512]
    assert [len(ue.test) for ue in trial.ues] == [1, 2, 2]
    assert [point.bits for point in trial.curve] == [1024]


def test_a_finished_folder_is_never_overwritten(tmp_path, tiny):
    data, out = tmp_path / "data.h5", tmp_path / "out"
    api.generate_file("cdl", 30, data, seed=1)
    overrides = {"model": "topk", "methods": "frozen", "data": str(data)}
    api.run(tiny, overrides, out=out)
    record = (out / "run.json").read_bytes()
    (out / "unfinished").mkdir()
    (out / "unfinished" / "identity.txt").touch()
    api.run(tiny, overrides, out=out)
    assert not (out / "unfinished").exists()
    with pytest.raises(api.InputError, match="another result"):
        api.run(tiny, overrides | {"ues": 2}, out=out)
    api.generate_file("cdl", 30, data, seed=2)
    with pytest.raises(api.InputError, match="another result"):
        api.run(tiny, overrides, out=out)
    assert (out / "run.json").read_bytes() == record


def test_two_runs_cannot_share_a_folder(tmp_path, tiny):
    with workspace(tmp_path, "first") as work:
        (work / "checkpoint").touch()
        with pytest.raises(api.InputError, match="in use"):
            api.run(tiny, out=tmp_path)
        assert (work / "checkpoint").exists()


def test_a_folder_of_the_users_with_our_name_is_left_alone(tmp_path, tiny):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished" / "thesis.tex").touch()
    with pytest.raises(api.InputError, match="thesis"):
        api.run(tiny, out=tmp_path)
    assert (tmp_path / "unfinished" / "thesis.tex").exists()


def test_a_run_leaves_the_callers_threads_and_random_state_alone(tmp_path, tiny):
    import torch

    before = torch.get_num_threads(), torch.get_rng_state()
    api.run(tiny, out=tmp_path)
    assert torch.get_num_threads() == before[0]
    assert np.array_equal(torch.get_rng_state(), before[1])
