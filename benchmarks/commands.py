"""Each command as a process and as a Python call, on a small input and on ten times as much.

    python benchmarks/commands.py [data coding training runs limits] [--size 500] [--shape 24 48]

The Python calls and their baselines, which are in `plain.py`, run after a warm-up, so they leave
out the imports that a process pays for. The network takes 32 x 32 alone. `limits` runs the demo.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial

import numpy as np
import plain
import scipy.io
from generators import sionna_cdl
from plain import NETWORK
from processes import fedcsi

from fedcsi import api
from fedcsi.experiment.configs import parse_overrides

SCENARIO, SEED, WARM_UP = "cost2100-indoor", 31, 100
#: What a command writes. It is removed after each call, since a second one would resume.
OUT = "out"

Job = Callable[[int], object]


def seconds(job: Job, size: int) -> float:
    """Return the wall time of one call."""
    started = time.perf_counter()
    job(size)
    spent = time.perf_counter() - started
    shutil.rmtree(OUT, ignore_errors=True)
    return spent


@dataclass(frozen=True)
class Table:
    """Its methods are the parts of the benchmark. Inputs are named after their size."""

    sizes: list[int]
    shape: list[int]

    def row(self, name: str, line: Callable[[int], str], call: Job, peer: str, job: Job) -> None:
        """Time the process `fedcsi LINE`, the same as a `call`, and the baseline's `job`."""
        for work in call, job:
            seconds(work, WARM_UP)
        costs = []
        for size in self.sizes:
            costs.append(fedcsi(line(size)))
            shutil.rmtree(OUT, ignore_errors=True)
        ours, theirs = ([seconds(work, size) for size in self.sizes] for work in (call, job))
        cells = [
            ", ".join(f"{cost.seconds:.1f}" for cost in costs),
            ", ".join(f"{cost.peak_mib:.0f}" for cost in costs),
            ", ".join(f"{spent:.3g}" for spent in ours),
            f"{ours[1] / ours[0]:.1f}",
            ", ".join(f"{spent:.3g}" for spent in theirs),
        ]
        print(f"| {name} | {' | '.join(cells)} | {peer} |", flush=True)

    def write_inputs(self) -> None:
        taps, antennas = self.shape
        for n in WARM_UP, *self.sizes:
            api.generate_file(SCENARIO, n, f"square-{n}.h5", seed=SEED)
            api.generate_file(SCENARIO, n, f"own-{n}.h5", seed=SEED, taps=taps, antennas=antennas)

    def data(self) -> None:
        taps, antennas = self.shape
        for n in WARM_UP, *self.sizes:
            response = np.fft.ifft(np.fft.fft(plain.read(f"own-{n}.h5"), 2 * taps, axis=1))
            scipy.io.savemat(f"{n}.mat", {"H": response.transpose(1, 2, 0)})
        draw, axes = sionna_cdl(antennas), "subcarrier,antenna,sample"
        self.row(
            "`data generate cdl`",
            lambda n: f"data generate cdl taps={taps} antennas={antennas} -n {n} --out out.h5",
            lambda n: api.generate_file("cdl", n, "out.h5", taps=taps, antennas=antennas),
            "Sionna's `CDL`",
            lambda n: draw(n, batch=20),
        )
        self.row(
            "`data info`",
            lambda n: f"data info own-{n}.h5",
            lambda n: api.info(f"own-{n}.h5"),
            "h5py and a mean",
            lambda n: plain.profile(f"own-{n}.h5"),
        )
        self.row(
            "`data import`",
            lambda n: f"data import {n}.mat --axes {axes} --taps {taps} --out out.h5",
            lambda n: api.import_data(f"{n}.mat", axes=axes, taps=taps, out="out.h5"),
            "`loadmat` and two FFTs",
            lambda n: plain.convert(f"{n}.mat", taps),
        )

    def coding(self) -> None:
        scattered = partial(plain.scattered, shape=self.shape)
        for model in "topk", "atc":
            self.codec(model, "own", "NumPy top-k", plain.largest, lambda code: scattered(*code))
        self.codec(NETWORK, "square", "The float32 network", plain.encoded, plain.decoded)
        self.row(
            f"`pairs {NETWORK}`",
            lambda n: f"pairs {NETWORK} square-{n}.h5 --out pairs",
            lambda n: api.pairs(NETWORK, f"square-{n}.h5", out="pairs"),
            "The float32 network",
            lambda n: plain.encoded(f"square-{n}.h5"),
        )

    def codec(self, model: str, data: str, peer: str, encode: Callable, decode: Callable) -> None:
        codes = {n: encode(f"{data}-{n}.h5") for n in (WARM_UP, *self.sizes)}
        self.row(
            f"`encode {model}`",
            lambda n: f"encode {model} {data}-{n}.h5 --out {n}.bin",
            lambda n: api.encode(model, f"{data}-{n}.h5", out=f"{n}.bin"),
            peer,
            lambda n: encode(f"{data}-{n}.h5"),
        )
        self.row(
            f"`decode {model}`",
            lambda n: f"decode {model} {n}.bin --out out.h5",
            lambda n: api.decode(model, f"{n}.bin", out="out.h5"),
            peer,
            lambda n: plain.write(decode(codes[n])),
        )
        self.row(
            f"`eval {model}`",
            lambda n: f"eval {model} {data}-{n}.h5",
            lambda n: api.evaluate(model, f"{data}-{n}.h5"),
            peer,
            lambda n: plain.error(f"{data}-{n}.h5", decode(encode(f"{data}-{n}.h5"))),
        )

    def training(self) -> None:
        for model, method in (NETWORK, "dt"), ("atc", "atc-federated"):
            self.adapting(model, method)
        self.row(
            "`train`, one epoch",
            lambda n: f"train train-{NETWORK} epochs=1 data=square-{n}.h5 samples={n} --out {OUT}",
            lambda n: api.train(
                f"train-{NETWORK}", {"epochs": 1, "data": f"square-{n}.h5", "samples": n}, out=OUT
            ),
            "A PyTorch loop",
            lambda n: plain.fine_tune(f"square-{n}.h5", 1, 64),
        )

    def adapting(self, model: str, method: str) -> None:
        options = f"federation.rounds=1 --method {method} --out {OUT}"
        self.row(
            f"`adapt {model}`, one round",
            lambda n: f"adapt {model} square-{n}.h5 {options}",
            lambda n: api.adapt(
                model, f"square-{n}.h5", {"federation.rounds": 1}, method=method, out=OUT
            ),
            "A PyTorch loop, two epochs",
            lambda n: plain.fine_tune(f"square-{n}.h5", 2, 25),
        )

    def runs(self) -> None:
        def run(n: int, more: str, out: str = OUT) -> object:
            return api.run("demo", parse_overrides(more.format(n=n).split()), out=out)

        one = "methods=dt seeds=0 federation.rounds=1 curve_bits=[] data=square-{n}.h5 samples=null"
        one += " test_samples=null"
        self.row(
            "`run`, one epoch of `dt`",
            lambda n: f"run {one.format(n=n)} --out {OUT}",
            lambda n: run(n, one),
            "A PyTorch loop",
            lambda n: plain.fine_tune(f"square-{n}.h5", 1, 25),
        )
        cell = "model=topk methods=frozen samples=20 test_samples=20 source_test_samples=0"

        def grid(n: int) -> str:
            return f"{cell} seeds=[{','.join(map(str, range(n // 100)))}]"

        self.row(
            "`sweep`, N/100 tiny cells",
            lambda n: f"sweep demo {grid(n)} --out {OUT}",
            lambda n: api.sweep("demo", parse_overrides(grid(n).split()), out=OUT),
            "A loop over `run`",
            lambda n: [run(n, f"{cell} seeds={k}", f"{OUT}/{k}") for k in range(n // 100)],
        )
        for n in WARM_UP, *self.sizes:
            run(n, f"{cell} seeds=0 ues={n // 10} samples={n} test_samples={n}", f"run-{n}")
        self.row(
            "`report`, N/10 UEs",
            lambda n: f"report run-{n} --out out.html",
            lambda n: api.report(f"run-{n}", out="out.html"),
            "`json` and one figure",
            lambda n: plain.plot(f"run-{n}"),
        )

    def limits(self) -> None:
        """Time what has a limit in seconds. Each figure but the demo's is the least of three."""
        print("\n| As a process | Seconds | Limit |\n|---|---:|---:|")
        print(f"| `run demo` | {fedcsi('run demo --out demo').seconds:.0f} | 300 |", flush=True)
        api.generate_file(SCENARIO, 500, "500.h5", seed=SEED)
        for line, status, limit in (
            ("--help", 0, 0.5),
            ("models", 0, ""),
            ("run roundz=1", 2, 0.5),
            ("run methods=dz", 2, 0.5),
            ("run model=crnet-17", 2, 0.5),
            ("run data=indor", 2, 0.5),
            ("train train-crnet-16 epochz=1 --out x", 2, 0.5),
            ("report demo --out out.html", 0, 5),
            ("encode atc 500.h5 --out 500.bin", 0, 3),
            ("decode atc 500.bin --out out.h5", 0, 3),
        ):
            spent = min(fedcsi(line, status).seconds for _ in range(3))
            print(f"| `{line.split(' --out')[0]}` | {spent:.2f} | {limit} |", flush=True)


def main() -> None:
    parts = ["data", "coding", "training", "runs", "limits"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--size", type=int, default=500, help="the samples of the small input")
    parser.add_argument("--shape", type=int, nargs=2, default=[24, 48], help="taps and antennas")
    arguments = parser.parse_args()
    table = Table([arguments.size, 10 * arguments.size], arguments.shape)
    print(f"N is {table.sizes[0]:,} and {table.sizes[1]:,} samples. Growth has the limit 11.\n")
    print("| Command | Process, s | Peak, MiB | Python, s | Growth | Baseline, s | Baseline |")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table.write_inputs()
        for part in arguments.parts:
            getattr(table, part)()


if __name__ == "__main__":
    main()
