"""The bit stream: header fields, then the coefficients in scan order.

Writer and reader both add up the costs of what has passed. A coefficient whose zero flag no longer
fits the budget is zero, and takes no bits.
"""

import numpy as np

from fedcsi.codecs.atc import rangecoder
from fedcsi.codecs.atc.context import INDEX, STATE, Frame, Scratch, predict, settle
from fedcsi.codecs.atc.integer import bit_length, inlined, kernel
from fedcsi.codecs.atc.symbols import (
    ESCAPE,
    ESCAPE_LENGTHS,
    Table,
    advance,
    flag_context,
    fold,
    follow,
    index_cost,
    token_context,
    unfold,
)


@kernel
def write_coefficients(
    coder: np.ndarray,
    buffer: np.ndarray,
    grid: np.ndarray,
    flags: Table,
    tokens: Table,
    budget: int,
    bits: int,
) -> None:
    """Append the indices of a grid that `search` fitted to `budget`, and end a report of `bits`."""
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            record = grid[i, j]
            state, first = record[STATE], record[INDEX]
            context = flag_context(record, state)
            if flags.costs[context, 0] > budget:
                continue
            some = int(first != 0 or record[INDEX + 1] != 0)
            rangecoder.write(coder, buffer, flags, context, some)
            budget -= flags.costs[context, some]
            for part in range(2 * some):
                index = record[INDEX + part]
                context, shift = token_context(record, state, first, part)
                _write_index(coder, buffer, tokens, context, shift, index)
                budget -= index_cost(tokens, context, shift, index)
                state = advance(state, index)
    rangecoder.finish(coder, buffer, bits)


@kernel
def read_coefficients(
    coder: np.ndarray,
    report: np.ndarray,
    grid: np.ndarray,
    frame: Frame,
    network: tuple[np.ndarray, np.ndarray],
    flags: Table,
    tokens: Table,
    budget: int,
    scratch: Scratch,
) -> None:
    """Fill `grid` from the rest of a report, in a time that the grid's size bounds."""
    state = 0
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            predict(grid, frame, i, j, network, scratch)
            record = grid[i, j]
            record[INDEX], record[INDEX + 1], record[STATE] = 0, 0, state
            context = flag_context(record, state)
            if flags.costs[context, 0] <= budget:
                some = rangecoder.read(coder, report, flags, context)
                budget -= flags.costs[context, some]
                for part in range(2 * some):
                    context, shift = token_context(record, state, record[INDEX], part)
                    index = _read_index(coder, report, tokens, context, shift)
                    budget -= index_cost(tokens, context, shift, index)
                    record[INDEX + part], state = index, advance(state, index)
            re, im, state = follow(record, record[STATE], record[INDEX], record[INDEX + 1])
            settle(grid, frame, i, j, re, im)


@inlined
def _write_index(
    coder: np.ndarray, buffer: np.ndarray, tokens: Table, context: int, shift: int, index: int
) -> None:
    """Write a token, then an Elias gamma code of what exceeds the last token, then the low bits."""
    token = fold(index) >> shift
    rangecoder.write(coder, buffer, tokens, context, min(token, ESCAPE))
    if token >= ESCAPE:
        excess = token - ESCAPE + 1
        length = bit_length(excess) - 1
        for place in range(length + 1):
            rangecoder.write_raw(coder, buffer, int(place < length), 1)
        rangecoder.write_raw(coder, buffer, excess, length)
    rangecoder.write_raw(coder, buffer, fold(index), shift)


@inlined
def _read_index(
    coder: np.ndarray, report: np.ndarray, tokens: Table, context: int, shift: int
) -> int:
    token = rangecoder.read(coder, report, tokens, context)
    if token == ESCAPE:
        length = 0
        while rangecoder.read_raw(coder, report, 1) and length < ESCAPE_LENGTHS:
            length += 1
        token += (1 << length) + rangecoder.read_raw(coder, report, length) - 1
    return unfold((token << shift) + rangecoder.read_raw(coder, report, shift))
