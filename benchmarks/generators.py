"""Samples a second of each channel generator, with Sionna's CDL class as the peer.

    python benchmarks/generators.py [--repeats 3]

Everything runs on one thread, after a warm-up call, and the best wall time of the repeats counts.
The peer takes profiles A to E in equal parts and stops at delays and path gains, so it does less
than `cdl`, which also scales the angles and forms the angle-delay matrix.
"""

import argparse
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from sionna.phy.channel import tr38901
from threadpoolctl import threadpool_limits

from fedcsi.data.csifile import read_csi
from fedcsi.data.scenarios import generate, generate_file

# The scenario, and the samples of a small and of a large call.
CALLS = {
    "cdl": (100, 20_000),
    "cost2100-indoor": (100, 6_000),
    "cost2100-outdoor": (100, 2_000),
    "cost2100-outdoor-los": (100, 2_000),
    "uma": (100, 1_000),
    "umi": (100, 1_000),
    "rma": (100, 1_000),
    "inh": (100, 1_000),
}
PEER_BATCHES = (10, 50, 200)
PEER_SAMPLES = 1000


def rate(job: Callable[[], object], samples: int, repeats: int) -> float:
    """Return the samples a second of the quickest of some runs."""
    return samples / min(timeit.repeat(job, number=1, repeat=repeats))


def sionna_cdl(antennas: int) -> Callable[..., None]:
    """Return what draws so many `samples` with Sionna's CDL class, a `batch` at a time."""
    ue, bs = (
        tr38901.PanelArray(1, columns, "single", "V", "omni", 3.5e9, device="cpu")
        for columns in (1, antennas)
    )
    models = [tr38901.CDL(name, 129e-9, 3.5e9, ue, bs, device="cpu") for name in "ABCDE"]

    @torch.inference_mode()
    def draw(samples: int, batch: int) -> None:
        for model in models:
            for _ in range(samples // len(models) // batch):
                model(batch, 1, 1.0)

    return draw


def sionna_cdl_rate(antennas: int, repeats: int) -> float:
    """Return the rate of Sionna's CDL class at the batch size that suits it best."""
    draw = partial(sionna_cdl(antennas), PEER_SAMPLES)
    draw(PEER_BATCHES[0])
    return max(rate(partial(draw, batch), PEER_SAMPLES, repeats) for batch in PEER_BATCHES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(1)
    threadpool_limits(1)

    def row(name: str, antennas: int, samples: int, job: Callable[[], object]) -> float:
        speed = rate(job, samples, repeats)
        print(f"| {name} | {antennas} | {samples:,} | {speed:,.0f} |", flush=True)
        return speed

    print("| Generator | Antennas | Samples a call | Samples/s |\n|---|---:|---:|---:|")
    for scenario, sizes in CALLS.items():
        generate(scenario, 1)
        for samples in sizes:
            row(scenario, 32, samples, partial(generate, scenario, samples))

    with tempfile.TemporaryDirectory() as folder:
        path, samples = Path(folder, "cdl.h5"), CALLS["cdl"][1]
        row("cdl, to a file", 32, samples, partial(generate_file, "cdl", samples, path))
        row("reading that file", 32, samples, partial(read_csi, path))

    print("\n| Antennas | cdl, samples/s | Sionna's CDL | Ratio |\n|---:|---:|---:|---:|")
    for antennas in (8, 32, 128):
        ours = rate(partial(generate, "cdl", 5_000, antennas=antennas), 5_000, repeats)
        peer = sionna_cdl_rate(antennas, repeats)
        print(f"| {antennas} | {ours:,.0f} | {peer:,.0f} | {ours / peer:.1f} |", flush=True)


if __name__ == "__main__":
    main()
