"""What a reader must know to judge the verdicts."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from fedcsi.report.metric import METRICS
from fedcsi.report.recovery import RECOVERED_DB
from fedcsi.report.roles import ATC_METHODS, VOTING
from fedcsi.report.summary import ArmSummary, Dataset, Summary

#: Starts the advice on seeds, for which a sweep has its own.
MORE_SEEDS = "To measure the noise"
#: With fewer training samples, too few are held out for `atc` to vote, at the default share.
_ATC_FEWEST = 60


def notes(summary: Summary) -> Iterator[str]:
    """Yield the notes on the whole report, and then those on each data set."""
    several = len(summary.datasets) > 1
    if several:
        yield (
            f"The runs use {len(summary.datasets)} different data sets. "
            "Arms are ranked only within each."
        )
    if any(verdict.margin and verdict.margin.ci95_db is None for verdict in summary.verdicts):
        advice = (
            f"{MORE_SEEDS}, give every arm the same seeds, three or more: "
            "`fedcsi run ... seeds=0,1,2`"
        )
        if not all(dataset.timeline_rounds for dataset in summary.datasets):
            advice += (
                ", or repeat `fedcsi adapt` with other `--seed` values and report the folders "
                "together"
            )
        yield advice + "."
    for dataset in summary.datasets:
        where = f"Data set {dataset.dataset}: " if several else ""
        yield from (where + note for note in _on_dataset(dataset, summary.arms_of(dataset)))


def _on_dataset(dataset: Dataset, arms: Sequence[ArmSummary]) -> Iterator[str]:
    if dataset.layout:
        yield (
            f"The samples are eigenvectors of {dataset.layout}. "
            "Differences in dB are those of 1 − SGCS."
        )
    if all(METRICS[arm.metric].of(arm) is None for arm in arms):
        yield (
            "No UE was ever present, so there is nothing to score."
            if dataset.timeline_rounds
            else "There are no held-out samples to score. Give `--test` or a `test_file`."
        )
    elif dataset.tested_on == "validation" and not dataset.timeline_rounds:
        yield (
            "Scores are on validation samples held out from the training file. "
            "For test scores, give `--test` or a `test_file`, or use `fedcsi eval`."
        )
    if len({tuple(arm.seeds) for arm in arms}) > 1:
        yield "The arms ran different seeds. Margins use those that both ran."
    for arm in arms:
        yield from validation_change(arm, worse=True)
        if rejected := sum(point.rejected_replies - point.late_replies for point in arm.rounds):
            yield f"UE replies that {arm.arm} left out: {rejected:,}."
        if not dataset.timeline_rounds:
            yield from _on_votes(arm)
    if stuck := [f"{a.unrecovered_stays:,} for {a.arm}" for a in arms if a.unrecovered_stays]:
        yield (
            f"Returns that never came within {RECOVERED_DB:g} dB of the first visit count with "
            f"their whole length, so their mean recovery is a lower bound: {'; '.join(stuck)}."
        )


def validation_change(arm: ArmSummary, *, worse: bool) -> Iterator[str]:
    """Say what adapting did on fixed shards, unless a gain or the final vote says it.

    A change for the `worse` is a caveat, and any other belongs under the table.
    """
    refused = len(arm.final_loss_db_by_seed) == len(arm.seeds)
    if len(arm.rounds) < 2 or arm.gain or arm.events or refused:
        return
    metric = METRICS[arm.metric]
    before, after = (metric.of(arm.rounds[end], "validation_nmse_db") for end in (0, -1))
    if before is not None and after is not None and metric.is_worse(after, before) == worse:
        yield (
            f"Adapting {'worsened' if worse else 'took'} the validation {metric.name} of {arm.arm} "
            f"from {metric.cell(before)} to {metric.text(after)}."
        )


def _on_votes(arm: ArmSummary) -> Iterator[str]:
    losses_db = arm.final_loss_db_by_seed
    if kept := arm.rollbacks - len(losses_db):
        rounds = len(arm.seeds) * sum(point.round > 0 for point in arm.rounds)
        over = f" over {len(arm.seeds)} seeds" * (len(arm.seeds) > 1)
        some = f"kept its model in {kept:,} of {rounds:,} rounds{over}"
        yield f"{arm.arm} {some if kept < rounds else 'did not adapt'}: {_why_kept(arm)}."
    if losses_db:
        share = f" in {len(losses_db)} of {len(arm.seeds)} seeds" * (len(arm.seeds) > 1)
        yield (
            f"The final vote kept the pretrained model for {arm.arm}{share}: the adapted one was "
            f"{fmean(losses_db.values()):.2f} dB worse on held-out samples."
        )


def _why_kept(arm: ArmSummary) -> str:
    if arm.method not in VOTING:
        return "it proposed no new model that could be used"
    why = "the UEs' held-out samples showed no sure gain"
    if arm.method in ATC_METHODS and 0 < arm.scored_training_samples < _ATC_FEWEST:
        why += (
            f". Its vote needs about {_ATC_FEWEST} training samples in all, "
            f"and they had {arm.scored_training_samples}"
        )
    return why
