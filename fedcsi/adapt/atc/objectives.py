"""What the two networks learn from: examples taken from coded samples, and their losses.

Inputs come from quantised neighbours, as at the decoder. Targets are the unquantised coefficients,
in steps, which say far more than the indices do.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fedcsi.adapt.atc import network
from fedcsi.codecs.atc import context, postfilter
from fedcsi.codecs.atc.context import (
    CANDIDATES,
    ODDS,
    ODDS_OUTPUT,
    QUIET,
    SIZE_OUTPUT,
    SPREAD_OUTPUT,
    SURPRISE,
    VALUE,
    Frame,
    Scratch,
)
from fedcsi.codecs.atc.encoder import Encoder, Trial
from fedcsi.codecs.atc.integer import INPUTS, ONE, OUTPUTS, UNIT, inlined, kernel
from fedcsi.codecs.atc.parameters import MIN_BITS

FREEDOM = 5.0  # half the degrees of freedom of the Student-t that models a residual
NOISE = 0.5  # the quantiser's error, in Δ²: smaller residuals are all alike to the codec
THRESHOLD = 2.2  # the energy, in Δ², from which a residual is usually coded
EXPLORATION = 0.1
THINNING = 0.3  # the share of unsurprising zeros that become examples, at a weight to match


class Examples(NamedTuple):
    """Training examples for one network."""

    inputs: np.ndarray  # float32 [example, INPUTS]
    candidates: np.ndarray  # float32 [example, 2, OUTPUTS]
    targets: np.ndarray  # complex64 [example]
    weights: np.ndarray  # float32 [example]


def practise(
    name: str, encoder: Encoder, h: np.ndarray, most_bits: int, rng: np.random.Generator
) -> Trial:
    """Quantise a sample once, for a random budget, to give the network `name` examples."""
    bits = MIN_BITS * (most_bits / MIN_BITS) ** rng.random() ** 0.75
    options = encoder.options(h, bits * min(h.size / 512, 1))
    # Whatever the encoder may choose must be learned, not only what it prefers so far.
    option = options[rng.integers(len(options)) if rng.random() < EXPLORATION else 0]
    return encoder.quantise(option, option.header.step, 1 if name == "context" else 2)


def collect(name: str, trials: Iterable[Trial], limit: int, rng: np.random.Generator) -> Examples:
    """Take examples for the network `name` from `trials`, until they end or there are `limit`."""
    store = Examples(
        np.empty((limit, INPUTS), np.float32),
        np.empty((limit, 2, OUTPUTS), np.float32),
        np.empty(limit, np.complex64),
        np.empty(limit, np.float32),
    )
    count, scratch = 0, context.new_scratch()
    for trial in trials:
        grid, frame, target = trial.grid, trial.frame, trial.target
        if name == "context":
            dice = rng.random(grid.shape[:2])
            count = _context_examples(grid, frame, target, dice, scratch, store, count)
        else:
            cells = postfilter.picture(grid, frame)
            count = _filter_examples(grid, frame, target, cells, scratch, store, count)
        if count == limit:
            break
    return Examples(*(array[:count] for array in store))


def backward(
    name: str, layers: network.Layers, examples: Examples, chosen: np.ndarray
) -> network.Pass:
    """Run `network.backward` on the `chosen` examples, with the loss of the network `name`."""

    def slopes(outputs: np.ndarray) -> np.ndarray:
        result = np.empty_like(outputs)
        SLOPES[name](outputs, examples, chosen, result)
        return result

    return network.backward(layers, examples.inputs[chosen], slopes)


@inlined
def _keep(store: Examples, count: int, scratch: Scratch, target: complex, weight: float) -> int:
    for k in range(INPUTS):
        store.inputs[count, k] = scratch.inputs[k] * np.float32(1 / ONE)
    for part in range(2):
        for k in range(OUTPUTS):
            store.candidates[count, part, k] = scratch.candidates[part, k] * (0.25 / UNIT)
    store.targets[count], store.weights[count] = target, weight
    return count + 1


@kernel
def _context_examples(
    grid: np.ndarray,
    frame: Frame,
    target: np.ndarray,
    dice: np.ndarray,
    scratch: Scratch,
    store: Examples,
    count: int,
) -> int:
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            record = grid[i, j]
            share = THINNING if record[ODDS] < -2.5 * ONE and record[SURPRISE] == 0 else 1.0
            if count < len(store.targets) and not record[QUIET] and dice[i, j] < share:
                context.describe(grid, frame, i, j, scratch.inputs, scratch.candidates)
                count = _keep(store, count, scratch, target[i - 1, j - 1], 1 / share)
    return count


@kernel
def _filter_examples(
    grid: np.ndarray,
    frame: Frame,
    target: np.ndarray,
    cells: np.ndarray,
    scratch: Scratch,
    store: Examples,
    count: int,
) -> int:
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            if count < len(store.targets) and postfilter.is_filtered(cells, frame, i, j):
                postfilter.describe(grid, cells, frame, i, j, scratch.inputs, scratch.candidates)
                coded = complex(grid[i, j, VALUE], grid[i, j, VALUE + 1]) / UNIT
                count = _keep(store, count, scratch, target[i - 1, j - 1] - coded, 1.0)
    return count


@inlined
def _residual(outputs: np.ndarray, examples: Examples, n: int, count: int) -> tuple[float, float]:
    re, im = examples.targets[n].real, examples.targets[n].imag
    for k in range(count):
        re -= outputs[k] * examples.candidates[n, 0, k]
        im -= outputs[k] * examples.candidates[n, 1, k]
    return re, im


@kernel
def _context_slopes(
    outputs: np.ndarray, examples: Examples, chosen: np.ndarray, slopes: np.ndarray
) -> None:
    """Write the slope, in each output, of the sum of three losses on the residual's energy e.

    With L(e, v) = log v + (ν + 1)·log(1 + e/(νv)), they are L(e + NOISE, spread + NOISE), which
    also trains the mean; the cross-entropy of the odds against a soft label y of e > THRESHOLD;
    and y·L(e, size + 1). The three named outputs are a quarter of their logarithms.
    """
    for row, n in enumerate(chosen):
        out, weight = outputs[row], examples.weights[n]
        re, im = _residual(out, examples, n, CANDIDATES)
        e = re * re + im * im
        spread = np.exp(min(4 * out[SPREAD_OUTPUT], 30.0))
        pull = (FREEDOM + 1) / (FREEDOM * (spread + NOISE) + e + NOISE)
        for k in range(CANDIDATES):
            along = re * examples.candidates[n, 0, k] + im * examples.candidates[n, 1, k]
            slopes[row, k] = -2 * weight * pull * along
        slopes[row, SPREAD_OUTPUT] = (
            4 * weight * (1 - pull * (e + NOISE)) * spread / (spread + NOISE)
        )
        label = 1 - 1 / (1 + (e / THRESHOLD) ** 4)
        chance = 1 / (1 + np.exp(min(-4 * out[ODDS_OUTPUT], 30.0)))
        slopes[row, ODDS_OUTPUT] = 4 * weight * (chance - label)
        size = np.exp(min(4 * out[SIZE_OUTPUT], 30.0))
        pull = (FREEDOM + 1) / (FREEDOM * (size + 1) + e)
        slopes[row, SIZE_OUTPUT] = 2 * weight * label * (1 - pull * e) * size / (size + 1)


@kernel
def _filter_slopes(
    outputs: np.ndarray, examples: Examples, chosen: np.ndarray, slopes: np.ndarray
) -> None:
    """Write the slope, in each output, of 8·log(1 + e/8): a robust squared error."""
    for row, n in enumerate(chosen):
        re, im = _residual(outputs[row], examples, n, OUTPUTS)
        pull = -2 / (1 + (re * re + im * im) / 8)
        for k in range(OUTPUTS):
            along = re * examples.candidates[n, 0, k] + im * examples.candidates[n, 1, k]
            slopes[row, k] = pull * along


SLOPES = {"context": _context_slopes, "filter": _filter_slopes}
