"""Real processes: the three engines, a killed run, and the sockets that a run opens."""

import json
import os
import subprocess
import sys
import time

import pytest
from ruamel.yaml import YAML

from fedcsi import api
from fedcsi.flower import ENGINES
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


# Runs a command where only loopback exists, and writes the kernel's count of packets that had no
# route or no listener. The first count, from before loopback is up, shows that the counting works.
SEALED = """
import fcntl, json, socket, struct, subprocess, sys
from pathlib import Path

def strays():
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    found = [pair for names, values in zip(rows[::2], rows[1::2]) for pair in zip(names, values)]
    for path in Path("/proc/net").glob("snmp6"):
        found += [line.split() for line in path.read_text().splitlines()]
    return sum(int(n) for name, n in found if name.endswith(("OutNoRoutes", "NoPorts")))

with socket.socket() as probe:
    probe.bind(("", 0))
    probe.connect_ex(("127.0.0.1", probe.getsockname()[1]))
    before = strays()
    fcntl.ioctl(probe, 0x8914, struct.pack("16sh22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
status = subprocess.run(sys.argv[2:]).returncode
Path(sys.argv[1]).write_text(json.dumps([before, strays() - before]))
sys.exit(status)
"""


@pytest.fixture(scope="module")
def engines(tmp_path_factory, tiny, unshare):
    """One config on each engine, with no network where the system allows that."""
    groups = [{"ues": 2, "shards": "uneven"}, {"ues": 2, "data": "cdl", "bits": 256}]
    config = tiny | {
        "methods": [{"method": "da-h", "set": {"federation.vote": False}}, {"model": "klt"}],
        "groups": groups,
        "mismatch_samples": 4,
        "sum_rate_users": 2,
    }
    folders, runs = {name: tmp_path_factory.mktemp(name) for name in ENGINES}, []
    # Settings that the product makes for itself must not come from this process.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("FLWR_", "RAY_"))}
    for name, folder in folders.items():
        seal = unshare("--net") and [*unshare("--net"), sys.executable, "-c", SEALED, "strays.json"]
        run = [*seal, sys.executable, "-m", "fedcsi", *command(folder, config), "--engine", name]
        runs.append(subprocess.Popen(run, cwd=folder, env=environment))
    assert [run.wait() for run in runs] == [0] * len(ENGINES)
    return folders


@pytest.mark.parametrize("engine", ["ray", "deploy"])
def test_the_engines_agree(engines, engine):
    ours, theirs = (engines[name] / "out" for name in ("local", engine))
    assert outcome(theirs) == outcome(ours)
    first, second = load_record(ours), load_record(theirs)
    assert second.environment["engine"] == engine
    apart = {"environment", "trials"}
    assert first.model_dump(exclude=apart) == second.model_dump(exclude=apart)
    for trial in second.trials:
        assert trial.examples and trial.sum_rate and trial.tasks[0].across and trial.source_after


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_reaches_nothing_beyond_loopback(engines, engine, unshare):
    if not unshare("--net"):
        pytest.skip("needs a network namespace")
    probe, strays = json.loads((engines[engine] / "strays.json").read_text())
    assert probe > 0 and strays == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_leaves_no_process_and_no_key_behind(engines, engine, survivors):
    assert survivors(engines[engine]) == []
    assert not list(engines[engine].rglob("*.key"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["timeline", "bank", "adapt"])
def test_deploy_agrees_on_other_kinds_of_run(kind, tmp_path, tiny, indoor_file, monkeypatch):
    monkeypatch.setenv("FEDCSI_NODES", "2")
    phases = [{"data": "cdl", "rounds": 2}, {"data": "cost2100-indoor", "rounds": 2}]
    configs = {
        "timeline": {
            "methods": ["dt", {"method": "dt", "control": "local"}],
            "groups": [{"timeline": phases}, {"data": "cdl", "join": 2}],
            "ues": 1,
            "stream": {"samples": 10},
            "source_test_samples": 4,
            "mismatch_samples": 4,
        },
        "bank": tiny
        | {
            "methods": [
                {"model": ["crnet-16", "csinet-16"]},
                {"method": "dt", "control": "pooled"},
            ],
            "groups": [{"ues": 1}, {"ues": 2}],
            "seeds": [0, 1],
        },
    }
    for engine in ("local", "deploy"):
        where = {"out": tmp_path / engine, "engine": engine}
        if kind == "adapt":
            api.adapt("atc", indoor_file, {"source_test_samples": 4}, ues=3, **where)
        else:
            api.run(configs[kind], **where)
    assert outcome(tmp_path / "deploy") == outcome(tmp_path / "local")
    if kind == "adapt":
        assert api.evaluate(tmp_path / "deploy", indoor_file).nmse_db < -10


def test_rays_environment_is_private_and_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    environment = offline_environment(tmp_path)
    assert "RAY_ADDRESS" not in environment
    assert environment["FLWR_TELEMETRY_ENABLED"] == environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert environment["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
    assert environment["TPU_VISIBLE_CHIPS"] == ""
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
