"""The child process of the `ray` engine. `ray.run` starts it, as the leader of a process group."""

import os
import signal
import sys
import threading
from pathlib import Path

from flwr.simulation import run_simulation

from fedcsi import cores
from fedcsi.federation.job import load_jobs
from fedcsi.flower.client_app import client_app
from fedcsi.flower.ray import FAILURE
from fedcsi.flower.server_app import server_app


def _follow_parent() -> None:
    """End this process and Ray's when the parent's end of standard input closes."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(root: Path) -> None:
    """Run the jobs under `root` on a private Ray cluster, with one node and actor to a core."""
    threading.Thread(target=_follow_parent, daemon=True).start()
    nodes = min(max(len(job.bits) for job in load_jobs(root)), cores.available())
    try:
        run_simulation(
            server_app(root, nodes),
            client_app(root),
            nodes,
            backend_config={
                "init_args": {
                    "address": "local",
                    "num_cpus": nodes,
                    "num_gpus": 0,
                    "log_to_driver": False,
                    "logging_level": "error",
                },
                "client_resources": {"num_cpus": 1, "num_gpus": 0},
            },
        )
    except Exception as error:
        cause = error
        while isinstance(cause.__cause__, Exception):
            cause = cause.__cause__
        (Path.home() / FAILURE).write_text(str(cause))
        os._exit(1)  # Flower's server thread may still wait for nodes that will never come


if __name__ == "__main__":
    main(Path(sys.argv[1]))
