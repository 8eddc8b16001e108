"""Real processes: Ray, a killed run, and the sockets that a run opens."""

import subprocess
import sys
import time

import pytest
from ruamel.yaml import YAML

from fedcsi import api
from fedcsi.flower.ray import offline_environment
from fedcsi.records import load_record

CLOCKS = {"seconds": True, "rounds": {"__all__": {"seconds"}}}


def outcome(folder):
    """Everything that a run leaves, but for its timings."""
    weights = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.safetensors")}
    assert weights
    return [trial.model_dump(exclude=CLOCKS) for trial in load_record(folder).trials], weights


def command(folder, config):
    YAML().dump(config, folder / "config.yaml")
    return ["run", str(folder / "config.yaml"), "--out", str(folder / "out")]


def test_ray_gives_the_numbers_of_local(tmp_path, tiny):
    overrides = {"methods": ["da-h", {"model": "atc"}], "shards": "uneven"}
    api.run(tiny, overrides, out=tmp_path / "local")
    api.run(tiny, overrides, out=tmp_path / "ray", engine="ray")
    assert load_record(tmp_path / "ray").environment["engine"] == "ray"
    assert outcome(tmp_path / "ray") == outcome(tmp_path / "local")


def test_rays_environment_is_private_and_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    environment = offline_environment(tmp_path)
    assert "RAY_ADDRESS" not in environment
    assert environment["FLWR_TELEMETRY_ENABLED"] == environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert (tmp_path / "ray_bootstrap_config.yaml").exists()
    assert environment["HOME"] == str(tmp_path)


def test_a_killed_run_resumes_to_the_same_result(tmp_path, tiny):
    config = tiny | {"federation": {"rounds": 8, "aggregator": "fedadam", "participation": 0.67}}
    api.run(config, out=tmp_path / "whole")
    out = tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "fedcsi", *command(tmp_path, config)]) as process:
        try:
            while not list(out.glob("unfinished/ues/*/*/private-3.safetensors")):
                assert process.poll() is None
                time.sleep(0.005)
        finally:
            process.kill()
    assert not (out / "run.json").exists()
    with pytest.raises(api.InputError, match="other settings"):
        api.run(config, {"local.lr": 1e-4}, out=out)
    api.run(config, out=out)
    assert outcome(out) == outcome(tmp_path / "whole")


NO_SOCKETS = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(9)
sys.addaudithook(refuse)
from fedcsi.cli.main import main
status = main(sys.argv[1:])
from flwr.supercore import telemetry
sys.exit(status or telemetry.FLWR_TELEMETRY_ENABLED != "0")
"""


def test_the_local_engine_contacts_nothing(tmp_path, tiny, monkeypatch):
    monkeypatch.delenv("FLWR_TELEMETRY_ENABLED")
    arguments = command(tmp_path, tiny)
    assert subprocess.run([sys.executable, "-c", NO_SOCKETS, *arguments]).returncode == 0
    assert (tmp_path / "out" / "report.html").exists()
