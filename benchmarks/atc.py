"""NMSE against bits, the cost of adapting, and the speed of `atc`.

    python benchmarks/atc.py DATA [--names indoor uma] [--parts quality small speed]

DATA is a folder of NAME-train.h5 and NAME-test.h5 pairs. Every score comes from the test file,
through real reports. Adaptation is the whole `fedcsi adapt` process, with a warm compile cache; its
uplink is also given as a share of the training file at 8 bits a value. Latency is the mean wall
time of single reports on one thread, and batch rates use every core.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fedcsi import api, cores
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.scoring import score
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.csifile import peek, write_csi
from fedcsi.data.dataset import CsiSet

BITS = (256, 512, 1024, 2048)
UES, TIMED_BITS, TIMED_REPORTS = 8, 512, 200
PEER = "hybridcvlnet-16"
PARTS = ("quality", "small", "speed")


def adapt(train: Path, out: Path, *options: str) -> tuple[Codec, str]:
    """Run `fedcsi adapt`, and return the codec with the table cells of what it cost."""
    command = [sys.executable, "-m", "fedcsi", "adapt", "atc", train, "--out", out, *options]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    uplink = api.report(out).summary.arms[0].uplink_bytes
    share = uplink / (2 * np.prod(peek(train)))
    return api.load_model(out).codec(), f"{uplink / 1e3:.1f} ({share:.1%}) | {seconds:.1f}"


def row(name: str, label: str, codec: Codec, test: CsiSet, cost: str, effort: str = "") -> None:
    """Print a codec's NMSE at each budget."""
    scores = " | ".join(f"{score(codec, test, bits, effort).nmse_db:.2f}" for bits in BITS)
    print(f"| {name} | {label} | {scores} | {cost} |", flush=True)


def speed(name: str, label: str, codec: Codec, test: CsiSet, effort: str = "default") -> str:
    """Return the table row of a codec's latency and batch rates."""
    h = unit_energy(test.h)

    def seconds(batches: list[np.ndarray]) -> np.ndarray:
        started = time.perf_counter()
        reports = [codec.encode(batch, TIMED_BITS, effort) for batch in batches]
        encoded = time.perf_counter()
        for batch in reports:
            codec.decode(batch, TIMED_BITS, test.shape)
        return np.array([encoded - started, time.perf_counter() - encoded]) / sum(map(len, batches))

    seconds([h[:1]])
    with cores.single_threaded():
        single = 1e3 * seconds(list(h[:TIMED_REPORTS, None]))
    rates = 1 / seconds([h])
    cells = [*(f"{ms:.2f}" for ms in (*single, single.sum())), *(f"{r:,.0f}" for r in rates)]
    return f"| {name} | {label} | {' | '.join(cells)} |"


def measure(name: str, data: Path, parts: list[str], work: Path) -> list[str]:
    """Print one data set's rows of NMSE, and return its rows of speed."""
    train, test = data / f"{name}-train.h5", api.read_csi(data / f"{name}-test.h5")
    row(name, "frozen", api.load_model("atc").codec(), test, " | ")
    federated, cost = adapt(train, work / "federated", "--ues", str(UES))
    row(name, f"federated, {UES} UEs", federated, test, cost)
    arms = []
    if "quality" in parts:
        for effort in federated.efforts[1:]:
            row(name, f"federated, {effort} effort", federated, test, " | ", effort)
        arms.append(("pooled", train, ["--ues", "1"]))
        arms.append(("from 512-bit reports", train, ["--ues", str(UES), "--method", "atc-reports"]))
    if "small" in parts:
        samples = api.read_csi(train)
        for ues, each in ((UES, 10), (UES, 1), (200, 1)):
            few = work / f"{ues}x{each}.h5"
            write_csi(
                few, [samples.take(np.linspace(0, len(samples) - 1, ues * each, dtype=int))], {}
            )
            arms.append((f"{ues} UEs with {each} each", few, ["--ues", str(ues)]))
    for index, (label, source, options) in enumerate(arms):
        codec, cost = adapt(source, work / str(index), *options)
        row(name, label, codec, test, cost)
    if "speed" not in parts:
        return []
    rows = [speed(name, f"atc, {effort}", federated, test, effort) for effort in federated.efforts]
    if test.shape == (32, 32):
        rows.append(speed(name, PEER, api.load_model(PEER).codec(), test))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of NAME-train.h5 and NAME-test.h5")
    parser.add_argument("--names", nargs="+", default=["indoor", "outdoor", "uma"])
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    print(f"| Data | atc | {' | '.join(map(str, BITS))} | Uplink, kB | CPU, s |")
    print("|---" * (len(BITS) + 4) + "|")
    speeds = []
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as work:
            speeds += measure(name, arguments.data, arguments.parts, Path(work))
    if speeds:
        print("\n| Data | Codec | Encode, ms | Decode, ms | Both, ms | Encoded/s | Decoded/s |")
        print("|---" * 7 + "|", *speeds, sep="\n")


if __name__ == "__main__":
    main()
