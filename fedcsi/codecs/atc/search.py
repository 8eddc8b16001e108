"""The encoder's search for indices: a beam over the trellis, each path with its own context.

A path's score is its squared error plus a price for each bit. The search is therefore a
rate-distortion optimised quantiser that also sees what an index does to later predictions.
"""

from typing import NamedTuple

import numpy as np

from fedcsi.codecs.atc.context import FIELDS, INDEX, MEAN, STATE, Frame, Scratch, predict, settle
from fedcsi.codecs.atc.integer import UNIT, UNIT_ENERGY, clip, inlined, kernel
from fedcsi.codecs.atc.symbols import (
    BIT,
    INDEX_LIMIT,
    Table,
    advance,
    flag_context,
    follow,
    index_cost,
    quantiser,
    steps,
    token_context,
)

PRICE = 0.31  # of a bit, in Δ²: the slope of this quantiser's error against its rate
PRUNING = 1.5  # paths that trail the best by this many Δ² are dropped
# When the plan needs x times the bits that are left, the price is PRICE·x², within these factors.
CHEAPEST, DEAREST = 0.4, 6.0
SLACK = 8 * BIT  # added to both, so that the last few bits do not swing the price
# Columns of a path: its totals, the choice that made it, and which grid is its own.
SCORE, ERROR, COST, NEXT_STATE, PARENT, FIRST, SECOND, SLOT = range(8)
Path = tuple[int, int, int, int, int, int, int]


class Beam(NamedTuple):
    """Working memory for a beam of up to `width` paths."""

    grids: np.ndarray  # int64 [width, rows + 1, columns + 1, FIELDS]
    flat: np.ndarray  # the same memory, as [width, values]
    paths: np.ndarray  # int64 [2, width + 1, 8]: the living paths and their successors
    forks: np.ndarray  # int64 [width, width]: the first record in which two grids may differ


def beam(width: int, shape: tuple[int, int]) -> Beam:
    """Allocate a `Beam`."""
    grids = np.zeros((width, shape[0] + 1, shape[1] + 1, FIELDS), np.int64)
    paths, forks = np.zeros((2, width + 1, 8), np.int64), np.zeros((width, width), np.int64)
    return Beam(grids, grids.reshape(width, -1), paths, forks)


@kernel
def search(
    target: np.ndarray,
    frame: Frame,
    network: tuple[np.ndarray, np.ndarray],
    flags: Table,
    tokens: Table,
    budget: int,
    plan: np.ndarray,
    spent: np.ndarray,
    width: int,
    memory: Beam,
    scratch: Scratch,
) -> tuple[int, float]:
    """Choose the indices with the best score among those that cost at most `budget` `BIT`s.

    `target` is complex64 `[row rank - 1, column rank - 1]`, in steps. `plan[n]`, unless empty, is
    the cost expected from coefficient n on; the price follows it so as to end on the budget.
    `spent[n]` receives the cost before coefficient n, and `spent[-1]` the whole. Returns the
    winner's place in `memory.grids`, and its squared error in Δ².
    """
    paths, best = memory.paths[0], memory.paths[1]
    for column in range(SLOT + 1):
        paths[0, column] = 0
    for slot in range(len(memory.forks)):
        for other in range(len(memory.forks)):
            memory.forks[slot, other] = 0
    alive, price, position = 1, int(PRICE * UNIT_ENERGY), 0
    for i in range(1, target.shape[0] + 1):
        for j in range(1, target.shape[1] + 1):
            spent[position] = paths[0, COST]
            if len(plan) and position & 7 == 0:
                pressure = (plan[position] + SLACK) / (budget - paths[0, COST] + SLACK)
                price = int(PRICE * UNIT_ENERGY * min(max(pressure**2, CHEAPEST), DEAREST))
            value, count = target[i - 1, j - 1] * UNIT, 0
            re, im = int(np.rint(value.real)), int(np.rint(value.imag))
            for parent in range(alive):
                grid = memory.grids[np.uint32(paths[parent, SLOT])]
                predict(grid, frame, i, j, network, scratch)
                count = _extend(
                    paths,
                    parent,
                    grid[i, j],
                    re,
                    im,
                    flags,
                    tokens,
                    budget,
                    price,
                    best,
                    count,
                    width,
                )
            while best[count - 1, SCORE] > best[0, SCORE] + int(PRUNING * UNIT_ENERGY):
                count -= 1
            _branch(memory, paths, best, count, i * (target.shape[1] + 1) + j)
            for child in range(count):
                grid = memory.grids[np.uint32(best[child, SLOT])]
                record, state = grid[i, j], paths[np.uint32(best[child, PARENT]), NEXT_STATE]
                first, second = best[child, FIRST], best[child, SECOND]
                record[INDEX], record[INDEX + 1], record[STATE] = first, second, state
                re, im, _ = follow(record, state, first, second)
                settle(grid, frame, i, j, re, im)
            paths, best, alive, position = best, paths, count, position + 1
    winner = 0
    for other in range(alive if len(plan) else 0):  # bits left over are worth nothing
        if paths[other, ERROR] < paths[winner, ERROR]:
            winner = other
    spent[-1] = paths[winner, COST]
    return paths[winner, SLOT], paths[winner, ERROR] / UNIT_ENERGY


@inlined
def _extend(
    paths: np.ndarray,
    parent: int,
    record: np.ndarray,
    re: int,
    im: int,
    flags: Table,
    tokens: Table,
    budget: int,
    price: int,
    best: np.ndarray,
    count: int,
    width: int,
) -> int:
    """Offer a path's continuations: zero, and the four pairs of indices around the residual."""
    error, cost, state = paths[parent, ERROR], paths[parent, COST], paths[parent, NEXT_STATE]
    re, im = re - record[MEAN], im - record[MEAN + 1]
    costs = flags.costs[np.uint32(flag_context(record, state))]
    zero, some = cost + costs[0], cost + costs[1]
    exhausted = zero > budget
    zero, total = cost if exhausted else zero, error + re * re + im * im
    score = total + price * zero // BIT
    after = follow(record, state, 0, 0)[2]
    count = _offer(best, count, width, (score, total, zero, after, parent, 0, 0))
    if exhausted or error + price * (some + BIT) // BIT > score:
        return count
    odd = quantiser(record, state)
    context, shift = token_context(record, state, 0, 0)
    for up in range(2):
        first = _neighbour(re, odd, up)
        half_error = error + (re - UNIT * steps(first, odd)) ** 2
        half_cost = some + index_cost(tokens, context, shift, first)
        middle = advance(state, first)
        next_odd, next_context = (
            quantiser(record, middle),
            token_context(record, middle, first, 1)[0],
        )
        for next_up in range(2):
            second = _neighbour(im, next_odd, next_up)
            full = half_cost + index_cost(tokens, next_context, shift, second)
            if full <= budget and (first or second):
                total = half_error + (im - UNIT * steps(second, next_odd)) ** 2
                score, after = total + price * full // BIT, advance(middle, second)
                count = _offer(
                    best, count, width, (score, total, full, after, parent, first, second)
                )
    return count


@inlined
def _neighbour(residual: int, odd: int, up: int) -> int:
    """Return the index just below `residual` in magnitude, or with `up` the one just above."""
    size = (abs(residual) + odd * UNIT) // (2 * UNIT) + up
    return clip(size if residual > 0 else -size, INDEX_LIMIT)


@inlined
def _offer(best: np.ndarray, count: int, width: int, path: Path) -> int:
    """Insert `path` among the `count` best, which stay sorted with one for each trellis state."""
    if count == width and path[SCORE] >= best[np.uint32(count - 1), SCORE]:
        return count
    if count and path[SCORE] > best[0, SCORE] + int(PRUNING * UNIT_ENERGY):
        return count
    place = count
    for other in range(count):
        if best[other, NEXT_STATE] == path[NEXT_STATE]:
            if best[other, SCORE] <= path[SCORE]:
                return count
            place = other
    if place == count:
        count = min(count + 1, width)
    while place > 0 and best[place - 1, SCORE] > path[SCORE]:
        for column in range(SLOT):
            best[place, column] = best[place - 1, column]
        place -= 1
    for column in range(SLOT):
        best[np.uint32(place), column] = path[column]
    return count


@inlined
def _branch(memory: Beam, paths: np.ndarray, best: np.ndarray, count: int, end: int) -> None:
    """Give each new path a grid: its parent's if it is the first child, or else a copy."""
    taken = waiting = 0  # sets of slots and of children, as bits
    for child in range(count):
        best[child, SLOT] = slot = paths[np.uint32(best[child, PARENT]), SLOT]
        waiting |= (taken >> slot & 1) << child
        taken |= 1 << slot
    for child in range(count if waiting else 0):
        if waiting >> child & 1:
            parent, free = best[child, SLOT], -1
            shared = memory.forks[parent]
            for slot in range(len(shared)):
                if not taken >> slot & 1 and (free < 0 or shared[slot] > shared[free]):
                    free = slot
            _fork(memory, parent, free, end)
            best[child, SLOT], taken = free, taken | 1 << free


@inlined
def _fork(memory: Beam, parent: int, child: int, end: int) -> None:
    """Make grid `child` equal to grid `parent` up to record `end`."""
    forks = memory.forks
    start, stop = forks[parent, child] * FIELDS, (end + 1) * FIELDS
    source, target = memory.flat[parent][start:stop], memory.flat[child][start:stop]
    for place in range(len(source)):
        target[place] = source[place]
    for other in range(len(forks)):
        forks[child, other] = forks[other, child] = forks[parent, other]
    forks[child, parent] = forks[parent, child] = end
