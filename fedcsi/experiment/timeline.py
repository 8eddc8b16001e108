"""The samples that each UE meets along its group's timeline, and the truth about its changes."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from fedcsi import seeds
from fedcsi.config import MAX_SAMPLES, Group, Phase, RunConfig, Source, StreamSettings
from fedcsi.csi.transforms import Csi, unit_energy
from fedcsi.data.csifile import read_csi
from fedcsi.data.dataset import CsiSet, check_memory
from fedcsi.data.scenarios import check_settings, generate
from fedcsi.data.sources import draw
from fedcsi.data.streams import Arrivals
from fedcsi.errors import InputError
from fedcsi.federation.presence import sample_rounds


class Span(NamedTuple):
    """A phase, with its first and its last round."""

    phase: Phase
    first: int
    last: int


def spans(group: Group, duration: int) -> list[Span]:
    """Return a group's phases. Its last one, or its one source, lasts to the end of the run."""
    found, first = [], 1
    for phase in group.timeline or [Phase(data=group.data[0], rounds=duration)]:
        found.append(Span(phase, first, first + phase.rounds - 1))
        first += phase.rounds
    return [*found[:-1], found[-1]._replace(last=duration)]


def check_timelines(config: RunConfig, shape: tuple[int, int]) -> None:
    """Raise `InputError` for keys that do not go with the kind of run, or for too long a run."""
    if not config.duration:
        timed = any(group.join > 1 or group.leave for group in config.fleet)
        if timed or config.stream != StreamSettings():
            raise InputError("join, leave and the keys of `stream` need a `timeline`")
        return
    if config.curve_bits or config.federation.rounds:
        raise InputError("curve_bits and federation.rounds are for fixed shards, not a timeline")
    for group in config.fleet:
        if group.samples or group.shards != "iid" or not (group.timeline or len(group.data) == 1):
            raise InputError(
                "on a timeline a group has one source at a time and no shards; "
                "stream.samples sets the samples of a round"
            )
        if group.join > min(group.leave or config.duration, config.duration):
            raise InputError(f"a group that joins in round {group.join} is never in the cell")
        if group.timeline and group.timeline[0].blend:
            raise InputError("the first phase of a timeline has nothing to blend from")
        for phase in group.timeline:
            if phase.speed_mps:
                check_settings(str(phase.data.scenario), _moving(phase, 2, seed=0))
    total = config.members[-1].stop * config.duration * config.stream.samples
    if total > MAX_SAMPLES:
        raise InputError(f"the timelines have {total:,} samples; the limit is {MAX_SAMPLES:,}")
    check_memory(f"a timeline of {total:,} samples", 3 * 8 * total * shape[0] * shape[1])


def build_arrivals(
    config: RunConfig, sources: list[Source], seed: int, groups: Container[int] | None = None
) -> tuple[list[Arrivals], list[CsiSet]]:
    """Return each UE's stream, and a few test samples of each source for the final model.

    With `groups`, only those groups' UEs and sources.
    """
    chosen = [n for n in range(len(config.fleet)) if groups is None or n in groups]
    hosted = {ue for n in chosen for ue in config.members[n]}
    plans = []
    for ue, times in enumerate(sample_rounds(config, seed)):
        own = spans(config.group_of(ue), config.duration)
        plans.append((times, own, _phases(times, own, seeds.generator(seed, "blend", ue))))

    needed: Counter[int] = Counter()
    for _, own, phases in plans:
        for number, span in enumerate(own):
            still = 0 if span.phase.speed_mps else np.count_nonzero(phases == number)
            needed[sources.index(span.phase.data)] += int(still)
    supplies, tests = {}, []
    for domain, source in enumerate(sources):
        if any(source in config.fleet[n].sources for n in chosen):
            supplies[domain], test = _supply(config, source, domain, needed[domain], seed)
            tests.append(test)
    taken: Counter[int] = Counter()
    streams = []
    for ue, (times, own, phases) in enumerate(plans):
        domains = [sources.index(span.phase.data) for span in own]
        if ue not in hosted:
            taken.update(domains[number] for number in phases if not own[number].phase.speed_mps)
            continue
        h = np.empty((len(times), *supplies[domains[0]].shape[1:]), np.complex64)
        for number, (span, domain) in enumerate(zip(own, domains, strict=True)):
            count = int(np.count_nonzero(phases == number))
            if span.phase.speed_mps and count:
                h[phases == number] = _track(span.phase, count, seed, domain, ue, number)
            elif count:
                h[phases == number] = supplies[domain][taken[domain] : taken[domain] + count]
                taken[domain] += count
        rng = seeds.generator(seed, "air", ue)
        lost = rng.random(len(times)) < config.stream.report_loss
        true = CsiSet(h, domain=np.take(domains, phases))
        streams.append(Arrivals(true, _measured(h, config, ue, rng), times, lost))
    return streams, tests


def white_noise(like: Csi, rng: np.random.Generator) -> Csi:
    """Return complex Gaussian samples of the same shape, at unit mean energy."""
    parts = rng.standard_normal((*like.shape, 2), np.float32)
    return parts.view(np.complex64)[..., 0] / np.float32(np.sqrt(2 * like.shape[1] * like.shape[2]))


def _phases(times: np.ndarray, own: list[Span], rng: np.random.Generator) -> np.ndarray:
    """Return each sample's phase. Within a blend, the chance of the new one rises linearly."""
    number = np.searchsorted([span.first for span in own], times, side="right") - 1
    first, blend = (
        np.take(values, number) for values in ([s.first for s in own], [s.phase.blend for s in own])
    )
    return number - (rng.random(len(times)) * (blend + 1) >= times - first + 1)


def _supply(
    config: RunConfig, source: Source, domain: int, count: int, seed: int
) -> tuple[Csi, CsiSet]:
    """Return a source's samples in the order that they are handed out, and its test samples."""
    key, tests = seeds.derive(seed, domain), config.mismatch_samples
    data, test = draw(source, max(count, 1), tests if source.scenario or not tests else None, key)
    test = CsiSet(test.h[:tests], domain=np.full(len(test.h[:tests]), domain))
    if source.file:  # `draw` has checked it, and shuffled it
        return unit_energy(read_csi(source.file).h[: max(count, 1)]), test
    # Generators take their environments in turn, and so would a stream without this shuffle.
    return data.h[seeds.generator(key, "order").permutation(len(data))], test


def _moving(phase: Phase, length: int, seed: int) -> dict[str, object]:
    return (
        {"environment_seed": seed}
        | phase.data.settings
        | {
            "speed_mps": phase.speed_mps,
            "track_length": max(length, 2),
        }
    )


def _track(phase: Phase, count: int, seed: int, domain: int, *keys: int) -> Csi:
    """Return one UE's path through the first environment of its source."""
    settings = _moving(phase, count, seeds.derive(seed, domain))
    start = seeds.derive(seed, "track", *keys)
    return unit_energy(generate(str(phase.data.scenario), count, start, **settings).h)


def _measured(h: Csi, config: RunConfig, ue: int, rng: np.random.Generator) -> Csi | None:
    if config.group_of(ue).fault == "noise":
        return unit_energy(white_noise(h, rng))
    if (snr_db := config.stream.snr_db) is None:
        return None
    return unit_energy(h + 10 ** (-snr_db / 20) * white_noise(h, rng))
