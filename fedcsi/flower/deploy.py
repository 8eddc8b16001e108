"""The `deploy` engine: the services of `docker-compose.yml`, as processes on this machine."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from fedcsi import files, progress
from fedcsi.errors import InputError, RunError
from fedcsi.federation.job import checkpoint_path, load_jobs, measures_path
from fedcsi.flower import CONFIG
from fedcsi.flower.children import child
from fedcsi.flower.health import is_healthy

DEFAULT_NODES = 3
#: In a service's state folder, the link to the folder of its latest run.
CURRENT = "current"

_POLL_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 16
_SERVER_RESTARTS = 3
_MISTAKE = 2
_ERROR = "error: "


def services(folder: Path, config: Path, nodes: int) -> dict[str, dict[str, object]]:
    """Return each service's settings by its name, which starts with its command.

    A setting NAME is the variable FEDCSI_NAME, as in `docker-compose.yml`.
    """
    with ExitStack() as stack:
        taken = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(2 * nodes + 2)
        ]
        ports = [listener.getsockname()[1] for listener in taken]
    link = f"127.0.0.1:{ports.pop()}"

    def own(name: str) -> dict[str, object]:
        return {"KEYS": folder / "keys" / name, "STATE": folder / name, "HEALTH_PORT": ports.pop()}

    run = {"CONFIG": config, "OVERRIDES": "", "OUT": folder / "out"}
    return {
        "keys": {"KEYS": folder / "keys", "NODES": nodes, "HOSTS": "127.0.0.1"},
        "server": own("server") | run | {"NODES": nodes, "LISTEN": link},
        **{
            f"node-{k}": own(f"node-{k}") | {"SERVER": link, "PORT": ports.pop()}
            for k in range(nodes)
        },
    }


def run(root: Path) -> None:
    """Run the config under `root`, and gather there what the server and the nodes then have."""
    jobs, folder = load_jobs(root), root.absolute() / "services"
    nodes = _node_count(folder, len(jobs[0].bits))
    with ExitStack() as stack:
        every = services(folder, root.absolute() / CONFIG, nodes)
        keys, server, *others = (_Service(name, own, folder) for name, own in every.items())
        for service in (keys, server, *others):
            stack.callback(service.stop)
        keys.start()
        if keys.process.wait():
            raise keys.failure()
        _supervise(server, others)

    for job in jobs:  # first, so that no checkpoint ever lies beside the stores of another try
        checkpoint_path(root, job).unlink(missing_ok=True)
        measures_path(root, job).unlink(missing_ok=True)
    shutil.rmtree(root / "ues", ignore_errors=True)
    (root / "ues").mkdir()
    for store in folder.glob(f"node-*/{CURRENT}/ues/*"):
        (root / "ues" / store.name).symlink_to(store)
    for job in jobs:
        for path in (checkpoint_path, measures_path):
            files.write(path(root, job), path(folder / "server" / CURRENT, job).read_bytes())


def _node_count(folder: Path, ues: int) -> int:
    """A resumed run keeps its count, since each UE's store is on one node."""
    path = folder / "nodes.txt"
    if not path.exists():
        wanted = os.environ.get("FEDCSI_NODES") or str(DEFAULT_NODES)
        if not (wanted.isdecimal() and int(wanted)):
            raise InputError(f"FEDCSI_NODES must be a number from 1, not {wanted!r}")
        files.write(path, str(min(int(wanted), ues)))
    return int(path.read_text())


@dataclass
class _Service:
    """A process that can be started again, and whose output is in a log."""

    name: str
    settings: dict[str, object]
    folder: Path
    starts: int = 0
    #: When it may be started again. As under Docker, the pause doubles each time.
    due: float = 0.0
    process: subprocess.Popen[bytes] = field(init=False)
    _running: ExitStack = field(default_factory=ExitStack)
    _shown_bytes: int = 0

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    def start(self) -> None:
        self.stop()
        own = {f"FEDCSI_{name}": str(value) for name, value in self.settings.items()}
        command = ["fedcsi", "service", "--child", self.name.partition("-")[0]]
        with self.log.open("wb") as log:
            started = child(command, os.environ | own, stderr=log)
            self.process = self._running.enter_context(started)
        self.due = time.monotonic() + min(2**self.starts, _LONGEST_PAUSE_SECONDS)
        self.starts, self._shown_bytes = self.starts + 1, 0

    def stop(self) -> None:
        self._running.close()

    def show(self) -> None:
        """Pass on the new lines of the log, but for an error, which `failure` has."""
        with self.log.open("rb") as log:
            log.seek(self._shown_bytes)
            lines = log.read().split(b"\n")[:-1]
        for line in lines:
            self._shown_bytes += len(line) + 1
            if not (text := line.decode(errors="replace")).startswith(_ERROR):
                progress.say(text)

    def failure(self) -> Exception:
        status, lines = self.process.returncode, self.log.read_text(errors="replace").splitlines()
        errors = [line.removeprefix(_ERROR) for line in lines if line.startswith(_ERROR)]
        unsaid = f"the {self.name} service ended with status {status}; see {self.log}"
        if not errors and not shutil.disk_usage(self.folder).free:
            unsaid = f"{self.folder}: No space left on device"
        return (InputError if status == _MISTAKE else RunError)(errors[-1] if errors else unsaid)


def _supervise(server: _Service, nodes: list[_Service]) -> None:
    """Keep the services running until the server ends of its own accord."""
    server.start()
    while True:
        status = server.process.poll()
        server.show()
        if status == 0:
            return
        if status is not None:
            if status > 0 or server.starts > _SERVER_RESTARTS:
                raise server.failure()
            progress.say("the server was killed; starting it again")
            server.start()
        if not nodes[0].starts and is_healthy(int(str(server.settings["HEALTH_PORT"]))):
            for node in nodes:
                node.start()
        for node in nodes:
            if node.starts and node.process.poll() and time.monotonic() > node.due:
                if node.process.returncode == _MISTAKE:
                    raise node.failure()
                node.start()
        time.sleep(_POLL_SECONDS)
