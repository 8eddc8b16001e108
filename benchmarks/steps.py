"""A training step of HybridCVLNet on one core, beside the machine's matrix-product rate.

    python benchmarks/steps.py [--batches 25 50 250]

Operations are those of the matrix products in the forward and backward passes. DT and `da-h` are
timed as a UE runs them, in the half of the schedule that has feature augmentation.
"""

import argparse
from collections.abc import Callable
from functools import partial
from timeit import timeit

import numpy as np
import torch

from fedcsi import api, cores, spares
from fedcsi.config import RunConfig
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.federation.job import build_method
from fedcsi.federation.method import Ue
from fedcsi.models.complexity import count_flops

STEPS, REPEATS = 20, 7


def seconds(*works: Callable[[], object]) -> np.ndarray:
    """Return each work's median time. They take turns, so that a noisy machine slows all alike."""
    return np.median([[timeit(work, number=1) for work in works] for _ in range(REPEATS)], axis=0)


def train(method: str, data: CsiSet, batch: int) -> None:
    model = api.load_model("hybridcvlnet-16")
    config = RunConfig(local={"epochs": 1, "batch": batch})
    ue = Ue(0, 20, data, 512, model.shared, model.private(0), np.random.default_rng(0))
    with spares.lending():
        build_method(method, model, config, 0).answer("train", {}, ue)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, nargs="+", default=[25, 50, 250])
    batches, square = parser.parse_args().batches, torch.randn(2048, 2048)
    size = api.load_model("hybridcvlnet-16").codec().complexity()
    with cores.single_threaded():
        print(f"forward pass: {(size.ue_flops + size.gnb_flops) / 1e6:.1f} MFLOP")
        print("| Batch | DT step, ms | GFLOP/s | The core's | Share | da-h step, in DT steps |")
        for batch in batches:
            data = CsiSet(unit_energy(api.generate("cost2100-indoor", STEPS * batch, seed=7).h))
            direct, hybrid = (partial(train, name, data, batch) for name in ("dt", "da-h"))
            dt, da, products = seconds(direct, hybrid, lambda: square @ square)
            rate, peak = count_flops(direct) / dt / 1e9, 2 * len(square) ** 3 / products / 1e9
            print(
                f"| {batch} | {1e3 * dt / STEPS:.1f} | {rate:.0f} | {peak:.0f} | {rate / peak:.0%} "
                f"| {da / dt:.2f} |"
            )


if __name__ == "__main__":
    main()
