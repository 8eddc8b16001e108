"""Intervals over seeds, and the order of arms."""

import math
from collections.abc import Iterable
from functools import cmp_to_key
from statistics import fmean, stdev

from scipy.special import stdtrit

from fedcsi.report.figures import Totals, nmse_db
from fedcsi.report.pooling import Arm
from fedcsi.report.summary import Margin


def ci95(values: Iterable[float | None]) -> float | None:
    """Return t(0.975, n − 1)·s/√n for the n known `values`, or None if n < 2."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    if len(known) < 2:
        return None
    return float(stdtrit(len(known) - 1, 0.975)) * stdev(known) / math.sqrt(len(known))


def margin(arm: Arm, other: Arm) -> Margin:
    """Return by how much `arm` beats `other`, seed by seed. Both must have a score."""
    seeds = arm.shared_seeds(other)
    leads = [_lead_db(arm.on([seed]), other.on([seed])) for seed in seeds]
    mean_db = fmean(leads) if leads else _lead_db(arm.on(), other.on())
    noise_db = ci95(leads)
    return Margin(
        against=other.name,
        mean_db=mean_db,
        ci95_db=noise_db,
        paired_seeds=len(seeds),
        exceeds_noise=None if noise_db is None else abs(mean_db) > noise_db,
    )


def ranked(arms: Iterable[Arm]) -> list[Arm]:
    """Return the arms that have a score, best first by their margins."""

    def compare(first: Arm, second: Arm) -> int:
        lead_db = margin(first, second).mean_db
        return (lead_db < 0) - (lead_db > 0)

    return sorted((arm for arm in arms if nmse_db(arm.on()) is not None), key=cmp_to_key(compare))


def _lead_db(trials: list[Totals], others: list[Totals]) -> float:
    own, theirs = nmse_db(trials), nmse_db(others)
    assert own is not None and theirs is not None
    return theirs - own
