"""A user's own method or encoder: its settings, its loss, and what an edit does to old results."""

import linecache
import runpy
import subprocess
import sys
from dataclasses import replace
from unittest.mock import patch

import pytest
from torch import nn

from fedcsi import api
from fedcsi.experiment.sweep.grid import read_grid
from fedcsi.federation import METHODS
from fedcsi.federation.methods.neural import DirectTransfer
from fedcsi.models import ENCODERS
from fedcsi.records import load_record

SHIFT = """
from fedcsi.federation import METHODS
from fedcsi.federation.method import Method, Outcome

STEP = {step}

class Shift(Method):
    families, default_rounds = ("klt",), 1
    def serve(self, round):
        levels = round.shared["levels"] + self.config.custom.get("step", STEP)
        return Outcome(round.shared | dict(levels=levels))
    def answer(self, step, request, ue):
        return request

METHODS["shift"] = Shift
"""
RUN = {"model": "klt", "methods": "shift", "ues": 1, "samples": 4, "test_samples": 2}
RUN |= {"source_test_samples": 0, "federation.vote": False}


def shift_of(folder):
    return (api.load_model(folder).shared["levels"] - api.load_model("klt").shared["levels"]).max()


def run_cell(step):
    """As a notebook does, whose cells are in `linecache` and in no file."""
    name, text = f"<cell {step}>", SHIFT.format(step=step)
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), {"__name__": "notebook"})


@pytest.fixture(autouse=True)
def own_registries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(METHODS), patch.dict(ENCODERS):
        yield


def test_an_edited_plugin_is_run_again_and_an_unchanged_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDCSI_PLUGINS", "shift.py")
    (tmp_path / "run.yaml").write_text(str(RUN))
    for step in 1, 2, 2:
        (tmp_path / "shift.py").write_text(SHIFT.format(step=step))
        command = [sys.executable, "-m", "fedcsi", "run", "run.yaml"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert sorted(map(shift_of, tmp_path.glob("runs/*"))) == [1, 2]
    assert "holds this run already" in said


def test_the_folder_of_a_method_that_was_edited_since_is_refused():
    run_cell(1)
    assert api.run(RUN, out="first").folder == api.run(RUN, out="first").folder
    run_cell(2)
    with pytest.raises(api.InputError, match="already holds another result"):
        api.run(RUN, out="first")
    assert [shift_of("first"), shift_of(api.run(RUN).folder)] == [1, 2]


def test_a_module_that_is_edited_and_run_again_is_another_arm(tmp_path):
    folders = []
    for seed, step in enumerate((1, 40)):
        (tmp_path / "shift.py").write_text(SHIFT.format(step=step))
        runpy.run_path(str(tmp_path / "shift.py"))
        folders.append(api.run(RUN, {"methods": ["frozen", "shift"], "seeds": seed}).folder)
    arms = api.report(*folders).summary.arms
    assert sorted((arm.method, len(arm.nmse_db_by_seed)) for arm in arms) == [
        ("frozen", 2),
        ("shift", 1),
        ("shift", 1),
    ]


def test_a_list_or_commas_make_a_custom_key_an_axis():
    for values in [0.25, 0.5], "0.25,0.5":
        assert read_grid("demo", {"custom.share": values}).axes == {"custom.share": [0.25, 0.5]}


def test_an_arm_sets_custom_keys_and_the_record_keeps_them(tmp_path):
    run_cell(1)
    arms = [{"method": "shift", "label": f"{k}", "set": {"custom.step": k}} for k in (3, 5)]
    api.run(RUN, {"methods": arms}, out="both")
    assert sorted(map(shift_of, tmp_path.glob("both/models/*"))) == [3, 5]
    assert [t.settings["custom"]["step"] for t in load_record("both").trials] == [3, 5]
    assert "custom" not in load_record("both").config


def test_a_further_loss_term_is_trained_on(tiny):
    class Silencing(DirectTransfer):
        def objective(self, ue):
            return replace(
                super().objective(ue), extra=lambda estimate, h: 1e4 * estimate.abs().mean()
            )

    METHODS["silencing"] = Silencing
    settings = {"methods": ["dt", "silencing"], "ues": 1, "local.epochs": 4, "local.lr": 0.05}
    plain, silenced = api.run(tiny, settings | {"federation.vote": False}).report.summary.arms
    assert plain.nmse_db < silenced.nmse_db - 1


def test_an_encoder_whose_sizes_do_not_fit_is_told_what_it_must_do(tiny):
    api.register_encoder("narrow", lambda values: nn.Linear(100, values))
    with pytest.raises(
        api.InputError, match=r"'narrow' must turn .* into \[\d+, 105\], and failed"
    ):
        api.run(tiny, {"encoder": "narrow"})
