import csv
import json
import math

import h5py
import numpy as np
import pytest

from fedcsi import api
from fedcsi.adapt.eigen.shard import Shard
from fedcsi.adapt.recipes import EigenTraining
from fedcsi.codecs.bank import make_bank
from fedcsi.codecs.eigen.tables import fold
from fedcsi.codecs.model import FAMILIES, Model
from fedcsi.csi.eigen import Ports, sgcs
from fedcsi.errors import InputError
from fedcsi.experiment.configs import load_config

SMALL = Ports(2, 4, 1)
QUICK = {"curve_bits": [], "atc.samples": 60, "atc.categories": 1}


@pytest.fixture(scope="module")
def site(multipath):
    """A site unlike the pretraining: its ports are out of order, and have phase errors."""
    order, rng = [3, 6, 0, 5, 2, 7, 4, 1], np.random.default_rng(1)
    beams = np.exp(2j * np.pi * rng.random((2, 8)))
    return (multipath(260, Ports(2, 1, 1), 6) @ beams + 0.1 * multipath(260, SMALL, 6))[..., order]


@pytest.mark.parametrize("name", ["atc", "etype2", "crnet-eigen-64"])
def test_eval_reports_what_encode_and_decode_give(name, multipath, stored, tmp_path):
    w = multipath(6)
    path, reports, out = stored(w), tmp_path / "reports", tmp_path / "out.h5"
    api.encode(name, path, out=reports, bits=78)
    assert reports.stat().st_size == 256 + 6 * 10
    api.decode(name, reports, out=out)
    with h5py.File(out) as file:
        assert list(file) == ["w"] and file["w"].attrs["ports"].tolist() == [2, 8, 2]
        level = sgcs(w, file["w"][:]).mean()
    result = api.evaluate(name, path, bits=78)
    assert result.sgcs == pytest.approx(level, 1e-5) and result.nmse_db is None
    assert result.layout == "(polarisations, N1, N2) = (2, 8, 2), assumed"


def test_reports_keep_a_stated_layout(multipath, stored, tmp_path):
    w = multipath(4, Ports(2, 16, 1))
    api.encode("etype2", stored(w, Ports(2, 16, 1)), out=tmp_path / "reports", bits=60)
    api.decode("etype2", tmp_path / "reports", out=tmp_path / "out.h5")
    decoded = api.read_csi(tmp_path / "out.h5")
    assert decoded.ports == Ports(2, 16, 1) and sgcs(w, decoded.h).mean() > 0.6
    with pytest.raises(InputError, match="another model"):
        api.decode("atc", tmp_path / "reports", out=tmp_path / "other.h5")


def test_a_registered_codec_for_eigenvectors_gets_them_unmapped(monkeypatch):
    monkeypatch.setitem(FAMILIES, "own", FAMILIES["etype2"])
    model = Model("mine", "own", "", "frozen").for_data(SMALL)
    assert "combination" in model.codec().describe(111, (13, 8))
    with pytest.raises(InputError, match="cannot have mine"):
        make_bank([model, model])


def test_channels_and_eigenvectors_are_not_mixed_up(multipath, stored, indoor_file, tmp_path):
    path = stored(multipath(4))
    with pytest.raises(InputError, match="codes subband eigenvectors"):
        api.evaluate("etype2", indoor_file)
    with pytest.raises(InputError, match="must be channels, or eigenvectors of one array"):
        api.run({"data": [str(path), str(indoor_file)]}, out=tmp_path / "run")
    with pytest.raises(InputError, match=r"online\.fallback.*too few for etype2"):
        timeline = [{"data": str(path), "rounds": 1}]
        api.run({"model": "atc", "bits": 62, "timeline": timeline}, out=tmp_path / "run")


def test_the_fleets_sums_are_those_of_the_pooled_samples(site):
    shared = api.load_model("atc-eigen").shared
    guesses = {"beams": fold(np.ones((1, 2, 1, 1)) * np.eye(8)), "bands": fold(np.eye(6)[None])}
    for step in ("census", "categories", "counts"):
        whole, *parts = (
            Shard(w, shared, SMALL, 0.2).answer(step, guesses | {"share": np.array(0.3)})
            for w in (site, site[:70], site[70:])
        )
        assert not whole.pop("deaf", False)
        for name, array in whole.items():
            assert array.any() and np.allclose(array, parts[0][name] + parts[1][name], 2e-3, 5e-3)


@pytest.mark.parametrize("method", ["atc-federated", "atc-reports"])
def test_atc_adapts_to_a_site(method, site, stored, multipath, tmp_path):
    train, test = stored(site[:230]), stored(site[230:])
    api.adapt("atc", train, QUICK, method=method, ues=2, bits=96, out=tmp_path / "run")
    before, after = (api.evaluate(model, test, bits=32).sgcs for model in ("atc", tmp_path / "run"))
    assert 1 - after < 0.7 * (1 - before)
    other = stored(multipath(2))  # what it learned belongs to the size that it ran on
    assert api.evaluate(tmp_path / "run", other).sgcs == api.evaluate("atc", other).sgcs


def test_too_few_samples_change_nothing(multipath, stored, tmp_path):
    api.adapt("atc", stored(multipath(10)), QUICK, ues=2, out=tmp_path / "run")
    assert api.load_model(tmp_path / "run").fingerprint == api.load_model("atc-eigen").fingerprint


def test_a_network_adapts_to_a_site(site, stored, tmp_path):
    train, test = stored(site[:120]), stored(site[230:])
    settings = QUICK | {"federation.rounds": 3}
    api.adapt("crnet-eigen-64", train, settings, method="dt", ues=1, out=tmp_path / "run")
    assert (
        api.evaluate(tmp_path / "run", test).sgcs > api.evaluate("crnet-eigen-64", test).sgcs + 0.01
    )


def test_the_report_ranks_by_sgcs_beside_etype2(multipath, stored, tmp_path):
    data = {"file": str(stored(multipath(4))), "test_file": str(stored(multipath(10, seed=1)))}
    arms = [{"model": "etype2"}, {"model": "atc", "method": "frozen"}]
    config = {"data": data, "methods": arms, "ues": 2, "bits": 111, "curve_bits": [62]}
    run = api.run(config, out=tmp_path)
    summary = json.loads(run.report.to_json())
    standard, own = summary["arms"]
    measured = summary["datasets"][0]["etype2_sgcs"]
    assert own["sgcs"] == pytest.approx(api.evaluate("atc", data["test_file"], bits=111).sgcs, 1e-5)
    assert standard["sgcs"] == pytest.approx(measured["111"]) and len(measured) == 7
    assert own["nmse_db"] is None and {point["nmse_db"] for point in own["curve"]} == {None}
    assert summary["verdicts"][0]["winner"] == own["arm"]
    assert f"SGCS {own['sgcs']:.4f} at 111 bits" in summary["verdicts"][0]["text"]

    point = own["curve"][0]
    bits, losses = np.log([*map(int, measured)]), [-math.log(1 - s) for s in measured.values()]
    needed = np.exp(np.interp(-math.log(1 - point["sgcs"]), losses, bits))
    assert point["saving"]["against"] == "eType II" and standard["saving"] is None
    assert point["saving"]["share"] == pytest.approx(1 - 62 / needed)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "SGCS against bits" in page and "Bits for equal SGCS" in page
    assert "(2, 8, 2), assumed" in page and "NMSE" not in page.partition("Definitions")[0]
    with (tmp_path / "report.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    assert (row["nmse_db"], float(row["sgcs"])) == ("", own["sgcs"])


def test_a_timeline_notices_a_change_and_falls_back_to_etype2(site, multipath, stored, tmp_path):
    phases = [stored(multipath(60, SMALL, 6, spread=0.01)), stored(site)]
    config = {
        "methods": [{"model": "crnet-eigen-64", "method": "frozen"}, {"model": "atc"}],
        "timeline": [{"data": str(path), "rounds": 2} for path in phases],
        "ues": 1,
        "bits": 100,
        "mismatch_samples": 4,
        "stream": {"samples": 30},
        "atc": {"samples": 30, "categories": 1, "held_out": 0.3},
    }
    run = api.run(config, out=tmp_path)
    network, own = run.report.summary.arms
    assert run.report.summary.runs[0].config["online"]["fallback"] == "etype2"
    assert network.fallback_share > 0.1 and network.sgcs > network.model_sgcs
    assert own.events.alarms == [3] and own.promotions
    assert len(own.tasks[0].course.sgcs) == 4 and not own.tasks[0].course.nmse_db


def test_pretraining_learns_its_data(site, stored, tmp_path):
    recipe = {"trainer": "atc-eigen", "sources": [{"file": str(stored(site[:230]))}], "steps": 3}
    api.train(recipe | {"beams": 3, "bands": 4, "step_samples": 200}, out=tmp_path)
    test = stored(site[230:])
    assert api.evaluate(tmp_path, test, bits=32).sgcs > api.evaluate("atc", test, bits=32).sgcs


def test_the_shipped_model_comes_from_the_shipped_config():
    recipe = {k: v for k, v in load_config("train-atc-eigen").items() if k != "trainer"}
    made_with = api.load_model("atc-eigen").provenance["config"]
    assert made_with == EigenTraining(**recipe).model_dump(mode="json")
    assert not any(source["file"] for source in made_with["sources"])
