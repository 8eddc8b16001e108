"""Which runs share their data, and which of their trials are one arm."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from fedcsi.records import RunRecord, Scores, Trial
from fedcsi.report.figures import Totals, add_up, nmse_db, pooled_db
from fedcsi.report.metric import NMSE, SGCS, Metric
from fedcsi.report.roles import FROZEN
from fedcsi.report.settings import ENCODERS, arm_settings, conditions, data_settings

#: Two results of one seed that are this close are the same trial, run twice.
_REPEAT_DB = 0.01


@dataclass(frozen=True)
class Loaded:
    """A run record, and the folder as the user named it."""

    folder: str
    record: RunRecord


@dataclass(eq=False)
class Arm:
    """One method on one model with one set of settings, and its trial for each seed."""

    name: str
    model: str
    method: str
    control: str
    unquantised: bool
    #: Each UE's payload.
    bits: tuple[int, ...]
    #: By dotted key, with the arm's own overrides, and with a digest in place of the model's name.
    settings: dict[str, Any]
    #: The shipped name or the folder that the model came from.
    origin: str
    folder: str
    trials: dict[int, Totals] = field(default_factory=dict)
    #: Every trial with its run. A seed that was run twice may have measured more the second time.
    recorded: list[tuple[Loaded, Trial]] = field(default_factory=list)

    @property
    def payload(self) -> str:
        """The payload in words, without the unit."""
        ends = sorted({min(self.bits, default=0), max(self.bits, default=0)})
        return " to ".join(f"{bits:,}" for bits in ends) + " unquantised" * self.unquantised

    @property
    def metric(self) -> Metric:
        """What the arm is judged by."""
        return SGCS if self.recorded[0][0].record.eigenvectors else NMSE

    @property
    def frozen(self) -> bool:
        """Whether the arm left its model as it was."""
        return self.method == FROZEN

    def is_among(self, names: Set[str]) -> bool:
        """Whether `names` has its method or its model, which `adapt` names as `model+method`."""
        return not names.isdisjoint((self.method, self.model.partition("+")[0]))

    @property
    def timed(self) -> bool:
        """Whether the arm ran on a timeline."""
        return any(totals.trial.monitoring for totals in self.trials.values())

    @property
    def weights(self) -> tuple[str, Any, frozenset[tuple[str, Any]]]:
        """What the arm started from: a name, which models may share, a digest and the encoders."""
        encoders = frozenset(item for item in self.settings.items() if item[0].startswith(ENCODERS))
        return self.model, self.settings["model"], encoders

    def starts_as(self, other: "Arm") -> bool:
        """Whether both arms start from one model. A method may copy its stems into a new digest."""
        named = [(arm.folder, arm.origin, arm.model) for arm in (self, other)]
        return self.weights == other.weights or named[0] == named[1]

    def on(self, seeds: Sequence[int] = ()) -> list[Totals]:
        """Return the trials of `seeds`, or all of them if none is named."""
        return [self.trials[seed] for seed in seeds or sorted(self.trials)]

    def shared_seeds(self, other: "Arm") -> list[int]:
        """Return the seeds for which both arms have a test score."""
        both = sorted(self.trials.keys() & other.trials.keys())
        return [s for s in both if None not in (nmse_db(self.on([s])), nmse_db(other.on([s])))]


def by_data(runs: Sequence[Loaded]) -> list[list[Loaded]]:
    """Group runs that share their data.

    Runs belong together if they have a digest in common or, for other seeds, the same data
    settings. One seed with two digests keeps them apart, whatever the settings say, and so do
    other conditions, whatever the digests say.
    """
    groups: list[list[Loaded]] = []
    for run in runs:
        joined, place = [run], len(groups)
        for index in reversed(range(len(groups))):
            pairs = [(a.record, b.record) for a in groups[index] for b in joined]
            if any(_linked(*pair) for pair in pairs) and not any(_clash(*pair) for pair in pairs):
                joined, place = groups.pop(index) + joined, index
        groups.insert(place, joined)
    return groups


def etype2_db(runs: Sequence[Loaded], seeds: Sequence[int]) -> dict[int, float]:
    """Return eType II's level by ascending bits, if `runs` measured it for all of `seeds`."""
    found = (run.record.eigenvectors.etype2 for run in runs if run.record.eigenvectors)
    curves = {seed: curve for own in found for seed, curve in own.items()}
    parts: dict[int, list[Scores]] = defaultdict(list)
    for point in (p for seed in seeds if curves.keys() >= set(seeds) for p in curves[seed]):
        parts[point.bits].append(point.scores)
    levels = {bits: pooled_db(scores) for bits, scores in sorted(parts.items())}
    return {bits: level for bits, level in levels.items() if level is not None}


def pool(runs: Sequence[Loaded]) -> list[Arm]:
    """Return the arms of runs that share their data, each with a name of its own."""
    arms: list[Arm] = []
    for run in runs:
        # Another run may call an arm otherwise, but within one run two names are two arms.
        called: dict[Arm, str] = {}
        for new, totals in _arms(run):
            free = (arm for arm in arms if called.get(arm, new.name) == new.name)
            fitting = [arm for arm in free if _continues(arm, new, totals)]
            arm = min(fitting, key=lambda arm: arm.name != new.name, default=new)
            called[arm] = new.name
            if arm is new:
                arms.append(new)
            arm.recorded.append((run, totals.trial))
            kept = arm.trials.setdefault(totals.trial.seed, totals)
            if len(totals.curve) > len(kept.curve):
                arm.trials[totals.trial.seed] = totals
    _rename_clashes(arms)
    return arms


def _linked(first: RunRecord, second: RunRecord) -> bool:
    if set(first.data_digests.values()) & set(second.data_digests.values()):
        return True
    return data_settings(first) == data_settings(second)


def _clash(first: RunRecord, second: RunRecord) -> bool:
    if first.tested_on != second.tested_on or conditions(first) != conditions(second):
        return True
    if (first.eigenvectors is None) != (second.eigenvectors is None):
        return True
    return any(
        second.data_digests.get(seed, digest) != digest
        for seed, digest in first.data_digests.items()
    )


def _arms(run: Loaded) -> Iterator[tuple[Arm, Totals]]:
    """Describe each trial's arm."""
    for trial, origin, settings in arm_settings(run.record):
        totals = add_up(trial)
        described = (trial.arm, trial.model, trial.method, trial.control, trial.unquantised)
        yield Arm(*described, totals.bits, settings, origin, run.folder), totals


def _continues(arm: Arm, new: Arm, totals: Totals) -> bool:
    """Whether `totals` is another seed of `arm`, or one of its trials over again."""
    traits = ("model", "method", "control", "unquantised", "bits", "settings")
    if any(getattr(arm, trait) != getattr(new, trait) for trait in traits):
        return False
    known, score = nmse_db([arm.trials.get(totals.trial.seed, totals)]), nmse_db([totals])
    return known == score if known is None or score is None else abs(known - score) < _REPEAT_DB


def _rename_clashes(arms: list[Arm]) -> None:
    """Add to each shared name what sets its arms apart."""
    namesakes = defaultdict(list)
    for arm in arms:
        namesakes[arm.name].append(arm)
    for name, group in namesakes.items():
        if len(group) > 1:
            for arm, mark in zip(group, _marks(group), strict=True):
                arm.name = f"{name} ({mark})"
    taken: Counter[str] = Counter()
    for arm in arms:
        while taken[arm.name]:
            taken[arm.name] += 1
            arm.name += f" #{taken[arm.name]}"
        taken[arm.name] = 1


def _marks(arms: list[Arm]) -> list[str]:
    """Return for each arm the first few traits that tell the arms apart, or else its folder."""
    keys = dict.fromkeys(key for arm in arms for key in arm.settings)
    traits = itertools.chain(
        [[arm.model for arm in arms], [arm.method for arm in arms]],
        [[arm.control for arm in arms]],
        [[f"{arm.payload} bits" for arm in arms]],
        [[arm.origin for arm in arms]],
        ([f"{key}={arm.settings.get(key)}" for arm in arms] for key in keys),
        [[arm.folder for arm in arms]],
    )
    marks: list[tuple[str, ...]] = [()] * len(arms)
    for trait in traits:
        longer = [(*mark, word) for mark, word in zip(marks, trait, strict=True)]
        if len(set(longer)) > len(set(marks)):
            marks = longer
    return [", ".join(mark) or arm.folder for mark, arm in zip(marks, arms, strict=True)]
