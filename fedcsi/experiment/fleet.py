"""The UEs of a run: who holds which samples."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedcsi import arrays, registry, seeds
from fedcsi.config import Group, RunConfig, Source
from fedcsi.data.dataset import CsiSet, concatenate
from fedcsi.data.shards import RULES, deal
from fedcsi.data.sources import DEFAULT_SAMPLES, DEFAULT_TEST_SAMPLES, check_source, draw
from fedcsi.data.streams import Window
from fedcsi.errors import InputError


@dataclass(frozen=True)
class Member:
    """One UE's samples. The test samples stay with the experiment, and never reach the UE."""

    window: Window
    test: CsiSet


def sources(config: RunConfig) -> list[Source]:
    """Return the run's distinct sources. A sample's `domain` is an index into them."""
    listed = [source for group in config.fleet for source in group.data]
    return [source for index, source in enumerate(listed) if source not in listed[:index]]


def domain_names(config: RunConfig) -> list[str]:
    """Return a distinct name for each of `sources`."""
    names = [source.scenario or Path(source.file or "").name for source in sources(config)]
    return [n if names.count(n) == 1 else f"{n} ({i + 1})" for i, n in enumerate(names)]


def has_tests(config: RunConfig) -> bool:
    """Tell whether test samples exist; if not, the validation samples stand in for them."""
    tested = {bool(source.scenario or source.test_file) for source in sources(config)}
    if len(tested) > 1:
        raise InputError("some sources have test samples and some none; give each file a test_file")
    return tested.pop()


def check_fleet(config: RunConfig) -> tuple[int, int]:
    """Check the fleet's settings and files' layouts, and return the one shape of its CSI."""
    for group in config.fleet:
        registry.check(RULES, "shard rule", group.shards)
    shapes = sorted({check_source(source) for source in sources(config)})
    if len(shapes) > 1:
        raise InputError(f"all data of a run must have one (delay, angle) shape, not {shapes}")
    has_tests(config)
    return shapes[0]


def build_fleet(config: RunConfig, seed: int) -> list[Member]:
    """Draw and deal the samples of every group. UEs are numbered group after group."""
    members = []
    for number, group in enumerate(config.fleet):
        train, test = _draw_group(config, group, seeds.derive(seed, "group", number))
        shards = deal(train, group.ues, group.shards, seeds.derive(seed, "deal", number))
        tests = _deal_tests(train, test, shards, group.shards)
        for shard, own in zip(shards, tests, strict=True):
            held = int(config.validation * len(shard))
            window = Window(train.take(shard[held:]), train.take(shard[:held]))
            members.append(Member(window, test.take(own) if len(test) else window.validation))
    return members


def fleet_digest(members: list[Member]) -> str:
    """Return a digest of who holds which samples, for training and for testing."""
    parts = {f"{ue}/train": member.window.train.h for ue, member in enumerate(members)}
    return arrays.digest(parts | {f"{ue}/test": m.test.h for ue, m in enumerate(members)})


def _draw_group(config: RunConfig, group: Group, seed: int) -> tuple[CsiSet, CsiSet]:
    """Return a group's training and test samples, in equal shares from its sources."""

    def share(total: int | None, default: int, index: int) -> int | None:
        total = total or (default if group.data[index].scenario else None)
        if total and total < len(group.data):
            raise InputError(f"{total} samples cannot come from {len(group.data)} sources")
        return total and len(range(index, total, len(group.data)))

    drawn = []
    for index, source in enumerate(group.data):
        samples = share(group.samples, DEFAULT_SAMPLES, index)
        test_samples = share(group.test_samples, DEFAULT_TEST_SAMPLES, index)
        domain = sources(config).index(source)
        parts = draw(source, samples, test_samples, seeds.derive(seed, index))
        drawn.append([replace(part, domain=np.full(len(part), domain)) for part in parts])
    train, test = zip(*drawn, strict=True)
    return concatenate(train), concatenate(test)


def _deal_tests(
    train: CsiSet, test: CsiSet, shards: list[np.ndarray], rule: str
) -> list[np.ndarray]:
    """Give each test sample to a UE that trained on its like, so that a UE is tested at home."""
    owner = np.empty(len(train), int)
    for ue, shard in enumerate(shards):
        owner[shard] = ue
    assigned = np.arange(len(test)) % len(shards)
    if len(test) and rule == "position" and test.pos is not None:
        from scipy.spatial import KDTree  # slow to import, and needed only here

        assigned = owner[KDTree(train.pos).query(test.pos)[1]]
    elif rule == "environment":
        homes, visitors = _environments(train, test), _environments(test, train)
        for key in set(homes) & set(visitors):
            hosts = np.unique(owner[homes[key]])
            assigned[visitors[key]] = np.resize(hosts, len(visitors[key]))
    order = np.argsort(assigned, kind="stable")
    return np.split(order, np.searchsorted(assigned[order], np.arange(1, len(shards))))


def _environments(data: CsiSet, other: CsiSet) -> dict[tuple[int, ...], list[int]]:
    """Return the samples of each domain and, where both sets know it, environment."""
    keys = [data.domain] if data.env is None or other.env is None else [data.domain, data.env]
    found: dict[tuple[int, ...], list[int]] = {}
    for index, key in enumerate(np.array(keys).T.tolist()):
        found.setdefault(tuple(key), []).append(index)
    return found
