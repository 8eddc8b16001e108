"""Sweeps on real Ray clusters, with cells that crash, fail and hang."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from fedcsi import api
from fedcsi.cli.main import main
from fedcsi.codecs.folders import SHIPPED
from fedcsi.data import RULES
from fedcsi.flower.ray import offline_environment
from fedcsi.records import load_record
from fedcsi.sweeps import sweep

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

TINY = {"model": "klt", "ues": 2, "samples": 20, "test_samples": 6, "source_test_samples": 0}
CLOCKS = {"seconds": True, "rounds": {"__all__": {"seconds"}}}
#: Shard rules run within a cell. Each notes its attempt in a folder of the test.
PLUGIN = """
import json, os, signal, time
from pathlib import Path
from threadpoolctl import threadpool_info
from fedcsi import cores
from fedcsi.data.shards import RULES, iid

NOTES = Path({notes!r})

def rule(name, act):
    def deal(*arguments):
        threads = [cores.available(), *(pool["num_threads"] for pool in threadpool_info())]
        with (NOTES / name).open("a") as file:
            print(json.dumps([max(threads), os.getcwd()]), file=file)
        act(len((NOTES / name).read_text().splitlines()))
        return iid(*arguments)
    RULES[name] = deal

def wait_for_two(attempt):
    while len((NOTES / "pair").read_text().splitlines()) < 2:
        time.sleep(0.1)

rule("sound", lambda attempt: None)
rule("crash", lambda attempt: attempt == 1 and os.kill(os.getpid(), signal.SIGKILL))
rule("broken", lambda attempt: (NOTES / "mended").exists() or 1 / 0)
rule("hang", lambda attempt: time.sleep(600))
rule("pair", wait_for_two)
"""
#: `ray start` takes a second node only in its mode for several machines, which leaves loopback.
TWO_NODES = """
import os, signal
from ray.cluster_utils import Cluster

cluster = Cluster()
for name in ("node0", "node1"):
    os.mkdir(name)
    os.environ["TMPDIR"] = os.path.abspath(name)
    cluster.add_node(num_cpus=1, include_dashboard=False)
print(cluster.address, flush=True)
signal.pause()
"""


@pytest.fixture
def attempts(tmp_path, monkeypatch):
    """Work in `tmp_path` with the plugin, and return a function that lists a rule's attempts."""
    notes = tmp_path / "notes"
    notes.mkdir()
    (tmp_path / "plugin.py").write_text(PLUGIN.format(notes=str(notes)))
    monkeypatch.setenv("FEDCSI_PLUGINS", str(tmp_path / "plugin.py"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("tiny.yaml").write_text(json.dumps(TINY))
    before = dict(RULES)
    yield lambda rule: [
        json.loads(line) for path in notes.glob(rule) for line in path.read_text().splitlines()
    ]
    RULES.clear()
    RULES.update(before)


def trials(folder):
    return [trial.model_dump(exclude=CLOCKS) for trial in load_record(folder).trials]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def living():
    """Return the parent of each process that has not ended."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            parents |= {} if state == "Z" else {int(path.parent.name): int(parent)}
    return parents


def descendants(pid):
    parents, family = living(), {pid}
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    return family


@contextlib.contextmanager
def started(*words, **options):
    """Run `python -m WORDS`, and kill its process group at the end."""
    with subprocess.Popen([sys.executable, "-m", *words], start_new_session=True, **options) as own:
        try:
            yield own
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(own.pid, signal.SIGKILL)


def test_a_sweep_retries_reports_failures_and_skips_what_is_finished(attempts, tmp_path, capsys):
    assert main(["sweep", "tiny.yaml", "shards=sound,crash,broken", "--out", "out"]) == 1
    progress = capsys.readouterr().err
    assert "shards=crash seed=0: trying again after WorkerCrashedError" in progress
    assert "[3/3]" in progress
    assert "1 of 3 cells failed (first shards=broken seed=0: ZeroDivisionError" in progress
    assert [len(attempts(rule)) for rule in ("sound", "crash", "broken")] == [1, 2, 3]
    assert {threads for threads, _ in attempts("*")} == {1}
    assert "2 of 3 cells finished" in Path("out/report.html").read_text("utf-8")
    assert "Traceback" in next(Path("out/cells").glob("*broken*/log.txt")).read_text()

    # The grid shrinks to what is finished, and gains an axis.
    kept = sweep("tiny.yaml", {"shards": ["sound", "crash"], "sweep.ues": [2]}, out="out")
    assert (len(attempts("*")), len(kept.report.summary.points)) == (6, 4)
    (cell,) = Path("out/cells").glob("*crash*")
    assert trials(cell) == trials(api.run(cell / "config.yaml", out="alone").folder)


@pytest.mark.slow
def test_a_grown_grid_runs_only_its_new_and_its_failed_cells(attempts, tmp_path):
    with pytest.raises(api.RunError, match="1 of 2 cells failed"):
        sweep(TINY, {"shards": ["sound", "broken"]})
    (tmp_path / "notes/mended").touch()
    result = sweep(TINY, {"shards": ["sound", "broken"], "seeds": [0, 1]})
    assert [len(attempts(rule)) for rule in ("sound", "broken")] == [2, 3 + 2]
    assert result.report.summary.missing == []
    assert not [*result.folder.glob("cells/*/failure.txt"), *result.folder.glob("checkpoints")]


@pytest.mark.slow
def test_cells_share_the_model_that_their_config_trains(attempts):
    recipe = {"network.architecture": "csinet", "samples": 40, "epochs": 1}
    config = TINY | {"model": "own", "train": {"own": recipe}, "methods": ["frozen"]}
    result = sweep(config, {"ues": [1, 2]}, out="out")
    assert len(result.report.summary.points) == 2
    assert len(list(Path("out/trained").glob("*/model.json"))) == 1


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_sweep_holds_its_folder_and_leaves_no_process(attempts, stop, capsys):
    words = ["sweep", "tiny.yaml", "shards=hang", "--out", "out"]
    with started("fedcsi", *words) as process:
        wait_until(lambda: attempts("hang") or process.poll() is not None)
        assert main(words) == 2
        assert "in use by another" in capsys.readouterr().err
        family = descendants(process.pid)
        assert len(family) > 4
        os.killpg(process.pid, stop)
        assert process.wait() == (130 if stop == signal.SIGINT else -stop)
        wait_until(lambda: not family & living().keys())


@pytest.fixture
def cluster(monkeypatch):
    """Start two Ray nodes on loopback, each with one core, and yield their temporary folders."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        (home / "two_nodes.py").write_text(TWO_NODES)
        environment = offline_environment(home)
        environment.pop("FEDCSI_PLUGINS", None)
        with started("two_nodes", env=environment, cwd=home, stdout=subprocess.PIPE) as nodes:
            monkeypatch.setenv("RAY_ADDRESS", nodes.stdout.readline().decode().strip())
            assert nodes.poll() is None
            yield [home / "node0", home / "node1"]


@pytest.mark.slow
def test_two_nodes_get_their_files_and_return_the_numbers_of_a_run(
    attempts, cluster, tmp_path, monkeypatch
):
    api.generate_file("cdl", 20, tmp_path / "train.h5", seed=1)
    api.generate_file("cdl", 6, tmp_path / "tést file.h5", seed=2)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    shutil.copytree(SHIPPED / "klt", "frozen")  # a model that is named like a method
    data = {"file": "../train.h5", "test_file": str(tmp_path / "tést file.h5")}
    config = TINY | {"model": "frozen", "data": data, "shards": "pair"}
    sweep(config, {"ues": [1, 2]}, out="out", models=True)

    assert {Path(*Path(cwd).parts[:4]) for _, cwd in attempts("pair")} == set(cluster)
    for cell in Path("out/cells").iterdir():
        alone = api.run(cell / "config.yaml", out=cell.name).folder
        assert trials(cell) == trials(alone)
        ours, theirs = load_record(cell), load_record(alone)
        assert (ours.config, ours.inputs) == (theirs.config, theirs.inputs)
        models = [api.load_model(next(f.glob("models/*"))) for f in (cell, alone)]
        assert models[0].fingerprint == models[1].fingerprint
    assert not [path for home in cluster for path in home.glob("fedcsi-sweep-*")]

    # Ctrl-C frees the cluster's cores and disks, and leaves the cluster running.
    with started("fedcsi", "sweep", "../tiny.yaml", "shards=hang", "seeds=0,1") as process:
        wait_until(lambda: len(attempts("hang")) == 2 or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    assert not [path for home in cluster for path in home.glob("fedcsi-sweep-*")]
    assert sweep(TINY, {"shards": "crash"}, out="after").report.summary.missing == []
