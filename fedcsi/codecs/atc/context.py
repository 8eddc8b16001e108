"""The context model: the mean and spread of a coefficient, from those coded before it.

Rows are coded outwards from the strongest, alternating sides, and so are the columns of a row.
Everything here is indexed by that rank, from 1. Rank 0 is an empty border. A *grid* is int64
`[row rank, column rank, FIELDS]`; a record holds its coefficient and the running sums up to it,
and never changes once written, so the encoder's search forks a path by copying a few records.

A path between two bins leaks c/(t - τ) into its row and column. The mean is therefore a blend of
*candidates*: neighbours, and regressions on nearby rows and columns. A network that sees only
phase-invariant inputs gives the real weights of the blend.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedcsi.codecs.atc.integer import (
    INPUTS,
    ONE,
    OUTPUT_BITS,
    OUTPUTS,
    RATIO_BITS,
    UNIT,
    UNIT_ENERGY,
    VALUE_LIMIT,
    bit_length,
    blend,
    clip,
    cosine,
    inlined,
    kernel,
    level,
    log2,
    perceptron,
    ratio,
    scale,
)

# A record. Complex fields take two places. The sums along its row start at ROW, and those along
# its column at COLUMN.
VALUE, ENERGY, MEAN, SURPRISE, ODDS, SPREAD, SIZE, QUIET, INDEX, STATE, CODED = (
    0, 2, 3, 5, 6, 7, 8, 9, 10, 12, 13,
)  # fmt: skip
ROW, COLUMN, FIELDS = 14, 25, 36
# Sums along a line. NEAR_* decay with distance; TOTAL and WITH_FIRST do not.
NEAR_ENERGY, NEAR_SURPRISE, NEAR_VALUE, NEAR_WITH_INNER, NEAR_WITH_SECOND, TOTAL, WITH_FIRST = (
    0, 1, 2, 4, 6, 8, 9,
)  # fmt: skip
# Columns of an axis table: the ranks of a line's neighbours, and where the line lies. INNER, SECOND
# and THIRD lie towards the first line and are 0 unless coded earlier; OUTER and BEYOND lie away.
INNER, SECOND, THIRD, OUTER, BEYOND, DISTANCE, BEFORE, PLACE = range(8)
# Network outputs: the blend, the log-odds of a non-zero index, and two log-variances.
CANDIDATES, ODDS_OUTPUT, SPREAD_OUTPUT, SIZE_OUTPUT = 21, 21, 22, 23
QUIET_ODDS = -3 * ONE


class Frame(NamedTuple):
    """What the header of a report fixes for all its coefficients."""

    rows: np.ndarray  # `axis` table
    columns: np.ndarray  # `axis` table
    priors: np.ndarray  # int16 [row rank, column rank, 2]: expected levels at a step of 1
    energy: int  # of the whole unit-energy sample, in fixed point
    learned: int  # 1 if the delay basis is a learned one


@lru_cache(maxsize=1024)
def axis(length: int, first: int) -> np.ndarray:
    """Return the uint16 `[length + 1, 8]` table of an axis that is coded outwards from `first`."""
    places = sorted(range(length), key=lambda place: (abs(place - first), place < first))
    ranks = {place: rank for rank, place in enumerate(places, 1)}
    table = np.zeros((length + 1, 8), np.uint16)
    for place, rank in ranks.items():
        side = 1 if place >= first else -1
        inner = [ranks.get(place - side * distance, 0) for distance in (1, 2, 3)]
        table[rank, :OUTER] = [other if other < rank else 0 for other in inner]
        table[rank, OUTER:DISTANCE] = [ranks.get(place + side * distance, 0) for distance in (1, 2)]
        table[rank, DISTANCE:] = abs(place - first), place < first, place
    return table


@inlined
def put(candidates: np.ndarray, slot: int, value: tuple[int, int]) -> int:
    """Store a complex candidate and return its energy."""
    candidates[0, slot], candidates[1, slot] = value
    return value[0] * value[0] + value[1] * value[1]


@inlined
def pair(record: np.ndarray, field: int) -> tuple[int, int]:
    """Read a complex field."""
    return record[field], record[field + 1]


@inlined
def agreement(a: tuple[int, int], b: tuple[int, int]) -> int:
    """Return the `cosine` of two complex values."""
    return cosine(a[0] * b[0] + a[1] * b[1], a[0] * a[0] + a[1] * a[1], b[0] * b[0] + b[1] * b[1])


@inlined
def _regress_on_two(
    own: np.ndarray, inner: np.ndarray, second: np.ndarray, sums: int
) -> tuple[tuple[int, int], tuple[int, int]]:
    """Solve the ridge regression of a line on the two before it, from their sums so far."""
    g11 = inner[sums + NEAR_ENERGY] + UNIT_ENERGY
    g22 = second[sums + NEAR_ENERGY] + UNIT_ENERGY
    shift = max(bit_length(g11 + g22 + own[sums + NEAR_ENERGY]) - 24, 0)
    g11, g22 = (g11 >> shift) + 1, (g22 >> shift) + 1
    g_re, g_im = inner[sums + NEAR_WITH_INNER] >> shift, inner[sums + NEAR_WITH_INNER + 1] >> shift
    a_re, a_im = own[sums + NEAR_WITH_INNER] >> shift, own[sums + NEAR_WITH_INNER + 1] >> shift
    b_re, b_im = own[sums + NEAR_WITH_SECOND] >> shift, own[sums + NEAR_WITH_SECOND + 1] >> shift
    determinant = max(g11 * g22 - g_re * g_re - g_im * g_im, 0)
    return (
        ratio(
            a_re * g22 - b_re * g_re - b_im * g_im,
            a_im * g22 - b_im * g_re + b_re * g_im,
            determinant,
        ),
        ratio(
            b_re * g11 - a_re * g_re + a_im * g_im,
            b_im * g11 - a_im * g_re - a_re * g_im,
            determinant,
        ),
    )


@inlined
def _describe_axis(
    grid: np.ndarray,
    lines: np.ndarray,
    along: np.ndarray,
    line: int,
    place: int,
    sums: int,
    inputs: np.ndarray,
    candidates: np.ndarray,
    slot: int,
) -> tuple[int, int]:
    """Write 23 inputs and 9 candidates from the lines before `line`; return the slope on the last.

    Lines are rows if `sums` is ROW, and columns if it is COLUMN.
    """

    def at(line: int, place: int) -> np.ndarray:
        i, j = (line, place) if sums == ROW else (place, line)
        return grid[np.uint32(i), np.uint32(j)]  # unsigned indices skip the test for negative ones

    one, two, back = lines[line, INNER], lines[line, SECOND], along[place, INNER]
    inner, second = at(one, place), at(two, place)
    third, previous = at(lines[line, THIRD], place), at(line - 1, place)
    first_line = min(line - 1, 1)
    first, own, so_far = at(first_line, place), at(line, back), at(line, place - 1)
    diagonal = at(one, back)
    across = ROW + COLUMN - sums

    cross = pair(own, sums + NEAR_WITH_INNER)
    slope = ratio(cross[0], cross[1], diagonal[sums + NEAR_ENERGY])
    cross = pair(so_far, sums + WITH_FIRST)
    first_total = at(first_line, place - 1)[sums + TOTAL]
    first_slope = ratio(cross[0], cross[1], first_total)
    near, far = _regress_on_two(own, diagonal, at(two, back), sums)
    x1, x2 = pair(inner, VALUE), pair(second, VALUE)
    part1, part2 = scale(near, x1[0], x1[1]), scale(far, x2[0], x2[1])
    from_two = part1[0] + part2[0], part1[1] + part2[1]
    from_first = scale(first_slope, first[VALUE], first[VALUE + 1])
    leak = inner[across + NEAR_VALUE] >> 1, inner[across + NEAR_VALUE + 1] >> 1

    put(candidates, slot, x1)
    put(candidates, slot + 1, x2)
    put(candidates, slot + 2, pair(third, VALUE))
    put(candidates, slot + 3, pair(previous, VALUE))
    put(candidates, slot + 4, scale((slope[0], 0), x1[0], x1[1]))
    put(candidates, slot + 5, scale((0, slope[1]), x1[0], x1[1]))
    inputs[0] = level(put(candidates, slot + 6, from_two))
    inputs[1] = level(put(candidates, slot + 7, from_first))
    inputs[2] = level(put(candidates, slot + 8, leak))
    inputs[3] = level(inner[ENERGY])
    inputs[4] = level(second[ENERGY])
    inputs[5] = level(previous[ENERGY])
    inputs[6] = level(inner[SURPRISE])
    inputs[7] = inner[SPREAD] >> 2
    inputs[8] = level(own[sums + NEAR_ENERGY])
    inputs[9] = level(own[sums + NEAR_SURPRISE])
    inputs[10] = level(diagonal[sums + NEAR_ENERGY])
    inputs[11] = level(so_far[sums + TOTAL])
    inputs[12] = level(at(one, place - 1)[sums + TOTAL])
    inputs[13] = slope[0] >> (RATIO_BITS - 8)
    inputs[14] = abs(slope[1]) >> (RATIO_BITS - 8)
    explained = (slope[0] * own[sums + NEAR_WITH_INNER]) >> RATIO_BITS
    explained += (slope[1] * own[sums + NEAR_WITH_INNER + 1]) >> RATIO_BITS
    inputs[15] = level(max(own[sums + NEAR_ENERGY] - explained, 0))
    explained = (first_slope[0] * cross[0] + first_slope[1] * cross[1]) >> RATIO_BITS
    inputs[16] = level(max(so_far[sums + TOTAL] - explained, 0))
    inputs[17] = agreement(x1, x2)
    inputs[18] = agreement(x1, from_two)
    inputs[19] = agreement(from_first, from_two)
    inputs[20] = log2(lines[line, DISTANCE] + 1) * 2 - ONE
    inputs[21] = ONE * lines[line, BEFORE]
    inputs[22] = agreement(x2, pair(third, VALUE))
    return slope


@kernel
def describe(
    grid: np.ndarray, frame: Frame, i: int, j: int, inputs: np.ndarray, candidates: np.ndarray
) -> None:
    """Write the network's int16 `[INPUTS]` and the int64 `[2, CANDIDATES]` of position (i, j)."""
    rows, columns, i, j = frame.rows, frame.columns, max(i, 1), max(j, 1)
    down = _describe_axis(grid, rows, columns, i, j, ROW, inputs, candidates, 0)
    right = _describe_axis(grid, columns, rows, j, i, COLUMN, inputs[23:], candidates, 9)
    up, left = rows[i, INNER], columns[j, INNER]
    diagonal, ahead = grid[up, left], grid[up, columns[j, OUTER]]
    corner = scale(down, diagonal[VALUE], diagonal[VALUE + 1])
    put(candidates, 18, pair(diagonal, VALUE))
    put(candidates, 19, pair(ahead, VALUE))
    put(candidates, 20, scale(right, corner[0], corner[1]))
    whole = level(frame.energy)
    inputs[46] = level(diagonal[ENERGY])
    inputs[47] = level(ahead[ENERGY])
    inputs[48] = level(grid[up, columns[j, BEYOND], ENERGY])
    inputs[49] = level(ahead[COLUMN + NEAR_ENERGY])
    inputs[50] = level(ahead[COLUMN + NEAR_SURPRISE])
    inputs[51] = level(grid[up, len(columns) - 1, ROW + TOTAL])
    inputs[52] = level(max(frame.energy - _energy_before(grid, i, j), 0)) - ONE
    inputs[53] = whole - 2 * ONE
    inputs[54] = max(frame.priors[i, j, 0] + whole, -2 * ONE)
    inputs[55] = max(frame.priors[i, j, 1] + whole, -2 * ONE)
    inputs[56] = frame.learned * ONE
    inputs[57] = log2(rows[i, PLACE] + 1) - ONE
    inputs[58] = ONE if i == 1 else 0
    inputs[59] = ONE if j == 1 else 0
    inputs[60] = agreement(pair(grid[up, j], VALUE), pair(ahead, VALUE))
    inputs[61] = agreement(
        (candidates[0, 6], candidates[1, 6]), (candidates[0, 15], candidates[1, 15])
    )
    inputs[62] = level(grid[min(i - 1, 1), j, ENERGY])
    inputs[63] = level(grid[i, min(j - 1, 1), ENERGY])


@inlined
def _energy_before(grid: np.ndarray, i: int, j: int) -> int:
    return grid[i, j - 1, CODED] if j > 1 else grid[i - 1, grid.shape[1] - 1, CODED]


class Scratch(NamedTuple):
    """Buffers for one run of a network."""

    inputs: np.ndarray
    candidates: np.ndarray
    outputs: np.ndarray


def new_scratch() -> Scratch:
    """Allocate a `Scratch`."""
    return Scratch(
        np.zeros(INPUTS, np.int16), np.zeros((2, OUTPUTS), np.int64), np.zeros(OUTPUTS, np.int32)
    )


@inlined
def predict(
    grid: np.ndarray,
    frame: Frame,
    i: int,
    j: int,
    network: tuple[np.ndarray, np.ndarray],
    scratch: Scratch,
) -> None:
    """Write the MEAN, ODDS, SPREAD, SIZE and QUIET of position (i, j).

    Where both inner neighbours were expected to be zero and were, three positions in four take
    over their forecast and skip the network.
    """
    record = grid[i, j]
    up_row = frame.rows[i, INNER]
    up, left = grid[up_row, j], grid[i, frame.columns[j, INNER]]
    nearby = up[ENERGY] + left[ENERGY] + grid[up_row, frame.columns[j, OUTER], ENERGY]
    if (
        max(up[ODDS], left[ODDS]) < QUIET_ODDS
        and nearby < UNIT_ENERGY // 8
        and ((i >> 1) + (j >> 1)) & 3
    ):
        record[MEAN] = record[MEAN + 1] = 0
        for field in (ODDS, SPREAD, SIZE):
            record[field] = (up[field] + left[field]) >> 1
        record[QUIET] = 1
        return
    inputs, candidates, outputs = scratch
    describe(grid, frame, i, j, inputs, candidates)
    perceptron(network[0], network[1], inputs, outputs)
    record[MEAN], record[MEAN + 1] = blend(outputs, candidates, CANDIDATES)
    record[ODDS] = clip(outputs[ODDS_OUTPUT] >> (OUTPUT_BITS - 10), 16 * ONE)
    record[SPREAD] = clip(outputs[SPREAD_OUTPUT] >> (OUTPUT_BITS - 10), 24 * ONE)
    record[SIZE] = clip(outputs[SIZE_OUTPUT] >> (OUTPUT_BITS - 10), 24 * ONE)
    record[QUIET] = 0


@inlined
def _accumulate(
    record: np.ndarray,
    back: np.ndarray,
    previous: np.ndarray,
    inner: np.ndarray,
    second: np.ndarray,
    first: np.ndarray,
    sums: int,
    memory: int,
) -> None:
    """Extend the sums along a line, where the NEAR ones lose 2^-`memory` of themselves."""
    for field in range(sums, sums + TOTAL):
        record[field] = back[field] - (back[field] >> memory)
    for field in range(sums + TOTAL, sums + WITH_FIRST + 2):
        record[field] = previous[field]
    record[sums + NEAR_SURPRISE] += record[SURPRISE]
    if record[ENERGY] == 0:
        return
    re, im = pair(record, VALUE)
    record[sums + NEAR_ENERGY] += record[ENERGY]
    record[sums + TOTAL] += record[ENERGY]
    record[sums + NEAR_VALUE] += re
    record[sums + NEAR_VALUE + 1] += im
    _correlate(record, sums + NEAR_WITH_INNER, inner)
    _correlate(record, sums + NEAR_WITH_SECOND, second)
    _correlate(record, sums + WITH_FIRST, first)


@inlined
def _correlate(record: np.ndarray, field: int, other: np.ndarray) -> None:
    record[field] += record[VALUE] * other[VALUE] + record[VALUE + 1] * other[VALUE + 1]
    record[field + 1] += record[VALUE + 1] * other[VALUE] - record[VALUE] * other[VALUE + 1]


@inlined
def settle(grid: np.ndarray, frame: Frame, i: int, j: int, steps_re: int, steps_im: int) -> None:
    """Complete the record of (i, j), whose value is its mean plus the given numbers of steps."""
    record, rows, columns = grid[i, j], frame.rows, frame.columns
    re = clip(record[MEAN] + steps_re * UNIT, VALUE_LIMIT)
    im = clip(record[MEAN + 1] + steps_im * UNIT, VALUE_LIMIT)
    record[VALUE], record[VALUE + 1], record[ENERGY] = re, im, re * re + im * im
    re, im = re - record[MEAN], im - record[MEAN + 1]
    record[SURPRISE] = re * re + im * im
    record[CODED] = min(_energy_before(grid, i, j) + record[ENERGY], frame.energy)
    up, left = grid[rows[i, INNER], j], grid[i, columns[j, INNER]]
    second, first = grid[rows[i, SECOND], j], grid[min(i - 1, 1), j]
    _accumulate(record, left, grid[i, j - 1], up, second, first, ROW, 3)
    second, first = grid[i, columns[j, SECOND]], grid[i, min(j - 1, 1)]
    _accumulate(record, up, grid[i - 1, j], left, second, first, COLUMN, 3)
