"""The services, started by hand as on separate hosts: each in a folder with its own files."""

import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from flwr.proto.control_pb2 import RegisterNodeRequest, StartRunRequest
from flwr.supercore.control.control_http_client import ControlHttpClient
from flwr.superlink.main import create_app

from fedcsi import api
from fedcsi.cli.main import main
from fedcsi.config import RunConfig
from fedcsi.experiment import node
from fedcsi.experiment.fleet import build_fleet, fleet_digest
from fedcsi.experiment.gnb import placement
from fedcsi.flower.health import is_healthy
from fedcsi.flower.keys import make_keys
from fedcsi.records import load_record

CONFIG = """
name: sites
methods: dt
groups: [{data: a.h5, ues: 2}, {data: b.h5, ues: 1}]
validation: 0.2
source_test_samples: 6
federation: {rounds: 1, vote: false}
local: {epochs: 1, batch: 8}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Sites:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.link = folder, stack, f"127.0.0.1:{free_port()}"
        self.trust = ssl.create_default_context(cafile=folder / "keys/node-0/link.crt")

    def start(self, name, *words, keys=None):
        (self.folder / name).mkdir(exist_ok=True)
        keys, health = keys or self.folder / "keys" / name, free_port()
        own = ["--keys", keys, "--state", "state", "--health-port", str(health)]
        command = [sys.executable, "-m", "fedcsi", "service", *words, *own]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = self.stack.enter_context(
            subprocess.Popen(command, cwd=self.folder / name, **output)
        )
        self.stack.callback(process.kill)
        return process, health

    def server(self):
        words = ["server", "../sites.yaml", "--nodes", "2", "--listen", self.link]
        process, health = self.start("server", *words)
        while not is_healthy(health):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)
        return process

    def node(self, name, keys=None):
        words = ["node", "--server", self.link, "--port", str(free_port())]
        return self.start(name, *words, keys=keys)[0]


def ending(process):
    said = process.communicate(timeout=300)[0]
    return process.returncode, said


def lay_out(folder):
    make_keys(folder / "keys", 3)  # one more than the server is to let in
    (folder / "sites.yaml").write_text(CONFIG)
    api.generate_file("cost2100-indoor", 20, folder / "node-0/a.h5", seed=1)
    api.generate_file("cdl", 10, folder / "node-1/b.h5", seed=2)


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """A server that waits for its two nodes."""
    folder = tmp_path_factory.mktemp("sites")
    lay_out(folder)
    with ExitStack() as stack:
        sites = Sites(folder, stack)
        sites.gnb = sites.server()
        yield sites


def test_a_node_cannot_register_a_key_or_submit_code(waiting):
    key = (waiting.folder / "keys/server/node-2.pub").read_bytes()
    control = ControlHttpClient(f"https://{waiting.link}", verify=waiting.trust)
    for call, request in (
        (control.RegisterNode, RegisterNodeRequest(public_key=key)),
        (control.StartRun, StartRunRequest()),
    ):
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            call(request)


def test_the_nodes_port_has_the_fleet_api_alone(waiting):
    routes = create_app().openapi()["paths"]
    assert {"/v1/control/start-run", "/v1/runtime/acquire-task"} < routes.keys()
    client = httpx.Client(base_url=f"https://{waiting.link}", verify=waiting.trust, trust_env=False)
    served = {
        path
        for path, methods in routes.items()
        for method in methods
        if client.request(method, path).status_code != 404
    }
    assert served == {path for path in routes if path.startswith("/v1/fleet/")} != set()
    unsigned = {"headers": {"content-type": "application/protobuf"}}
    assert client.post("/v1/fleet/pull-messages", **unsigned).status_code == 401


def test_the_server_speaks_tls_under_its_own_certificate_alone(waiting):
    with pytest.raises(httpx.TransportError):
        httpx.post(f"http://{waiting.link}/v1/fleet/pull-messages", trust_env=False)
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.post(f"https://{waiting.link}/v1/fleet/pull-messages", trust_env=False)


def test_an_unregistered_node_is_refused(waiting):
    status, said = ending(waiting.node("node-2"))
    assert status == 1 and "Failed to initialize the connection" in said and "refused" in said
    assert waiting.gnb.poll() is None


def test_nodes_keep_their_own_files_and_encoders(waiting, tmp_path, monkeypatch):
    folder, nodes = waiting.folder, [waiting.node("node-0"), waiting.node("node-1")]
    status, said = ending(waiting.gnb)
    assert status == 0, said
    assert [ending(node)[0] for node in nodes] == [0, 0]
    out = folder / "server" / said.splitlines()[-1].removeprefix("Report: ").rpartition("/")[0]
    assert (out / "report.html").is_file()

    monkeypatch.chdir(tmp_path)
    for path in folder.glob("node-*/*.h5"):
        os.link(path, path.name)
    local = api.run(folder / "sites.yaml", out="local").folder
    (ours,), (theirs,) = load_record(out).trials, load_record(local).trials
    assert (ours.ues, ours.source_after) == (theirs.ues, theirs.source_after)
    assert theirs.examples and not ours.examples
    assert load_record(out).inputs == load_record(local).inputs

    whole = api.load_model(local)
    models = [next(folder.glob(f"node-{k}/state/current/models/*")) for k in range(2)]
    held = [(api.load_model(models[k]), place) for k, place in ((0, 0), (0, 1), (1, 0))]
    at_server = b"".join(p.read_bytes() for p in (folder / "server").rglob("*") if p.is_file())
    for ue, (model, place) in enumerate(held):
        weight = model.private(place)["encoder.sh_dense.weight"]
        assert np.array_equal(weight, whole.private(ue)["encoder.sh_dense.weight"])
        assert weight[0].tobytes() not in at_server
    assert whole.shared["decoder.sh_dense.weight"].tobytes() in at_server
    assert not list((folder / "server").rglob("ues"))

    api.encode(models[1], "b.h5", out="b.reports")
    assert api.decode(out, "b.reports", out="decoded.h5") == 10
    with pytest.raises(api.InputError, match="no encoder"):
        api.evaluate(out, "b.h5")


@pytest.mark.slow
def test_a_missing_file_is_named_and_a_finished_run_is_not_run_again(tmp_path):
    lay_out(tmp_path)
    with ExitStack() as stack:
        sites = Sites(tmp_path, stack)

        def up():
            server, nodes = sites.server(), [sites.node("node-0"), sites.node("node-1")]
            return *ending(server), nodes

        (tmp_path / "node-1/b.h5").rename(tmp_path / "b.h5")
        status, said, nodes = up()
        assert status == 2 and said.splitlines()[-1].startswith("error: on node 1: b.h5")
        for waiting in nodes:
            waiting.terminate()
        assert [ending(waiting)[0] for waiting in nodes] == [1, 1]

        (tmp_path / "b.h5").rename(tmp_path / "node-1/b.h5")
        for again in (False, True):
            status, said, nodes = up()
            assert [status, *(ending(node)[0] for node in nodes)] == [0, 0, 0]
            assert ("holds this run already" in said) == again and "Report: runs/sites-" in said


TIMED = {"timeline": [{"data": "cdl", "rounds": 2}, {"data": "cost2100-indoor", "rounds": 1}]}


@pytest.mark.parametrize(
    "groups",
    [
        [{"data": "cdl"}, {"data": ["cdl", "cost2100-indoor"]}, {"data": "cdl", "fault": "noise"}],
        [TIMED, {"data": "cost2100-indoor"}, {"data": "cdl", "join": 2}],
    ],
    ids=["shards", "timeline"],
)
def test_a_node_draws_the_samples_that_a_simulation_gives_its_ues(groups):
    counts = {"stream": {"samples": 3}} if TIMED in groups else {"samples": 8, "test_samples": 4}
    config = RunConfig(ues=2, groups=groups, mismatch_samples=0, **counts)
    whole = [fleet_digest([member]) for member in build_fleet(config, 3)]
    apart = [fleet_digest([m]) for group in range(3) for m in build_fleet(config, 3, [group])]
    assert apart == whole and len(set(whole)) == 6


def test_a_node_hosts_whole_groups_if_there_are_enough():
    config = RunConfig(groups=[{"ues": 2}, {"ues": 1}, {"ues": 2}])
    assert placement(config, 3) == [0, 0, 1, 2, 2]
    assert placement(config, 2) == [0, 0, 1, 0, 0]
    assert placement(config, 4) == [0, 1, 2, 3, 0]


def test_a_node_writes_nothing_outside_its_folder_and_needs_the_servers_version(tmp_path):
    def parts(**fields):
        given = {"version": node.version("fedcsi"), "config": RunConfig(), "ues": [0], "name": "a"}
        return {node.BRIEF: node.Brief(**given | fields).model_dump_json().encode()}

    for wrong in (parts(name="../../a"), parts() | {"../../../a": b""}):
        with pytest.raises(api.InputError, match="outside"):
            node.prepare(tmp_path / "state", wrong)
    assert not (tmp_path / "a").exists()
    with pytest.raises(api.InputError, match=r"and the server 0\.0\.1"):
        node.survey(parts(version="0.0.1"))


def test_keys_are_private_and_last_and_a_new_host_renews_the_certificate(tmp_path):
    def contents():
        return {p.relative_to(tmp_path).as_posix(): p.read_bytes() for p in tmp_path.glob("*/*")}

    make_keys(tmp_path, 1, ["gnb.example"])
    first = contents()
    make_keys(tmp_path, 2)
    assert first.items() < contents().items()
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*/*.key")] == [0o600] * 3
    assert {name for name in first if name[0] == "n"} == {"node-0/node.key", "node-0/link.crt"}
    make_keys(tmp_path, 2, ["other.example"])
    changed = {name for name in first if contents()[name] != first[name]}
    assert changed == {"server/link.crt", "node-0/link.crt"}
    assert b"gnb.example" in ssl.PEM_cert_to_DER_cert(contents()["node-1/link.crt"].decode())


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("server deploy --nodes 1 --listen 8000", 2, "--listen takes HOST:PORT"),
        ("server deploy uez=3 --nodes 1", 2, "uez"),
        ("server deploy --nodes 0", 2, "--nodes"),
        ("server deploy model=topk methods=frozen --nodes 1", 2, "`fedcsi service keys` makes it"),
        ("node", 2, "`fedcsi service keys` makes it"),
    ],
)
def test_a_mistake_gets_one_line(words, status, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    folders = ["--keys", str(tmp_path), "--state", str(tmp_path)]
    assert main(["service", *words.split(), *folders]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
