"""Wall time of each command, as a process and as a Python call, on a small and a large input.

    python benchmarks/commands.py

The large input is ten times the small one. The Python calls run after a warm-up, so they leave out
the imports that a process pays for. `topk` is the baseline for the other models, and reading the
file with h5py for `data info`.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial

import h5py

from fedcsi import api

SIZES = (500, 5000)
MODELS = ("topk", "atc", "hybridcvlnet-16")
SCENARIO, SEED = "cost2100-indoor", 31


def seconds(job: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def process(line: str, status: int = 0) -> None:
    """Run `fedcsi LINE`."""
    result = subprocess.run([sys.executable, "-m", "fedcsi", *line.split()], capture_output=True)
    if result.returncode != status:
        raise RuntimeError(result.stderr.decode())


def row(line: str, call: Callable[[int], object]) -> None:
    """Time `fedcsi LINE`, in which {n} is the size, and `call(size)`. Size 0 is the warm-up."""
    call(0)
    times = [seconds(partial(process, line.format(n=size))) for size in SIZES]
    times += [seconds(partial(call, size)) for size in SIZES]
    figures = " | ".join(f"{value:.2f}" for value in times)
    print(f"| `{line.split(' --out')[0].format(n='N')}` | {SIZES[0]} | {figures} |", flush=True)


def read(size: int) -> object:
    """Read a file with no checks."""
    with h5py.File(f"{size}.h5") as file:
        return file["h"][:]


def model_rows(model: str) -> None:
    """Time the commands that take a model."""
    row(
        f"encode {model} {{n}}.h5 --out {{n}}.bin",
        lambda n: api.encode(model, f"{n}.h5", out=f"{n}.bin"),
    )
    row(
        f"decode {model} {{n}}.bin --out out.h5",
        lambda n: api.decode(model, f"{n}.bin", out="out.h5"),
    )
    row(f"eval {model} {{n}}.h5", lambda n: api.evaluate(model, f"{n}.h5"))
    row(
        f"adapt {model} {{n}}.h5 federation.rounds=1 --out cli-{model}-{{n}}",
        lambda n: api.adapt(model, f"{n}.h5", {"federation.rounds": 1}, out=f"{model}-{n}"),
    )


def main() -> None:
    print("| Command | N | Process, N | Process, 10·N | Python, N | Python, 10·N |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        row(
            f"data generate {SCENARIO} -n {{n}} --out out.h5",
            lambda n: api.generate_file(SCENARIO, n or 16, f"{n}.h5", seed=SEED),
        )
        row("data info {n}.h5", lambda n: api.info(f"{n}.h5"))
        plain = " | ".join(f"{seconds(partial(read, size)):.2f}" for size in SIZES)
        print(f"| h5py alone | {SIZES[0]} | | | {plain} |")
        for model in MODELS:
            model_rows(model)
        row("report atc-{n} --out page.html", lambda n: api.report(f"atc-{n}", out="page.html"))
        print(f"\n--help: {seconds(partial(process, '--help')):.2f} s")
        print(f"A config error: {seconds(partial(process, 'run roundz=1', 2)):.2f} s")


if __name__ == "__main__":
    main()
