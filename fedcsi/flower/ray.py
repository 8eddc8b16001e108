"""The `ray` engine: Flower's simulation, in a child process with an environment of its own.

Ray reads its settings from the environment as it is imported, and Flower's simulation leaves
threads behind when it fails. A child process keeps both away from the caller.
"""

import contextlib
import os
import signal
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from fedcsi.errors import RunError

FAILURE = "failure.txt"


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
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


def run(root: Path) -> None:
    """Run the jobs under `root`."""
    # Ray's sockets go under this folder, and their paths are limited to about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        command = [sys.executable, "-P", "-m", "fedcsi.flower.simulation", str(root.absolute())]
        with subprocess.Popen(
            command,
            env=offline_environment(home),
            stdin=subprocess.PIPE,  # the child ends when this closes, even if we are killed
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        ) as child:
            try:
                child.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
        if (home / FAILURE).exists():
            raise RunError((home / FAILURE).read_text())
        if child.returncode:
            raise RunError(f"Flower's simulation ended with status {child.returncode}")
