"""The UEs of a run: who holds which samples."""

import itertools
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from fedcsi import arrays, files, seeds
from fedcsi.config import RunConfig, Source
from fedcsi.csi.eigen import Ports
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet, concatenate
from fedcsi.data.shards import deal
from fedcsi.data.sources import (
    DEFAULT_SAMPLES,
    DEFAULT_TEST_SAMPLES,
    check_source,
    draw,
    source_ports,
)
from fedcsi.data.streams import Arrivals, ShardStream, TimedStream, Window
from fedcsi.errors import InputError
from fedcsi.experiment.inputs import companions
from fedcsi.experiment.timeline import build_arrivals, check_timelines, white_noise


@dataclass(frozen=True)
class Member:
    """One UE's samples. The test samples stay with the experiment, and never reach the UE."""

    window: Window
    test: CsiSet
    #: On a timeline. The window is then empty.
    arrivals: Arrivals | None = None

    def write(self, path: Path) -> None:
        """Write the UE's stream."""
        if self.arrivals:
            TimedStream.create(path, self.arrivals)
        else:
            ShardStream.create(path, self.window)


#: Groups by their number: those that one node of a deployment hosts. None stands for all.
Groups = Container[int] | None


class Survey(BaseModel):
    """What a plan needs of data that lies on the nodes: `check_fleet` and `file_digests`."""

    shape: tuple[int, int]
    digests: dict[str, str]
    #: From `fleet_ports`.
    ports: Ports | None = None


def sources(config: RunConfig, groups: Groups = None) -> list[Source]:
    """Return the distinct sources. A sample's `domain` is an index into those of all groups."""
    chosen = [group for n, group in enumerate(config.fleet) if groups is None or n in groups]
    listed = [source for group in chosen for source in group.sources]
    return [source for index, source in enumerate(listed) if source not in listed[:index]]


def domain_names(config: RunConfig) -> list[str]:
    """Return a distinct name for each of `sources`."""
    names = [source.name for source in sources(config)]
    return [n if names.count(n) == 1 else f"{n} ({i + 1})" for i, n in enumerate(names)]


def has_tests(config: RunConfig) -> bool:
    """Tell whether test samples exist; if not, the validation samples stand in for them."""
    if config.duration:
        return True  # every sample is scored before it is trained on
    tested = {bool(source.scenario or source.test_file) for source in sources(config)}
    if len(tested) > 1:
        raise InputError("some sources have test samples and some none; give each file a test_file")
    return tested.pop()


def data_files(config: RunConfig, groups: Groups = None) -> list[str]:
    """Return the data files that the config names."""
    return [path for source in sources(config, groups) for path in source.files]


def file_digests(config: RunConfig, groups: Groups = None) -> dict[str, str]:
    """Return a digest of each data file, and of each that is read with one."""
    named = data_files(config, groups)
    return {path: files.digest(path) for path in named + companions(named)}


def fleet_ports(config: RunConfig, groups: Groups = None) -> Ports | None:
    """Return the one array of the fleet's eigenvectors, or None if its samples are channels."""
    first, *others = dict.fromkeys(map(source_ports, sources(config, groups)))
    if others:
        raise InputError(
            "all data of a run must be channels, or eigenvectors of one array, and it has "
            f"{first or 'channels'} and {others[0] or 'channels'}"
        )
    return first


def check_fleet(config: RunConfig, groups: Groups = None) -> tuple[int, int]:
    """Check the fleet's settings and files' layouts, and return the one shape of its CSI."""
    ports = fleet_ports(config, groups)
    shapes = sorted({check_source(source) for source in sources(config, groups)})
    if len(shapes) > 1:
        axes = "(subband, port)" if ports else "(delay, angle)"
        raise InputError(f"all data of a run must have one {axes} shape, not {shapes}")
    has_tests(config)
    check_timelines(config, shapes[0])
    return shapes[0]


def build_fleet(config: RunConfig, seed: int, groups: Groups = None) -> list[Member]:
    """Draw and deal the samples of `groups`, from their own sources. UEs come group after group."""
    if config.duration:
        streams, probes = build_arrivals(config, sources(config), seed, groups)
        test, ues = concatenate(probes), len(streams)
        empty = Window(test.take(slice(0)), test.take(slice(0)))
        return [Member(empty, test.take(slice(ue, None, ues)), s) for ue, s in enumerate(streams)]
    members: list[Member] = []
    for number, (train, test) in _draw_groups(config, seed, groups).items():
        group = config.fleet[number]
        shards = deal(train, group.ues, group.shards, seeds.derive(seed, "deal", number))
        # Generators take their environments in turn, and so would UEs without this shuffle.
        test = test.take(seeds.generator(seed, "tests", number).permutation(len(test)))
        tests = _deal_tests(train, test, shards, group.shards)
        # Rounding the running total, and not each shard, holds some out of tiny shards too.
        totals = (config.validation * np.cumsum([0, *map(len, shards)]) + 1e-9).astype(int)
        ues_of_group = config.members[number]
        for ue, shard, own, share in zip(ues_of_group, shards, tests, np.diff(totals), strict=True):
            held = min(share, len(shard) - 1)
            window = Window(train.take(shard[held:]), train.take(shard[:held]))
            member = Member(window, test.take(own) if len(test) else window.validation)
            members.append(_deaf(member, seed, ue) if group.fault == "noise" else member)
    return members


def _deaf(member: Member, seed: int, ue: int) -> Member:
    """Return a UE that holds pure noise in place of its channels."""
    rng, window = seeds.generator(seed, "air", ue), member.window
    noise = (
        replace(d, h=unit_energy(white_noise(d.h, rng))) for d in (window.train, window.validation)
    )
    return replace(member, window=Window(next(noise), next(noise)))


def fleet_digest(members: list[Member]) -> str:
    """Return a digest of who holds which samples, for training and for testing."""
    parts = {f"{ue}/train": member.window.train.h for ue, member in enumerate(members)}
    for ue, member in enumerate(members):
        if stream := member.arrivals:
            parts[f"{ue}/train"] = stream.true.h if stream.measured is None else stream.measured
            parts[f"{ue}/lost"] = stream.lost
    return arrays.digest(parts | {f"{ue}/test": m.test.h for ue, m in enumerate(members)})


def _draw_groups(config: RunConfig, seed: int, groups: Groups) -> dict[int, tuple[CsiSet, CsiSet]]:
    """Return each group's training and test samples, in equal shares from its sources.

    A source is drawn once, so groups that name it share its environments and none of its samples.
    """
    parts: list[tuple[list[CsiSet], list[CsiSet]]] = [([], []) for _ in config.fleet]
    for domain, source in enumerate(sources(config)):
        if source not in sources(config, groups):
            continue
        users = [
            (number, group, place)
            for number, group in enumerate(config.fleet)
            for place, named in enumerate(group.data)
            if named == source
        ]
        defaults = (DEFAULT_SAMPLES, DEFAULT_TEST_SAMPLES) if source.scenario else (None, None)
        wanted = (
            [_share(g.samples or defaults[0], len(g.data), place) for _, g, place in users],
            [_share(g.test_samples or defaults[1], len(g.data), place) for _, g, place in users],
        )
        samples, tests = (None if None in w else sum(filter(None, w)) for w in wanted)
        for side, data in enumerate(draw(source, samples, tests, seeds.derive(seed, domain))):
            data = replace(data, domain=np.full(len(data), domain))
            slices = _slices(len(data), wanted[side], [group.ues for _, group, _ in users])
            for (number, _, _), own in zip(users, slices, strict=True):
                parts[number][side].append(data.take(own))
    return {
        number: (concatenate(train), concatenate(test))
        for number, (train, test) in enumerate(parts)
        if groups is None or number in groups
    }


def _share(total: int | None, sources: int, place: int) -> int | None:
    if total and total < sources:
        raise InputError(f"{total} samples cannot come from {sources} sources")
    return total and len(range(place, total, sources))


def _slices(available: int, wanted: list[int | None], ues: list[int]) -> list[slice]:
    """Give each group the count it wants; those that name none share the rest by their UEs."""
    spare = available - sum(filter(None, wanted))
    if available and spare < 0:
        raise InputError(f"the groups ask for {available - spare} samples of a file's {available}")
    weights = np.cumsum([0, *(0 if count else n for count, n in zip(wanted, ues, strict=True))])
    ends = np.cumsum([0, *(count or 0 for count in wanted)])
    ends += max(spare, 0) * weights // max(weights[-1], 1)
    return [slice(start, end) for start, end in itertools.pairwise(ends)]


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
