"""From a trial's sums to figures. Errors are pooled linearly, and decibels appear last."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from fedcsi.records import LATE, RoundResult, Scores, Traffic, Trial
from fedcsi.report.summary import Figures, RoundPoint, Spread


@dataclass(frozen=True, eq=False)
class Totals:
    """A trial with its UEs added up, so that nothing later depends on their number."""

    trial: Trial
    train: dict[str, Scores]
    test: dict[str, Scores]
    traffic: Traffic
    #: Each UE's payload.
    bits: tuple[int, ...]
    #: The mean test error of each UE that has test samples.
    ue_errors: np.ndarray
    #: Test scores by payload, the trial's own included if all its UEs share it.
    curve: dict[int, Scores]


def add_up(trial: Trial) -> Totals:
    """Sum a trial over its UEs."""
    test = _by_key(ue.test for ue in trial.ues)
    bits = tuple(ue.bits for ue in trial.ues)
    curve = {point.bits: point.scores for point in trial.curve}
    if len(set(bits)) == 1:
        curve[bits[0]] = Scores.total(test.values())
    errors = [
        sum(scores.error for scores in ue.test.values()) / samples
        for ue in trial.ues
        if (samples := sum(scores.samples for scores in ue.test.values()))
    ]
    train = _by_key(ue.train for ue in trial.ues)
    traffic = Traffic.total(ue.traffic for ue in trial.ues)
    return Totals(trial, train, test, traffic, bits, np.array(errors), curve)


def nmse_db(trials: Iterable[Totals]) -> float | None:
    """Return the NMSE of all the trials' test samples (HybridCVLNet eq. 30)."""
    return pooled_db(scores for totals in trials for scores in totals.test.values())


def domains_db(parts: Iterable[dict[str, Scores]]) -> dict[str, float]:
    """Return the NMSE of each domain that has samples."""
    found = {name: pooled_db([scores]) for name, scores in _by_key(parts).items()}
    return {name: value for name, value in found.items() if value is not None}


def curve_db(trials: Sequence[Totals]) -> dict[int, float]:
    """Return the test NMSE by ascending payload."""
    payloads = sorted({bits for totals in trials for bits in totals.curve if bits > 0})
    found = {b: pooled_db(t.curve[b] for t in trials if b in t.curve) for b in payloads}
    return {bits: value for bits, value in found.items() if value is not None}


def figures(trials: Sequence[Totals]) -> Figures:
    """Return the figures of one trial, or of several pooled (HybridCVLNet eqs. 30 to 33)."""
    test_db, train_db = domains_db(t.test for t in trials), domains_db(t.train for t in trials)
    test = Scores.total(scores for t in trials for scores in t.test.values())
    train = Scores.total(scores for t in trials for scores in t.train.values())
    worst = [Scores(samples=1, error=t.ue_errors.max()) for t in trials if len(t.ue_errors)]
    after = [t.trial.source_after for t in trials if t.trial.source_after]
    both = [
        (t.trial.source_before.scores, t.trial.source_after.scores)
        for t in trials
        if t.trial.source_before and t.trial.source_after
    ]
    return Figures(
        nmse_db=pooled_db([test]),
        nmse_er_db=finite_mean(test_db.values()),
        rho=finite_mean([test.rho]),
        ggap_db=rise_db([train], [test]),
        ggap_er_db=finite_mean(
            test_db[name] - train_db[name] for name in test_db if name in train_db
        ),
        worst_ue_nmse_db=pooled_db(worst),
        source_nmse_db=pooled_db(source.scores for source in after),
        source_of1=finite_mean(source.of1 for source in after),
        source_cf1=finite_mean(source.cf1 for source in after),
        source_forgetting_db=rise_db([pair[0] for pair in both], [pair[1] for pair in both]),
        seconds=fmean(t.trial.seconds for t in trials),
        **_mean_traffic([t.traffic for t in trials]).model_dump(),
    )


def ue_spread(trials: Sequence[Totals]) -> Spread | None:
    """Return the quantiles of the UEs' NMSE."""
    levels = _percentiles_db(trials, range(0, 101, 25))
    return Spread(**dict(zip(Spread.model_fields, levels, strict=True))) if levels else None


def over_ues_db(trials: Sequence[Totals]) -> dict[str, float]:
    """Rank the UEs of all seeds together. "p5" is the NMSE that 95 % of them beat."""
    percents = {"best": 0, "median": 50, "p5": 95, "worst": 100}
    return dict(zip(percents, _percentiles_db(trials, list(percents.values())), strict=False))


def _percentiles_db(trials: Sequence[Totals], percents: Sequence[int]) -> list[float]:
    errors = np.concatenate([totals.ue_errors for totals in trials])
    if not len(errors) or not np.isfinite(errors).all():
        return []
    levels = [Scores(samples=1, error=error).nmse_db for error in np.percentile(errors, percents)]
    return [level for level in levels if level is not None]


def round_points(trials: Sequence[Totals]) -> list[RoundPoint]:
    """Return each round, pooled over the trials that ran it."""
    rounds: dict[int, list[RoundResult]] = defaultdict(list)
    for totals in trials:
        for result in totals.trial.rounds:
            rounds[result.round].append(result)
    points = []
    for number, results in sorted(rounds.items()):
        traffic = _mean_traffic([result.traffic for result in results])
        point = RoundPoint(
            round=number,
            validation_nmse_db=pooled_db(result.validation for result in results),
            uplink_bytes=traffic.uplink_bytes,
            downlink_bytes=traffic.downlink_bytes,
            seconds=fmean(result.seconds for result in results),
            rejected_replies=sum(len(result.rejected) for result in results),
            late_replies=sum(why == LATE for result in results for why in result.rejected.values()),
            rollbacks=sum(map(rolled_back, results)),
        )
        points.append(point)
    return points


def rolled_back(result: RoundResult) -> bool:
    """Whether a round tried to adapt, and left the model as it was."""
    return result.adapted and not result.promoted


def _by_key(parts: Iterable[dict[str, Scores]]) -> dict[str, Scores]:
    terms = defaultdict(list)
    for part in parts:
        for name, scores in part.items():
            terms[name].append(scores)
    return {name: Scores.total(scores) for name, scores in terms.items()}


def pooled_db(parts: Iterable[Scores]) -> float | None:
    """Return the NMSE of all the samples, or None if it is undefined."""
    return finite_mean([Scores.total(parts).nmse_db])


def rise_db(before: list[Scores], after: list[Scores]) -> float | None:
    """Return the NMSE of `after` less that of `before`."""
    start, end = pooled_db(before), pooled_db(after)
    return None if start is None or end is None else end - start


def finite_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the known values, or None if there is none or one is not finite."""
    known = [value for value in values if value is not None]
    return fmean(known) if known and all(map(math.isfinite, known)) else None


def _mean_traffic(parts: list[Traffic]) -> Traffic:
    return Traffic(**{name: round(total / len(parts)) for name, total in Traffic.total(parts)})
