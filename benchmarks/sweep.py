"""How a sweep's wall time depends on its cores and on its number of cells.

    python benchmarks/sweep.py [--cells 8 16] [--samples 240] [--rounds 12] [--few 5]

Each time is that of the whole command, with its checks, Ray's start and the report. The first table
has equal cells of DT on one core and on two, the second tiny cells of `topk`, in which the sweep's
own work shows. On Linux the one-core sweep is pinned, so that Ray's own processes share its core.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from fedcsi import cores

QUIET = ["source_test_samples=0", "mismatch_samples=0", "curve_bits=[]", "test_samples=20"]


def seconds(count: int, cells: int, settings: list[str]) -> float:
    """Return the wall time of a sweep over `cells` seeds on `count` cores."""

    def pin() -> None:
        if sys.platform == "linux":
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])

    environment = os.environ | {cores.CAP: str(count), "RAY_ADDRESS": "local"}
    with tempfile.TemporaryDirectory() as folder:
        words = ["sweep", "demo", *QUIET, *settings, f"seeds={list(range(cells))}", "--out", folder]
        started = time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-m", "fedcsi", *words],
            env=environment,
            preexec_fn=pin,
            capture_output=True,
        )
        if result.returncode:
            raise RuntimeError(result.stderr.decode())
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, nargs="+", default=[8, 16], help="equal cells of DT")
    parser.add_argument("--samples", type=int, default=240, help="in each of those cells")
    parser.add_argument("--rounds", type=int, default=12, help="in each of those cells")
    parser.add_argument("--few", type=int, default=5, help="tiny cells, then ten times as many")
    options = parser.parse_args()
    if cores.available() < 2:
        sys.exit("this benchmark needs two cores")

    training = ["methods=dt", f"samples={options.samples}", f"federation.rounds={options.rounds}"]
    print("| Cells | One core, s | Two cores, s | Speed-up | Target |\n" + "|---" * 5 + "|")
    for cells in options.cells:
        one, two = (seconds(count, cells, training) for count in (1, 2))
        print(f"| {cells} | {one:.1f} | {two:.1f} | {one / two:.2f} | 1.7 or more |", flush=True)

    tiny = ["methods=[{model: topk}]", "samples=20"]
    few, many = (seconds(2, cells, tiny) for cells in (options.few, 10 * options.few))
    print("\n| N | N cells, s | 10·N cells, s | Ratio | Target | One more cell, s |")
    print("|---" * 6 + "|")
    extra = (many - few) / (9 * options.few)
    print(
        f"| {options.few} | {few:.1f} | {many:.1f} | {many / few:.2f} | 11 or less | {extra:.2f} |"
    )


if __name__ == "__main__":
    main()
