"""Rules that deal the samples of a set to UEs."""

import numpy as np

from fedcsi import registry
from fedcsi.data import RULES
from fedcsi.data.dataset import CsiSet
from fedcsi.errors import InputError


def deal(data: CsiSet, ues: int, rule: str, seed: int) -> list[np.ndarray]:
    """Return each UE's sample indices: a partition of the set, shuffled, with no part empty."""
    split = registry.load(RULES, "shard rule", rule)
    if ues < 1:
        raise InputError(f"the number of UEs must be at least 1 (got {ues})")
    if len(data) < ues:
        raise InputError(f"cannot deal {len(data)} samples to {ues} UEs; each needs at least one")
    rng = np.random.default_rng(seed)
    shards = split(data, rng.permutation(len(data)), ues, rng)
    return [rng.permutation(shard) for shard in shards]


def iid(data: CsiSet, order: np.ndarray, ues: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Equal shares, at random."""
    return np.array_split(order, ues)


def uneven(data: CsiSet, order: np.ndarray, ues: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Log-normal shares (σ = 1), at random."""
    return _cut(order, _apportion(len(order), rng.lognormal(size=ues)))


def environment(
    data: CsiSet, order: np.ndarray, ues: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """One environment for each UE, or whole environments where they outnumber the UEs."""
    keys = [key[order] for key in (data.env, data.domain) if key is not None]
    if not keys:
        raise InputError("shards by environment need 'env', and this data has none; use 'iid'")
    ranks = np.lexsort(keys)
    starts = np.flatnonzero(np.diff(np.stack(keys)[:, ranks]).any(axis=0)) + 1
    groups = np.split(order[ranks], starts)
    if len(groups) >= ues:
        return [np.concatenate(groups[ue::ues]) for ue in range(ues)]
    # Weights of size - 1 never give a group more UEs than it has samples.
    counts = _apportion(ues, np.array([len(group) - 1 for group in groups]))
    return [part for g, n in zip(groups, counts, strict=True) for part in np.array_split(g, n)]


def position(
    data: CsiSet, order: np.ndarray, ues: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Equal shares of compact regions, by halving along the longest side."""
    if data.pos is None:
        raise InputError("shards by position need 'pos', and this data has none; use 'iid'")
    pos = data.pos
    finite = np.isfinite(pos).all(axis=1)
    if not finite.all():
        raise InputError(f"cannot deal by position: sample {finite.argmin()} has a non-finite one")

    def halve(members: np.ndarray, parts: int) -> list[np.ndarray]:
        if parts == 1:
            return [members]
        points, lower = pos[members], parts // 2
        cut = len(members) * lower // parts
        members = members[np.argpartition(points[:, np.ptp(points, axis=0).argmax()], cut)]
        return halve(members[:cut], lower) + halve(members[cut:], parts - lower)

    return halve(order, ues)


def _apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Return counts that sum to `total`: one each, and the rest in proportion to `weights`."""
    running = np.cumsum(weights)
    edges = np.rint(running * (total - len(weights)) / running[-1]).astype(int)
    return 1 + np.diff(edges, prepend=0)


def _cut(indices: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    return np.split(indices, np.cumsum(sizes)[:-1])
