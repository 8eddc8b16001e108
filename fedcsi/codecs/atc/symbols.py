"""The trellis-coded quantiser, and how its indices become symbols with probabilities.

Each real part is quantised by one of two quantisers, chosen by a state that the parities of earlier
indices drive (Marcellin and Fischer's trellis-coded quantisation). Index k stands for 2k steps in
an even state and for 2k - sign(k) in an odd one. A coefficient that is unlikely to be non-zero
always takes the even quantiser, and leaves the state alone if it is zero.

A coefficient is a flag, "some index is not zero", and then a token for each index.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fedcsi.codecs.atc.context import ODDS, QUIET, SIZE
from fedcsi.codecs.atc.integer import ONE, bit_length, inlined

PROBABILITY_BITS = 16
BIT = 1 << 16  # costs are in these parts of a bit

# Ungerboeck's parity-check polynomials for a one-dimensional code with 32 states.
FEEDBACK, FORWARD = 0o45, 0o10
SPARSE_ODDS = -2 * ONE

ODDS_BINS, FLAG_KINDS = 40, 6
SIZE_BINS, TOKEN_KINDS, TOKENS = 10, 8, 20
ESCAPE = TOKENS - 1
ESCAPE_LENGTHS = 16
INDEX_LIMIT = 1 << 14


class Table(NamedTuple):
    """Distributions of a symbol, one for each context."""

    starts: np.ndarray  # int64 [context, symbols + 1], from 0 to 2^PROBABILITY_BITS
    costs: np.ndarray  # int64 [context, symbols], in `BIT`s, never below the true length


def table(counts: np.ndarray) -> Table:
    """Turn non-negative integer `[context, symbols]` counts into a `Table`, in integers alone."""
    weights = counts.astype(np.int64) + 1
    spare = (1 << PROBABILITY_BITS) - weights.shape[1]
    edges = np.cumsum(weights, axis=1) * spare // weights.sum(axis=1, keepdims=True)
    starts = np.pad(edges, ((0, 0), (1, 0))) + np.arange(weights.shape[1] + 1)
    return Table(starts, _costs()[np.diff(starts) - 1])


@cache
def _costs() -> np.ndarray:
    """Return the cost of each frequency from 1 to 2^16, from logarithms by repeated squaring.

    They are rounded up, with one part more for what the range coder's own rounding loses.
    """
    values = np.arange(1, (1 << PROBABILITY_BITS) + 1)
    result = np.searchsorted(1 << np.arange(1, 17), values, side="right")
    mantissa = (values << 30) >> result
    for _ in range(16):
        mantissa = (mantissa * mantissa) >> 30
        carry = mantissa >> 31
        result, mantissa = 2 * result + carry, mantissa >> carry
    return PROBABILITY_BITS * BIT - result + 1


@inlined
def advance(state: int, index: int) -> int:
    """Return the trellis state after `index`."""
    return (state ^ (state & 1) * FEEDBACK ^ (index & 1) * FORWARD) >> 1


@inlined
def quantiser(record: np.ndarray, state: int) -> int:
    """Return 1 if the odd quantiser applies, or else 0."""
    return state & 1 if record[ODDS] >= SPARSE_ODDS else 0


@inlined
def steps(index: int, odd: int) -> int:
    """Return the number of steps that `index` stands for."""
    return 2 * index - odd * ((index > 0) - (index < 0))


@inlined
def follow(record: np.ndarray, state: int, first: int, second: int) -> tuple[int, int, int]:
    """Return the steps of a coefficient's two indices, and the state after them."""
    if record[ODDS] < SPARSE_ODDS and first == 0 and second == 0:
        return 0, 0, state
    middle = advance(state, first)
    return (
        steps(first, quantiser(record, state)),
        steps(second, quantiser(record, middle)),
        advance(middle, second),
    )


@inlined
def flag_context(record: np.ndarray, state: int) -> int:
    """Return the row of the flag table."""
    if record[ODDS] < SPARSE_ODDS:
        kind = 4 + record[QUIET]
    else:
        kind = 2 * (state & 1) + (advance(state, 0) & 1)
    return kind * ODDS_BINS + min(max((record[ODDS] + 11 * ONE) * 5 >> 9, 0), ODDS_BINS - 1)


@inlined
def token_context(record: np.ndarray, state: int, first: int, part: int) -> tuple[int, int]:
    """Return the row of the token table, and the number of low bits that are sent as they are.

    `part` is 0 for the real part, and 1 for the imaginary part, which sees the `first` index.
    """
    size = max((record[SIZE] - ONE) * 23 >> 11, 0)  # four bins for each doubling of σ
    shift = max((size - SIZE_BINS + 4) >> 2, 0)
    size -= 4 * shift
    kind = 0 if part == 0 else 1 + min((abs(first) + (1 << shift) - 1) >> shift, 2)
    if shift and kind == 1:
        kind = 2
    return (2 * kind + quantiser(record, state)) * SIZE_BINS + size, shift


@inlined
def fold(index: int) -> int:
    """Number the indices 0, 1, -1, 2, -2, ... from 0."""
    return 2 * index - 1 if index > 0 else -2 * index


@inlined
def unfold(number: int) -> int:
    """Invert `fold`."""
    return (number + 1) >> 1 if number & 1 else -(number >> 1)


@inlined
def index_cost(tokens: Table, context: int, shift: int, index: int) -> int:
    """Return the length of an index in `BIT`s, with a part to spare for each raw field."""
    token = fold(index) >> shift
    cost = tokens.costs[context, min(token, ESCAPE)] + shift * BIT + 1
    if token >= ESCAPE:
        cost += (2 * bit_length(token - ESCAPE + 1) - 1) * BIT + 2
    return cost
