"""The bit stream of `klt`: a quantiser step, then every coefficient, range-coded.

A coefficient is a flag for "not zero". If that is set, one token gives the bit lengths of its real
and imaginary index, and their signs and lower bits follow as they are. Flag and token have one
distribution for each ratio of the coefficient's scale to the step. The model stores these as
integer counts and the scales as integer logarithms, so every machine reads a report alike.
"""

import numpy as np
from scipy.special import erf

from fedcsi.arrays import Arrays
from fedcsi.codecs.atc import rangecoder
from fedcsi.codecs.atc.integer import bit_length, inlined, kernel
from fedcsi.codecs.atc.symbols import BIT, Table

#: Steps and scales count in these parts of an octave.
OCTAVE = 32
STEP_BITS = 9
#: Step 0 stands for an empty report.
STEPS = 2.0 ** (1 - np.arange(1 << STEP_BITS) / OCTAVE)

_LENGTHS = 16
_INDEX_LIMIT = (1 << (_LENGTHS - 1)) - 1
# Contexts are quarter octaves of scale/step, from 2^-9 up.
_CONTEXTS, _CONTEXT_WIDTH, _LOWEST_OCTAVE = 88, OCTAVE // 4, -9

# Added to a magnitude in steps before it is rounded down; below 0.5 it widens the dead zone.
_ROUND_UP = 0.4
# A coefficient is sent if it removes this much squared error, in steps², for each bit it costs.
_ERROR_PER_BIT = 0.1
# The degrees of freedom of the Student t.
_FREEDOM = 1.5


def counts() -> Arrays:
    """Return the `flags` and `tokens` counts for a circular Student t of unit scale.

    A sparse channel's coefficients have tails far heavier than a Gaussian's. The t is computed as
    a mixture of Gaussians whose precision has a gamma distribution.
    """
    precisions = np.exp(np.linspace(-30, 5, 176))
    weights = precisions ** (_FREEDOM / 2) * np.exp(-_FREEDOM / 2 * precisions)
    scales = 2 ** (_LOWEST_OCTAVE + (np.arange(_CONTEXTS) + 0.5) * _CONTEXT_WIDTH / OCTAVE)
    edges = np.array([0, *(2.0 ** np.arange(_LENGTHS - 1) - _ROUND_UP), np.inf])
    lengths = np.diff(erf(edges * np.sqrt(precisions / 2)[:, None] / scales[:, None, None]))
    joint = ((lengths * weights[:, None]).mT @ lengths).reshape(_CONTEXTS, -1)
    shares = {"flags": np.stack([joint[:, 0], joint[:, 1:].sum(axis=1)], 1), "tokens": joint[:, 1:]}
    return {
        name: np.rint(2**24 * share / share.sum(axis=1, keepdims=True)).astype(np.int32)
        for name, share in shares.items()
    }


@inlined
def _context(level: int, step: int) -> int:
    ratio = level + step - (1 + _LOWEST_OCTAVE) * OCTAVE
    return min(max(ratio // _CONTEXT_WIDTH, 0), _CONTEXTS - 1)


@kernel
def _quantise(
    values: np.ndarray,
    levels: np.ndarray,
    step: int,
    flags: Table,
    tokens: Table,
    indices: np.ndarray,
) -> int:
    """Fill `indices`, `[coefficient, 2]` like `values`, and return their cost in `BIT`s."""
    total, gain = 0, 1 / STEPS[step]
    for i in range(len(levels)):
        context = _context(levels[i], step)
        x, y = abs(values[i, 0]) * gain, abs(values[i, 1]) * gain
        re, im = int(min(x + _ROUND_UP, _INDEX_LIMIT)), int(min(y + _ROUND_UP, _INDEX_LIMIT))
        cost = flags.costs[context, 0]
        if re or im:
            first, second = bit_length(re), bit_length(im)
            coded = flags.costs[context, 1] + tokens.costs[context, first * _LENGTHS + second - 1]
            coded += (first + second) * BIT + 2
            if re * (2 * x - re) + im * (2 * y - im) > _ERROR_PER_BIT * (coded - cost) / BIT:
                cost = coded
            else:
                re = im = 0
        indices[i, 0] = re if values[i, 0] > 0 else -re
        indices[i, 1] = im if values[i, 1] > 0 else -im
        total += cost
    return total


@kernel
def write(
    coder: np.ndarray,
    buffer: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    flags: Table,
    tokens: Table,
    bits: int,
    indices: np.ndarray,
) -> None:
    """Write `values`, `[coefficient, 2]`, at a step that bisection fits to `bits`."""
    step = np.int64(0)
    for place in range(STEP_BITS):
        finer = step + (1 << (STEP_BITS - 1 - place))
        if _quantise(values, levels, finer, flags, tokens, indices) < (bits - STEP_BITS) * BIT:
            step = finer
    _quantise(values, levels, step, flags, tokens, indices)
    rangecoder.write_raw(coder, buffer, step, STEP_BITS)
    for i in range(len(levels) if step else 0):
        context = _context(levels[i], step)
        token = bit_length(abs(indices[i, 0])) * _LENGTHS + bit_length(abs(indices[i, 1]))
        rangecoder.write(coder, buffer, flags, context, int(token > 0))
        if token:
            rangecoder.write(coder, buffer, tokens, context, token - 1)
            for part in range(2):
                # The length implies the leading one, which the sign pushes out of the field.
                size = abs(indices[i, part])
                field = size << 1 | int(indices[i, part] < 0)
                rangecoder.write_raw(coder, buffer, field, bit_length(size))
    rangecoder.finish(coder, buffer, bits)


@kernel
def read(
    coder: np.ndarray,
    report: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    flags: Table,
    tokens: Table,
) -> None:
    """Fill zeroed `values`, `[coefficient, 2]`, from any `report`, in one pass."""
    step = rangecoder.read_raw(coder, report, STEP_BITS)
    for i in range(len(levels) if step else 0):
        context = _context(levels[i], step)
        if rangecoder.read(coder, report, flags, context):
            token = rangecoder.read(coder, report, tokens, context) + 1
            for part in range(2):
                length = token % _LENGTHS if part else token // _LENGTHS
                field = rangecoder.read_raw(coder, report, length)
                size = ((1 << length) + field) >> 1
                values[i, part] = (-size if field & 1 else size) * STEPS[step]
