"""An arm's figures by group, by decoder, by SNR and by CDL profile, and its network's size.

These are optional in a record, so they come from every trial of the arm, repeats included, and
each seed counts once.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from fedcsi.records import Complexity, Scores, SumRate, TaskResult, Trial
from fedcsi.report.figures import domains_db, pooled_db, rise_db
from fedcsi.report.pooling import Arm
from fedcsi.report.settings import groups
from fedcsi.report.summary import PretrainingSummary, Size, SumRateCurve, TaskSummary
from fedcsi.report.timelines import course

#: The mean f_DMB, `[delay][angle]`, by CDL profile.
CategoryMaps = dict[str, list[list[float]]]


def tasks(arm: Arm) -> list[TaskSummary]:
    """Return the arm's groups, each with a name of its own."""
    described = [(run, trial) for run, trial in arm.recorded if trial.tasks]
    if not described:
        return []
    run, first = described[0]
    encoders = dict(enumerate(group["encoder"] for group in groups(run.record)))
    names = [_name(task, k + 1, encoders.get(k)) for k, task in enumerate(first.tasks)]
    layout = _layout(first)
    tests = [{ue.ue: ue.test for ue in totals.trial.ues} for totals in arm.on()]
    crossed = {
        trial.seed: trial.tasks
        for _, trial in reversed(described)
        if _layout(trial) == layout and trial.tasks[0].across
    }
    return [
        TaskSummary(
            name=names[k] + f" (group {k + 1})" * (names.count(names[k]) > 1),
            encoder=encoders.get(k),
            ues=len(task.ues),
            nmse_db=pooled_db(s for test in tests for u in task.ues for s in test[u].values()),
            nmse_db_across=domains_db(own[k].across for own in crossed.values()),
            complexity=task.complexity,
            course=course(arm.on(), k),
        )
        for k, task in enumerate(first.tasks)
    ]


def size(groups: Sequence[TaskSummary]) -> Size | None:
    """Count as Mourya et al. do (arXiv 2211.08173, Table VI), if every group runs a network."""
    sizes = [group.complexity for group in groups if group.complexity]
    if not sizes or len(sizes) < len(groups):
        return None
    most = {name: max(getattr(one, name) for one in sizes) for name in Complexity.model_fields}
    total = most["gnb_parameters"] + sum(one.ue_parameters for one in sizes)
    return Size(**most, total_parameters=total)


def by_decoder(arm: Arm, arms: Sequence[Arm]) -> dict[str, float]:
    """Return the NMSE of the arm's reports with each decoder among `arms` that read them."""
    readers = {(run.folder, t.seed, t.arm): one for one in arms for run, t in one.recorded}
    found: dict[int, dict[str, Scores]] = defaultdict(dict)
    for run, trial in arm.recorded:
        if trial.seed == run.record.trials[0].seed:
            for pairing in run.record.pairings:
                reader = readers.get((run.folder, trial.seed, pairing.decoder))
                if reader and pairing.encoder == trial.arm:
                    found[trial.seed].setdefault(reader.name, pairing.scores)
    return domains_db(found.values())


def sum_rates(arm: Arm) -> list[SumRateCurve]:
    """Return the mean over seeds, for each number of UEs that were served at once."""
    found: dict[tuple[int, tuple[float, ...]], dict[int, SumRate]] = defaultdict(dict)
    for _, trial in arm.recorded:
        if rate := trial.sum_rate:
            found[rate.users, tuple(rate.snr_db)].setdefault(trial.seed, rate)
    return [
        SumRateCurve(
            users=users,
            snr_db=list(snr_db),
            decoded=_means([rate.decoded for rate in rates.values()]),
            ideal=_means([rate.ideal for rate in rates.values()]),
            seeds=sorted(rates),
        )
        for (users, snr_db), rates in sorted(found.items())
    ]


def pretraining(arm: Arm) -> PretrainingSummary | None:
    """Return what central training reached. It describes only a model that stayed frozen."""
    found = next((trial.pretraining for _, trial in arm.recorded if trial.pretraining), None)
    if found is None or not arm.frozen:
        return None
    return PretrainingSummary(
        samples=found.samples,
        epochs=found.epochs,
        train_nmse_db=pooled_db([found.train]),
        validation_nmse_db=pooled_db([found.validation]),
        ggap_db=rise_db([found.train], [found.validation]),
    )


def category_maps(arm: Arm) -> CategoryMaps:
    """Return the maps of the first trial that has them."""
    return next((trial.category_maps for _, trial in arm.recorded if trial.category_maps), {})


def mean_delay_taps(maps: CategoryMaps) -> dict[str, float]:
    """Return Σ d·f(d, a) / Σ f(d, a) for each profile, with delay taps d counted from 0."""
    powers = {profile: [sum(row) for row in rows] for profile, rows in maps.items()}
    return {
        profile: sum(tap * power for tap, power in enumerate(own)) / sum(own)
        for profile, own in powers.items()
        if 0 < sum(own) < math.inf
    }


def _name(task: TaskResult, number: int, encoder: str | None) -> str:
    """The domains that a group passes through would make a long name, and seldom its own."""
    if len({stay.domain for stay in task.stays}) < 2:
        return task.name
    return f"group {number}" + f", {encoder}" * bool(encoder)


def _layout(trial: Trial) -> list[list[int]]:
    return [task.ues for task in trial.tasks]


def _means(curves: list[list[float]]) -> list[float]:
    return [fmean(values) for values in zip(*curves, strict=True)]
