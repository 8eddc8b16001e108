"""CRNet at 1/16 on CDL, on one core: fedcsi's training beside the published recipe.

    python benchmarks/recipe.py [--factor 10]

The published side has no added shortcuts, a sigmoid on data with a 0.5 offset, Xavier weights, MSE,
batches of 200, and a rate that rises to 0.002 over 30 epochs of 100,000 samples. It is also run
with the whole rate from the start, which suits so short a training better. Making the samples is
counted for fedcsi alone. Each published run gets `--factor` times fedcsi's time.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

from fedcsi import api, cores
from fedcsi.csi.transforms import unit_energy
from fedcsi.models.base import CELLS, SIDE, to_planes
from fedcsi.models.zoo import crnet
from fedcsi.models.zoo.parts import conv_bn, lrelu

BATCH, WARM_UP_STEPS = 200, 30 * 100_000 // 200


def published_network() -> nn.Module:
    encoder = crnet.Encoder(128)
    blocks = [layer for _ in range(2) for layer in (crnet.cr_block(), lrelu())]
    network = nn.Sequential(
        *(encoder.features.branch, nn.Flatten(), encoder.dense),
        *(nn.Linear(128, CELLS), nn.Unflatten(1, (2, SIDE, SIDE))),
        *(conv_bn(2, 2, 5), lrelu(), *blocks, nn.Sigmoid()),
    )
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.ones_(layer.weight)
    return network.to(memory_format=torch.channels_last)


def published_db(train: torch.Tensor, test: torch.Tensor, seconds: float, warm_up: int) -> float:
    """Return the NMSE after `seconds` of training."""
    torch.manual_seed(0)
    network, scale = published_network(), 0.5 / train.abs().max()
    adam, end, steps = torch.optim.Adam(network.parameters()), time.process_time() + seconds, 0
    while time.process_time() < end:
        steps += 1
        adam.param_groups[0]["lr"] = 2e-3 * min(1, steps / warm_up)
        batch = 0.5 + scale * train[torch.randint(len(train), (BATCH,))]
        adam.zero_grad()
        nn.functional.mse_loss(network(batch), batch).backward()
        adam.step()
    with torch.no_grad():
        error = (network.eval()(0.5 + scale * test) - 0.5) / scale - test
    return float(10 * (error.square().sum() / len(test)).log10())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--factor", type=float, default=10)
    factor = parser.parse_args().factor
    print("| Recipe | Core-seconds | NMSE, dB |")
    with tempfile.TemporaryDirectory() as name, cores.single_threaded():
        unseen = Path(name, "unseen.h5")
        api.generate_file("cdl", 1000, unseen, seed=1)
        started = time.process_time()
        model = api.train("train-crnet-16", {"samples": 2000}, out=Path(name, "model"))
        spent, result = time.process_time() - started, api.evaluate(model, unseen, bits=4096)
        print(f"| fedcsi, 2,000 samples | {spent:.0f} | {result.nmse_db:.2f} |", flush=True)
        train, test = (
            to_planes(torch.from_numpy(unit_energy(data.h)).mT)
            for data in (api.generate("cdl", 50_000, seed=2), api.read_csi(unseen))
        )
        for label, warm_up in (("Published", WARM_UP_STEPS), ("Published, no warm-up", 1)):
            level = published_db(train, test, factor * spent, warm_up)
            print(f"| {label} | {factor * spent:.0f} | {level:.2f} |", flush=True)


if __name__ == "__main__":
    main()
