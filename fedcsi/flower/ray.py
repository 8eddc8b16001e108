"""The `ray` engine: Flower's simulation, in a child process with an environment of its own.

Ray reads its settings from the environment as it is imported, and Flower's simulation leaves
threads behind when it fails. A child process keeps both away from the caller.
"""

import os
import site
import tempfile
from pathlib import Path

from fedcsi import progress
from fedcsi.errors import RunError
from fedcsi.federation.job import checkpoint_path, load_jobs
from fedcsi.flower.children import ONE_THREAD, child

FAILURE = "failure.txt"
#: The child's status when an actor has died.
ACTOR_LOST = 75

#: Tries at one round.
_TRIES = 3


def offline_environment(home: Path) -> dict[str, str]:
    """Return an environment in which Flower and Ray bind to loopback and contact nothing else."""
    # Without this file in its home, Ray asks cloud metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    in_real_home = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
    }
    return {
        **in_real_home,
        **inherited,
        "HOME": str(home),
        "FLWR_HOME": str(home / "flwr"),
        "FLWR_LOG_LEVEL": "CRITICAL",
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # a single machine, on Linux too
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
        # Under `uv run`, Ray would pack the current folder and start its workers through uv.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # Ray takes /dev/accel* and /dev/vfio/N for TPUs, and asks a metadata host about them.
        "TPU_VISIBLE_CHIPS": "",
        **ONE_THREAD,
    }


def run(root: Path) -> None:
    """Run the jobs under `root`.

    Flower never replaces a dead actor, so a new cluster takes over from the last checkpoint.
    """
    checkpoints = [checkpoint_path(root, job) for job in load_jobs(root)]
    stops: list[list[int]] = []
    while True:
        status, failure = _simulate(root)
        if not status:
            return
        stops.append([path.stat().st_mtime_ns for path in checkpoints if path.exists()])
        if status != ACTOR_LOST or stops.count(stops[-1]) == _TRIES:
            raise RunError(failure or f"Flower's simulation ended with status {status}")
        progress.say(f"{failure}; going on from the last finished round")


def _simulate(root: Path) -> tuple[int, str]:
    # Ray's sockets go under this folder, and their paths are limited to about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        arguments = ["fedcsi.flower.simulation", str(root.absolute())]
        with child(arguments, offline_environment(home)) as simulation:
            status = simulation.wait()
        return status, (home / FAILURE).read_text() if (home / FAILURE).exists() else ""
