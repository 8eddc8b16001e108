"""A training step of HybridCVLNet on one core, beside the machine's matrix-product rate.

    python benchmarks/steps.py [--batches 25 50 250]

Operations are those of the matrix products in the forward and backward passes. DT and `da-h` are
timed as a UE runs them, in the half of the schedule that has feature augmentation.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from fedcsi import api, cores, spares
from fedcsi.config import RunConfig
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.federation.job import build_method
from fedcsi.federation.method import Ue
from fedcsi.models.complexity import count_flops

STEPS = 20


def seconds(work: Callable[[], object]) -> float:
    """Return the least of three timings, after one call to warm up."""
    timings = []
    for _ in range(4):
        started = time.process_time()
        work()
        timings.append(time.process_time() - started)
    return min(timings[1:])


def train(method: str, data: CsiSet, batch: int) -> None:
    model = api.load_model("hybridcvlnet-16")
    config = RunConfig(local={"epochs": 1, "batch": batch})
    ue = Ue(0, 20, data, 512, model.shared, model.private(0), np.random.default_rng(0))
    with spares.lending():
        build_method(method, model, config, 0).answer("train", {}, ue)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, nargs="+", default=[25, 50, 250])
    batches, square = parser.parse_args().batches, torch.randn(1024, 1024)
    size = api.load_model("hybridcvlnet-16").codec().complexity()
    with cores.single_threaded():
        peak = 2 * 1024**3 / seconds(lambda: square @ square) / 1e9
        print(f"float32 products: {peak:.0f} GFLOP/s")
        print(f"forward pass: {(size.ue_flops + size.gnb_flops) / 1e6:.1f} MFLOP")
        print("| Batch | DT step, ms | GFLOP/s | Share of the machine's | da-h step, in DT steps |")
        for batch in batches:
            data = CsiSet(unit_energy(api.generate("cost2100-indoor", STEPS * batch, seed=7).h))
            dt, hybrid = (seconds(partial(train, name, data, batch)) for name in ("dt", "da-h"))
            rate = count_flops(partial(train, "dt", data, batch)) / dt / 1e9
            print(
                f"| {batch} | {1e3 * dt / STEPS:.1f} | {rate:.0f} | {rate / peak:.0%} "
                f"| {hybrid / dt:.2f} |"
            )


if __name__ == "__main__":
    main()
