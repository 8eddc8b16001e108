"""A range coder that fills a fixed number of bits, with no terminator.

Symbols narrow an interval of [0, 1), and the report is the first B-bit fraction inside it. There is
one whenever the symbols' costs add up to at most B bits. A coder's state is int64 `[3]`.
"""

import numpy as np

from fedcsi.codecs.atc.integer import inlined, kernel
from fedcsi.codecs.atc.symbols import PROBABILITY_BITS, Table

LOW, WIDTH, PLACE = range(3)
WINDOW_BYTES = 7
FULL = 1 << (8 * WINDOW_BYTES)
TOP_SHIFT = 8 * (WINDOW_BYTES - 1)


def writer() -> np.ndarray:
    """Return the state that starts a report, in a zeroed buffer with `WINDOW_BYTES` to spare."""
    return np.array([0, FULL, 0], np.int64)


def reader(report: np.ndarray) -> np.ndarray:
    """Return the state that starts to read `report`. Its LOW is the offset within the interval."""
    window = report[:WINDOW_BYTES].tobytes().ljust(WINDOW_BYTES, b"\0")
    return np.array([int.from_bytes(window, "big"), FULL, WINDOW_BYTES], np.int64)


@inlined
def _add(coder: np.ndarray, buffer: np.ndarray, amount: int) -> None:
    coder[LOW] += amount
    if coder[LOW] >= FULL:
        coder[LOW] -= FULL
        place = coder[PLACE] - 1
        while buffer[place] == 255:
            buffer[place] = 0
            place -= 1
        buffer[place] += 1


@inlined
def _emit(coder: np.ndarray, buffer: np.ndarray) -> None:
    buffer[coder[PLACE]] = coder[LOW] >> TOP_SHIFT
    coder[LOW] = (coder[LOW] & ((1 << TOP_SHIFT) - 1)) << 8
    coder[PLACE] += 1


@inlined
def _write(coder: np.ndarray, buffer: np.ndarray, start: int, stop: int, precision: int) -> None:
    part = coder[WIDTH] >> precision
    _add(coder, buffer, part * start)
    coder[WIDTH] = part * (stop - start)
    while coder[WIDTH] < 1 << TOP_SHIFT:
        _emit(coder, buffer)
        coder[WIDTH] <<= 8


@kernel
def write(coder: np.ndarray, buffer: np.ndarray, table: Table, context: int, symbol: int) -> None:
    """Append a symbol."""
    starts = table.starts[context]
    _write(coder, buffer, starts[symbol], starts[symbol + 1], PROBABILITY_BITS)


@inlined
def write_raw(coder: np.ndarray, buffer: np.ndarray, value: int, bits: int) -> None:
    """Append the low `bits` of `value`, at most 16, as equally likely."""
    value &= (1 << bits) - 1
    _write(coder, buffer, value, value + 1, bits)


@kernel
def finish(coder: np.ndarray, buffer: np.ndarray, bits: int) -> None:
    """Round the interval's start up to a fraction of `bits` bits."""
    dropped = 8 * (coder[PLACE] + WINDOW_BYTES) - bits
    if dropped > 0:
        _add(coder, buffer, -coder[LOW] & ((1 << dropped) - 1))
    for _ in range(WINDOW_BYTES):
        _emit(coder, buffer)


@inlined
def _take(coder: np.ndarray, report: np.ndarray) -> None:
    byte = report[coder[PLACE]] if coder[PLACE] < len(report) else 0
    coder[LOW] = (coder[LOW] << 8) + np.int64(byte)
    coder[PLACE] += 1


@inlined
def _narrow(coder: np.ndarray, report: np.ndarray, part: int, start: int, stop: int) -> None:
    coder[WIDTH] = part * (stop - start)
    # Only a string that no encoder wrote can lie in the sliver that rounding leaves unused.
    coder[LOW] = min(coder[LOW] - part * start, coder[WIDTH] - 1)
    while coder[WIDTH] < 1 << TOP_SHIFT:
        _take(coder, report)
        coder[WIDTH] <<= 8


@kernel
def read(coder: np.ndarray, report: np.ndarray, table: Table, context: int) -> int:
    """Return the next symbol."""
    starts, part, symbol = table.starts[context], coder[WIDTH] >> PROBABILITY_BITS, 0
    while symbol < len(starts) - 2 and coder[LOW] >= part * starts[symbol + 1]:
        symbol += 1
    _narrow(coder, report, part, starts[symbol], starts[symbol + 1])
    return symbol


@inlined
def read_raw(coder: np.ndarray, report: np.ndarray, bits: int) -> int:
    """Return the next `bits` equally likely bits."""
    part = coder[WIDTH] >> bits
    value = min(coder[LOW] // part, (1 << bits) - 1)
    _narrow(coder, report, part, value, value + 1)
    return value
