"""Bits saved at equal quality."""

import itertools
from collections.abc import Sequence
from typing import Literal

from fedcsi.report.figures import curve_db
from fedcsi.report.metric import SGCS
from fedcsi.report.pooling import Arm, etype2_db
from fedcsi.report.roles import BASELINES, ETYPE2, ETYPE2_MODELS
from fedcsi.report.summary import RatePoint, Saving

#: A bound this near the payload only says that one report has a few more flag bits than the other.
_NEAR_SHARE = 0.05

Bound = Literal["at least", "at most"] | None


def bits_needed(curve: dict[int, float], nmse_db: float) -> tuple[float, Bound]:
    """Return the fewest bits at which `curve`, NMSE by ascending bits, reaches `nmse_db`.

    NMSE is linear in log bits between points. Beyond the ends, the end's bits are a bound. So
    are those of a lone point.
    """
    points = list(curve.items())
    if points[0][1] <= nmse_db:
        return points[0][0], None if points[0][1] == nmse_db and points[1:] else "at most"
    for (fewer, worse_db), (more, better_db) in itertools.pairwise(points):
        if better_db <= nmse_db:
            return fewer * (more / fewer) ** ((worse_db - nmse_db) / (worse_db - better_db)), None
    return points[-1][0], "at least"


def rate_points(arm: Arm, arms: Sequence[Arm]) -> list[RatePoint]:
    """Return the curve of `arm`, with its savings over the other models among `arms`.

    The references are the baselines if there are any. Each meets `arm` on the seeds they share.
    On eigenvectors the one reference is eType II.
    """
    baselines = [other for other in arms if other.is_among(BASELINES)]
    curves = {}
    for other in [] if arm.metric is SGCS else baselines or arms:
        if not arm.starts_as(other):
            seeds = arm.shared_seeds(other)
            curves[other.name] = curve_db(arm.on(seeds)), curve_db(other.on(seeds))
    if arm.metric is SGCS and not arm.is_among(ETYPE2_MODELS):
        runs = [run for other in arms for run, _ in other.recorded]
        curves[ETYPE2] = curve_db(arm.on()), etype2_db(runs, list(arm.trials))
    points = []
    for bits, nmse_db in curve_db(arm.on()).items():
        needs = {
            name: bits_needed(theirs, own[bits])
            for name, (own, theirs) in curves.items()
            if theirs and bits in own
        }
        points.append(RatePoint(bits=bits, nmse_db=nmse_db, saving=_saving(bits, needs)))
    return points


def _saving(bits: int, needs: dict[str, tuple[float, Bound]]) -> Saving | None:
    """Compare with the reference that needs least. A bound that shows nothing gives None."""
    # A reference that may need fewer bits than it was measured at leaves only an upper bound.
    capped = any(bound == "at most" for _, bound in needs.values())
    usable = {name: need for name, need in needs.items() if not (capped and need[1] == "at least")}
    if not usable:
        return None
    name = min(usable, key=lambda name: (usable[name][0], usable[name][1] is not None))
    needed = usable[name][0]
    bound: Bound = "at most" if capped else usable[name][1]
    share = 1 - bits / needed
    if bound and (share if bound == "at least" else -share) < _NEAR_SHARE:
        return None
    return Saving(against=name, reference_bits=needed, share=share, bound=bound)
