"""An arm's figures of monitoring, safe updates and recovery, and its course round by round."""

from collections import defaultdict
from collections.abc import Sequence

from fedcsi.records import Served, Trial
from fedcsi.report.figures import Totals, finite_mean, over_ues_db, pooled_db, rolled_back
from fedcsi.report.recovery import forgetting_db, joined, recoveries
from fedcsi.report.summary import Course, Events, ServiceFigures


def service_figures(trials: Sequence[Totals]) -> ServiceFigures:
    """Return the figures of one trial, or of several pooled. Fixed shards have only two."""
    logs = [events(totals.trial) for totals in trials]
    rollbacks, tail = sum(len(log.rollbacks) for log in logs), over_ues_db(trials).get("p5")
    monitors = [totals.trial.monitoring for totals in trials if totals.trial.monitoring]
    if not monitors:
        return ServiceFigures(rollbacks=rollbacks, p5_ue_nmse_db=tail)
    delays = [delay for monitor in monitors for delay in monitor.delays]
    served = sum((own for t in trials for r in t.trial.rounds for own in r.served), Served())
    reports, promotions = served.scores.samples, sum(len(log.promotions) for log in logs)
    changes = [change for totals in trials for change in recoveries(totals.trial)]
    return ServiceFigures(
        p5_ue_nmse_db=tail,
        model_nmse_db=pooled_db([served.model]),
        fallback_share=served.fallbacks / reports if reports else None,
        lost_share=served.lost / reports if reports else None,
        detection_delay=finite_mean(delays),
        longest_detection_delay=max(delays, default=None),
        missed_changes=sum(monitor.missed for monitor in monitors),
        false_alarms=sum(monitor.false_alarms for monitor in monitors),
        stationary_samples=sum(monitor.stationary_samples for monitor in monitors),
        adaptations=(promotions + rollbacks) / len(trials),
        promotions=promotions,
        rollbacks=rollbacks,
        recalls=sum(len(log.recalls) for log in logs),
        recovery_rounds=finite_mean(change.rounds for change in changes if not change.returned),
        return_recovery_rounds=finite_mean(change.rounds for change in changes if change.returned),
        unrecovered_stays=sum(not change.reached for change in changes),
        forgetting_db=finite_mean(db for totals in trials for db in forgetting_db(totals.trial)),
    )


def events(trial: Trial) -> Events:
    """Return the rounds in which something happened. Round 0 only describes the start."""
    rounds = [result for result in trial.rounds if result.round]
    return Events(
        seed=trial.seed,
        alarms=[result.round for result in rounds if result.alarms],
        promotions=[result.round for result in rounds if result.adapted and result.promoted],
        rollbacks=[result.round for result in rounds if rolled_back(result)],
        recalls=[result.round for result in rounds if result.recalled],
    )


def course(trials: Sequence[Totals], group: int) -> Course | None:
    """Return a group's NMSE in each round, pooled over the trials; None on fixed shards."""
    first = trials[0].trial
    if first.monitoring is None:
        return None
    stays = joined(first.tasks[group].stays)
    served: dict[int, Served] = defaultdict(Served)
    for result in (result for totals in trials for result in totals.trial.rounds if result.served):
        served[result.round] += result.served[group]
    rounds = [served[number] for number in range(1, stays[-1].last_round + 1)]
    return Course(
        stays=stays,
        nmse_db=[pooled_db([own.scores]) for own in rounds],
        model_nmse_db=[pooled_db([own.model]) for own in rounds],
    )


def final_losses_db(trials: Sequence[Totals]) -> dict[int, float]:
    """Return, by seed, how much worse a result on fixed shards was that the final vote refused."""
    return {
        totals.trial.seed: -last.gain_db
        for totals in trials
        for last in totals.trial.rounds[-1:]
        if totals.trial.monitoring is None and not last.promoted
        if last.gain_db is not None and last.gain_db < 0
    }
