"""Replies that are well formed and still wrong: far too large, or against the rest of the fleet.

The tests compare UEs with one another, so they need three replies and an honest majority.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fedcsi.arrays import Arrays
from fedcsi.config import FederationSettings
from fedcsi.federation.aggregation import is_statistic
from fedcsi.federation.method import LASTING, Reply, Round

SUSPECTS = LASTING + "suspects"

_FEWEST = 3
#: How many times the median size a reply of sums, and a change of weights, may have.
_SUMS, _WEIGHTS = 30, 4
#: The median cosine between changes from which the fleet counts as moving one way.
_AGREEMENT = 0.05


def drop_oversized(
    round: Round,
    replies: list[Reply],
    limit: float = _SUMS,
    counted: Callable[[str], bool] = lambda name: True,
) -> list[Reply]:
    """Reject the replies whose arrays of `counted` names are over `limit` times the usual size.

    A UE with many samples may rightly send more, so it must stand out for each sample too.
    """
    sizes = np.array([_norm({n: a for n, a in r.arrays.items() if counted(n)}) for r in replies])
    if np.count_nonzero(sizes) < _FEWEST:
        return replies
    each = sizes / [reply.samples for reply in replies]
    excess = np.minimum(sizes / np.median(sizes[sizes > 0]), each / np.median(each[sizes > 0]))
    return _without(round, replies, excess > limit, "its reply is far larger than the others")


def screen_sums(round: Round, replies: list[Reply], settings: FederationSettings) -> list[Reply]:
    """Reject oversized sums, unless screening is off."""
    return drop_oversized(round, replies) if settings.screen else replies


def drop_deaf(round: Round, replies: list[Reply], deaf: Sequence[bool]) -> list[Reply]:
    """Reject the UEs that hold noise, if they are a minority. If not, channels here look so."""
    marked = np.array(deaf, bool) & (len(deaf) >= _FEWEST and 2 * sum(deaf) < len(deaf))
    return _without(round, replies, marked, "its samples look like white noise")


def screen_changes(round: Round, changes: list[Reply]) -> list[Reply]:
    """Reject changes of a network that are oversized, or that oppose a fleet which agrees.

    Near convergence honest UEs pull against each other. The fleet then does not agree, and nobody
    is accused: a UE that is merely unlike the rest keeps its say. One that was caught stays out
    until it is seen to move with the fleet, and `round.memory` lists it under `SUSPECTS`.
    """
    changes = drop_oversized(round, changes, _WEIGHTS, lambda name: not is_statistic(name))
    changes = drop_oversized(round, changes, 100 * _SUMS, is_statistic)
    if len(changes) < _FEWEST:
        return changes
    common = set.intersection(*(set(change.arrays) for change in changes))
    names = sorted(name for name in common if not is_statistic(name))
    if not names:
        return changes

    def direction(change: Reply) -> np.ndarray:
        flat = np.concatenate([change.arrays[name].ravel() for name in names])
        return flat / max(_norm({"": flat}), 1e-30)

    total = np.asarray(sum(map(direction, changes)))
    cosines = np.array([u @ (total - u) for u in map(direction, changes)]) / (len(changes) - 1)
    usual, ues = np.median(cosines), np.array([change.ue for change in changes])
    suspects = round.memory.get(SUSPECTS, np.empty(0, int))
    opposed = np.isin(ues, suspects)
    if usual > _AGREEMENT:
        opposed = cosines < np.where(opposed, usual / 2, -usual / 2)
    round.memory = round.memory | {SUSPECTS: np.union1d(np.setdiff1d(suspects, ues), ues[opposed])}
    return _without(round, changes, opposed, "its change opposes all the others")


def _norm(arrays: Arrays) -> float:
    return float(np.sqrt(sum(np.square(array, dtype=float).sum() for array in arrays.values())))


def _without(round: Round, replies: list[Reply], bad: np.ndarray, reason: str) -> list[Reply]:
    for index in np.flatnonzero(bad):
        round.reject(replies[index].ue, reason)
    return [reply for reply, out in zip(replies, bad, strict=True) if not out]
