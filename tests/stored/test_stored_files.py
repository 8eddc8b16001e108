"""Files that a release wrote. They must keep opening, so none of them is ever made again."""

from pathlib import Path

import pytest

from fedcsi import api
from fedcsi.csi.metrics import squared_error
from fedcsi.records import Scores

V1 = Path(__file__).with_name("v1")
#: What each model's reports decoded to when they were stored.
NMSE_DB = {
    "hybridcvlnet-16": -3.381,
    "atc": -17.38,
    "klt": -11.652,
    "topk": -10.554,
    "run": -17.365,
}


@pytest.mark.parametrize("name", NMSE_DB)
def test_reports_decode_as_they_did(tmp_path, name):
    model = V1 / "run" if name == "run" else name
    api.decode(model, V1 / f"{name}.reports", out=tmp_path / "decoded.h5")
    errors = squared_error(api.read_csi(V1 / "csi.h5").h, api.read_csi(tmp_path / "decoded.h5").h)
    assert Scores(samples=3, error=errors.sum()).nmse_db == pytest.approx(NMSE_DB[name], abs=0.01)


def test_a_csi_file_keeps_its_extras_and_settings():
    data = api.read_csi(V1 / "csi.h5")
    assert (data.env.tolist(), len(data.pos), data.settings["seed"]) == ([0, 1, 2], 3, 12)


def test_a_run_still_reports(tmp_path):
    (arm,) = api.report(V1 / "run", out=tmp_path / "page.html").summary.arms
    assert (arm.method, arm.uplink_bytes) == ("atc-federated", 109144)
    assert arm.nmse_db == pytest.approx(-28.114, abs=0.001)
