"""From run records to the summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

from fedcsi.records import Example
from fedcsi.report import breakdowns, figures, glossary, timelines
from fedcsi.report.figures import Totals
from fedcsi.report.margins import ci95, margin, ranked
from fedcsi.report.metric import SGCS, in_sgcs, to_sgcs
from fedcsi.report.notes import notes
from fedcsi.report.pooling import Arm, Loaded, by_data, etype2_db, pool
from fedcsi.report.savings import rate_points
from fedcsi.report.summary import COUNTS, ArmSummary, Dataset, Run, Summary
from fedcsi.report.verdicts import verdicts


@dataclass(frozen=True)
class Pictures:
    """What only the page shows of one data set, for each arm that has it."""

    examples: dict[str, list[Example]]
    category_maps: dict[str, breakdowns.CategoryMaps]


#: By data set.
Gallery = dict[int, Pictures]


def assemble(runs: Sequence[Loaded]) -> tuple[Summary, Gallery]:
    """Pool, compare and judge `runs`."""
    described = [
        Run(folder=run.folder, **run.record.model_dump(include=set(Run.model_fields)))
        for run in runs
    ]
    summary = Summary(verdicts=[], notes=[], arms=[], datasets=[], runs=described)
    gallery: Gallery = {}
    for number, group in enumerate(by_data(runs), 1):
        arms = pool(group)
        order = ranked(arms)
        summary.datasets.append(_dataset(number, group, arms))
        summary.verdicts += verdicts(number, arms)
        summary.arms += [_row(number, arm, arms, order) for arm in arms]
        examples = {arm.name: [e for t in arm.on() for e in t.trial.examples] for arm in arms}
        if group[0].record.eigenvectors:  # their magnitudes over ports show nothing
            examples = {}
        gallery[number] = Pictures(
            {name: shown for name, shown in examples.items() if shown},
            {arm.name: maps for arm in arms if (maps := breakdowns.category_maps(arm))},
        )
    summary.notes = [*dict.fromkeys(n for run in runs for n in run.record.notes), *notes(summary)]
    summary.names = glossary.names(summary.arms)
    return summary, gallery


def _dataset(number: int, runs: list[Loaded], arms: list[Arm]) -> Dataset:
    trials = [totals for arm in arms for totals in arm.on()]
    timed = [totals.trial for totals in trials if totals.trial.monitoring]
    seeds = sorted({seed for arm in arms for seed in arm.trials})
    eigenvectors = runs[0].record.eigenvectors
    return Dataset(
        dataset=number,
        domains=list(dict.fromkeys(name for t in trials for name in t.test | t.train)),
        ues=max((len(arm.bits) for arm in arms), default=0),
        seeds=seeds,
        tested_on=runs[0].record.tested_on,
        folders=[run.folder for run in runs],
        timeline_rounds=max((r.round for t in timed for r in t.rounds), default=None),
        metric="sgcs" if eigenvectors else "nmse_db",
        layout=eigenvectors.layout if eigenvectors else None,
        etype2_sgcs=to_sgcs(etype2_db(runs, seeds)),
    )


def _row(dataset: int, arm: Arm, arms: list[Arm], order: list[Arm]) -> ArmSummary:
    trials = arm.on()
    by_seed = {totals.trial.seed: _figures([totals]) for totals in trials}
    rivals = [o for o in order if arm in order and o is not arm and o.bits == arm.bits]
    frozen = [o for o in rivals if o.frozen and arm.starts_as(o)]
    curve, tasks = rate_points(arm, arms), breakdowns.tasks(arm)
    row = ArmSummary(
        dataset=dataset,
        arm=arm.name,
        model=arm.model,
        method=arm.method,
        control=arm.control,
        seeds=list(by_seed),
        bits=mean(arm.bits) if arm.bits else None,
        payload=arm.payload,
        unquantised=arm.unquantised,
        **_figures(trials),
        ci95=_intervals(list(by_seed.values())),
        gain=margin(arm, frozen[0]) if frozen and not arm.frozen else None,
        versus_best=margin(arm, order[0]) if rivals and rivals[0] is order[0] else None,
        saving=next((point.saving for point in curve if {point.bits} == set(arm.bits)), None),
        nmse_db_by_seed={seed: one["nmse_db"] for seed, one in by_seed.items()},
        nmse_db_by_domain=figures.domains_db(totals.test for totals in trials),
        ue_spread=figures.ue_spread(trials),
        nmse_db_over_ues=figures.over_ues_db(trials),
        scored_training_samples=sum(scores.samples for scores in trials[0].train.values()),
        rounds=figures.round_points(trials),
        curve=curve,
        tasks=tasks,
        nmse_db_by_decoder=breakdowns.by_decoder(arm, arms),
        size=breakdowns.size(tasks),
        sum_rates=breakdowns.sum_rates(arm),
        pretraining=breakdowns.pretraining(arm),
        mean_delay_taps=breakdowns.mean_delay_taps(breakdowns.category_maps(arm)),
        events=timelines.events(trials[0].trial) if arm.timed else None,
        final_loss_db_by_seed=timelines.final_losses_db(trials),
    )
    if arm.metric is not SGCS:
        return row
    noise = _intervals([in_sgcs(one) | {"nmse_er_db": None} for one in by_seed.values()])
    changes = {"metric": SGCS.key, "ci95": noise, "nmse_er_db": None, "ue_spread": None}
    return ArmSummary(**in_sgcs(row.model_dump()) | changes)


def _figures(trials: Sequence[Totals]) -> dict[str, Any]:
    return dict(figures.figures(trials)) | dict(timelines.service_figures(trials))


def _intervals(by_seed: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """A total over n seeds has n times the interval of their mean, and a maximum has none."""
    found = {name: ci95(one[name] for one in by_seed) for name in by_seed[0]}
    found |= {name: len(by_seed) * half for name in COUNTS if (half := found[name])}
    return found | {"longest_detection_delay": None}
