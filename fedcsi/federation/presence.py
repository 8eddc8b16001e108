"""Which UEs of a timeline are away or late in a round: seeded, and the same for every arm."""

import numpy as np

from fedcsi import seeds
from fedcsi.config import RunConfig


def present(config: RunConfig, seed: int, round: int) -> list[int]:
    """Return the UEs that have joined, have not left and have not dropped out."""
    away = _drawn(config, config.stream.dropout, seed, "dropout", round)
    return [
        ue
        for group, ues in zip(config.fleet, config.members, strict=True)
        if group.in_cell(round)
        for ue in ues
        if not away[ue]
    ]


def sample_rounds(config: RunConfig, seed: int) -> list[np.ndarray]:
    """Return, for each UE, the round in which each sample of its stream comes."""
    attended: list[list[int]] = [[] for _ in range(config.members[-1].stop)]
    for round in range(1, config.duration + 1):
        for ue in present(config, seed, round):
            attended[ue].append(round)
    return [np.repeat(np.array(rounds, int), config.stream.samples) for rounds in attended]


def late(config: RunConfig, seed: int, round: int) -> set[int]:
    """Return the UEs whose training would end after the round's deadline."""
    return set(np.flatnonzero(_drawn(config, config.stream.straggle, seed, "late", round)).tolist())


def _drawn(config: RunConfig, share: float, *keys: int | str) -> np.ndarray:
    return seeds.generator(*keys).random(config.members[-1].stop) < share
