"""The gNB's post-filter: each coefficient's expected error, from all those around it.

It works as the context model does, with a network that weighs candidates, but it looks in every
direction, and nothing that it computes feeds the entropy coder.
"""

import numpy as np

from fedcsi.codecs.atc.context import (
    BEFORE,
    COLUMN,
    DISTANCE,
    ENERGY,
    MEAN,
    ODDS,
    PLACE,
    ROW,
    SPREAD,
    SURPRISE,
    TOTAL,
    VALUE,
    Frame,
    Scratch,
    agreement,
    pair,
    put,
)
from fedcsi.codecs.atc.integer import (
    ONE,
    OUTPUTS,
    RATIO_BITS,
    UNIT,
    UNIT_ENERGY,
    blend,
    clip,
    inlined,
    kernel,
    level,
    log2,
    perceptron,
    ratio,
    scale,
)

MARGIN = 4
# A cell of the picture. Complex fields take two places.
CODED_VALUE, CODED_ENERGY, RESIDUAL, FORECAST, FROM_ROWS, FROM_COLUMNS, CELL = 0, 2, 3, 5, 6, 8, 10
RIDGE = 24  # in Δ²


def picture(grid: np.ndarray, frame: Frame) -> np.ndarray:
    """Return a coded grid in its natural order, as int64 `[delay, angle, CELL]` with a margin."""
    delays, angles = grid.shape[0] - 1, grid.shape[1] - 1
    cells = np.zeros((delays + 2 * MARGIN, angles + 2 * MARGIN, CELL), np.int64)
    values = np.empty((delays, angles), np.complex128)
    _arrange(grid, frame, cells, values)
    inside = cells[MARGIN:-MARGIN, MARGIN:-MARGIN]
    for field, guess in (
        (FROM_ROWS, _from_other_rows(values)),
        (FROM_COLUMNS, _from_other_rows(values.T).T),
    ):
        inside[..., field], inside[..., field + 1] = guess.real, guess.imag
    return cells


def _from_other_rows(values: np.ndarray) -> np.ndarray:
    """Return what each row's ridge regression on all the others would add to it."""
    changes = np.zeros(values.shape, np.complex128)
    live = np.flatnonzero(np.einsum("ij,ij->i", values, values.conj()).real > 2 * UNIT_ENERGY)
    rows = values[live]
    gram = rows @ rows.conj().T
    gram.flat[:: len(live) + 1] += RIDGE * UNIT_ENERGY
    precision = np.linalg.inv(gram)
    changes[live] = (precision / -precision.diagonal().real[:, None]) @ rows
    return changes


@kernel
def _arrange(grid: np.ndarray, frame: Frame, cells: np.ndarray, values: np.ndarray) -> None:
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            record = grid[i, j]
            delay, angle = frame.rows[i, PLACE], frame.columns[j, PLACE]
            values[delay, angle] = complex(record[VALUE], record[VALUE + 1])
            cell = cells[delay + MARGIN, angle + MARGIN]
            for part in range(2):
                cell[CODED_VALUE + part] = record[VALUE + part]
                cell[RESIDUAL + part] = record[VALUE + part] - record[MEAN + part]
            cell[CODED_ENERGY], cell[FORECAST] = record[ENERGY], record[SPREAD]


@inlined
def _describe_axis(
    cells: np.ndarray,
    centre: tuple[int, int],
    out: tuple[int, int],
    inputs: np.ndarray,
    candidates: np.ndarray,
    slot: int,
) -> None:
    """Write 25 inputs and 10 candidates from the lines on both sides; `out` is the outward step."""

    def at(lines: int, places: int) -> np.ndarray:
        return cells[
            np.uint32(centre[0] + lines * out[0] + places * out[1]),
            np.uint32(centre[1] + lines * out[1] + places * out[0]),
        ]

    own = pair(at(0, 0), CODED_VALUE)
    for half, side in enumerate((-1, 1)):
        near, far = at(side, 0), at(2 * side, 0)
        cross_re = cross_im = energy = 0
        for place in (-3, -2, -1, 1, 2, 3):
            a, b, weight = at(0, place), at(side, place), 4 - abs(place)
            cross_re += weight * (a[CODED_VALUE] * b[CODED_VALUE] + a[1] * b[1])
            cross_im += weight * (a[1] * b[CODED_VALUE] - a[CODED_VALUE] * b[1])
            energy += weight * b[CODED_ENERGY]
        slope = ratio(cross_re >> 1, cross_im >> 1, energy >> 1)
        value, residual = pair(near, CODED_VALUE), pair(near, RESIDUAL)
        guess = scale(slope, value[0], value[1])
        third, fourth = at(3 * side, 0), at(4 * side, 0)
        tail = 2 * far[0] + third[0] + fourth[0], 2 * far[1] + third[1] + fourth[1]
        first, place = slot + 5 * half, 12 * half
        put(candidates, first, value)
        put(candidates, first + 1, pair(far, CODED_VALUE))
        inputs[place] = level(put(candidates, first + 2, residual))
        inputs[place + 1] = level(put(candidates, first + 3, guess))
        inputs[place + 2] = level(put(candidates, first + 4, (tail[0] >> 1, tail[1] >> 1)))
        inputs[place + 3] = level(near[CODED_ENERGY])
        inputs[place + 4] = level(far[CODED_ENERGY])
        inputs[place + 5] = level(energy >> 1)
        inputs[place + 6] = slope[0] >> (RATIO_BITS - 8)
        inputs[place + 7] = abs(slope[1]) >> (RATIO_BITS - 8)
        inputs[place + 8] = agreement(value, pair(far, CODED_VALUE))
        inputs[place + 9] = agreement(value, own)
        inputs[place + 10] = near[FORECAST] >> 2
        inputs[place + 11] = level(at(side, -1)[CODED_ENERGY] + at(side, 1)[CODED_ENERGY])
    inputs[24] = agreement(pair(at(-1, 0), CODED_VALUE), pair(at(1, 0), CODED_VALUE))


@kernel
def describe(
    grid: np.ndarray,
    cells: np.ndarray,
    frame: Frame,
    i: int,
    j: int,
    inputs: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Write the network's int16 `[INPUTS]` and the int64 `[2, OUTPUTS]` of position (i, j)."""
    row, column, record = frame.rows[i], frame.columns[j], grid[i, j]
    centre = row[PLACE] + MARGIN, column[PLACE] + MARGIN
    down, right = (-1 if row[BEFORE] else 1), (-1 if column[BEFORE] else 1)
    _describe_axis(cells, centre, (down, 0), inputs, candidates, 0)
    _describe_axis(cells, centre, (0, right), inputs[25:], candidates, 10)
    cell = cells[centre]
    inputs[50] = level(put(candidates, 20, pair(cell, CODED_VALUE)))
    inputs[51] = level(put(candidates, 21, pair(cell, RESIDUAL)))
    inputs[52] = level(put(candidates, 22, pair(cell, FROM_ROWS)))
    inputs[53] = level(put(candidates, 23, pair(cell, FROM_COLUMNS)))
    inputs[54] = agreement(pair(cell, FROM_ROWS), pair(cell, FROM_COLUMNS))
    inputs[55] = record[ODDS] >> 2
    inputs[56] = record[SPREAD] >> 2
    inputs[57] = ONE if record[SURPRISE] else 0
    inputs[58] = level(grid[i, grid.shape[1] - 1, ROW + TOTAL])
    inputs[59] = level(grid[grid.shape[0] - 1, j, COLUMN + TOTAL])
    inputs[60] = frame.learned * ONE
    inputs[61] = log2(row[DISTANCE] + 1) * 2 - ONE
    inputs[62] = log2(column[DISTANCE] + 1) * 2 - ONE
    inputs[63] = level(frame.energy) - 2 * ONE


@inlined
def is_filtered(cells: np.ndarray, frame: Frame, i: int, j: int) -> bool:
    """Say whether a position has enough energy in its row and column nearby to be worth a run."""
    t, m, energy = frame.rows[i, PLACE] + MARGIN, frame.columns[j, PLACE] + MARGIN, 0
    for distance in range(-3, 4):
        energy += cells[t + distance, m, CODED_ENERGY] + cells[t, m + distance, CODED_ENERGY]
    return energy > UNIT_ENERGY


@kernel
def refine(
    grid: np.ndarray,
    cells: np.ndarray,
    frame: Frame,
    network: tuple[np.ndarray, np.ndarray],
    scratch: Scratch,
    estimate: np.ndarray,
) -> None:
    """Write the filtered coefficients, in steps, to the complex64 `[delay, angle]` `estimate`."""
    inputs, candidates, outputs = scratch
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            re, im = pair(grid[i, j], VALUE)
            if is_filtered(cells, frame, i, j):
                describe(grid, cells, frame, i, j, inputs, candidates)
                perceptron(network[0], network[1], inputs, outputs)
                change = blend(outputs, candidates, OUTPUTS)
                # The quantiser erred by about a step at most, however strong the neighbours are.
                re, im = re + clip(change[0], UNIT), im + clip(change[1], UNIT)
            estimate[frame.rows[i, PLACE], frame.columns[j, PLACE]] = complex(re, im) / UNIT
