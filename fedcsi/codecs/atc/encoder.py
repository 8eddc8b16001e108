"""The UE's side: choose a transform, a step and the indices that fill a budget best.

None of this is normative. Any encoder that writes the same stream is read by the same decoder.
"""

import math
from typing import NamedTuple

import numpy as np

from fedcsi.codecs.atc import header as headers
from fedcsi.codecs.atc import rangecoder, stream
from fedcsi.codecs.atc.context import PLACE, SURPRISE, VALUE, Frame, new_scratch
from fedcsi.codecs.atc.header import Header
from fedcsi.codecs.atc.integer import UNIT, kernel
from fedcsi.codecs.atc.parameters import DELAY_SHIFTS, STEPS, Parameters
from fedcsi.codecs.atc.search import beam, search
from fedcsi.codecs.atc.symbols import BIT
from fedcsi.codecs.atc.transform import Transform, energy, rough_bits
from fedcsi.codecs.codec import report_bytes

LEARNED_HANDICAP = 1.2  # a learned basis leaves less for the context model to predict
GROWTH, KNEE = 0.013, 33.0  # √bits + KNEE grows by this share with each finer step
PROBES, ATTEMPTS = 5, 8  # the most greedy searches, and full ones, for one basis
STARVED_ENERGY = 7.0  # in Δ²: with bits to spare, no coefficient is left with so large an error
STARVED_SHARE, BADLY_STARVED_SHARE = 0.05, 0.3  # of the error
UNSPENT_SHARE = 0.1  # of the budget
_NO_PLAN, _NO_LIMIT = np.zeros(0, np.int64), 1 << 50


class Effort(NamedTuple):
    """How hard the encoder searches."""

    width: int  # paths in the beam
    reach: int  # how many steps away a probe may be, and still serve as the plan
    bases: int  # delay bases that are coded in full
    neighbours: int  # further steps on each side at which each of them is


EFFORTS = {"default": Effort(3, 5, 1, 0), "fast": Effort(1, 5, 1, 0), "high": Effort(8, 1, 3, 1)}


class Option(NamedTuple):
    """One way to transform a sample."""

    header: Header
    coefficients: np.ndarray  # complex64 [delay, angle]


class Trial(NamedTuple):
    """A sample, quantised."""

    header: Header
    frame: Frame
    target: np.ndarray  # complex64 [row rank - 1, column rank - 1], in steps
    grid: np.ndarray
    error: float  # squared, before the post-filter
    costs: np.ndarray  # in `BIT`s, before each coefficient and at the end


class Encoder:
    """The encoder for one model and shape. It keeps working memory: one for each thread."""

    def __init__(self, model: Parameters, effort: Effort = EFFORTS["default"]) -> None:
        self.model, self.effort = model, effort
        self._transform = Transform(model.shape, model.arrays["category.basis"])
        self._beam, self._scratch = beam(effort.width, model.shape), new_scratch()

    def encode(self, h: np.ndarray, bits: int) -> np.ndarray:
        """Return the uint8 report of one unit-energy complex64 `[delay, angle]` sample."""
        trial = self.fit(h, bits)
        return write_report(self.model, trial.header, trial.grid, bits)

    def fit(self, h: np.ndarray, bits: int) -> Trial:
        """Return the best quantisation found that takes at most `bits`."""
        trials = (self._fill(option, bits) for option in self.options(h, bits)[: self.effort.bases])
        return min(trials, key=lambda trial: trial.error)

    def options(self, h: np.ndarray, bits: float) -> list[Option]:
        """Return the sample in each delay basis, the most promising first."""
        header, aligned = self._transform.align(h, bits)
        coefficients = self._transform.in_each_basis(aligned)
        estimates = rough_bits(coefficients, header.step)
        estimates[len(DELAY_SHIFTS) :] *= LEARNED_HANDICAP
        rows = energy(coefficients[: len(DELAY_SHIFTS)]).sum(axis=2).argmax(axis=1).tolist()
        rows += [0] * (len(coefficients) - len(rows))
        return [
            Option(
                Header(header.antennas, k, header.direction, rows[k], header.step), coefficients[k]
            )
            for k in estimates.argsort(kind="stable").tolist()
        ]

    def quantise(
        self,
        option: Option,
        step: int,
        width: int,
        budget: int = _NO_LIMIT,
        plan: np.ndarray = _NO_PLAN,
    ) -> Trial:
        """Run `search` once. The trial's grid is valid until the next run."""
        model, header = self.model, option.header._replace(step=step)
        frame = headers.frame(model, header)
        scanned = option.coefficients.take(frame.rows[1:, PLACE], axis=0)
        target = scanned.take(frame.columns[1:, PLACE], axis=1) * np.float32(1 / header.delta)
        costs = np.empty(target.size + 1, np.int64)
        slot, error = search(
            target, frame, model.context, model.flags, model.tokens,
            budget, plan, costs, width, self._beam, self._scratch,
        )  # fmt: skip
        return Trial(header, frame, target, self._beam.grids[slot], error * header.delta**2, costs)

    def _probe(self, option: Option, bits: int) -> tuple[Trial, int]:
        """Return a greedy search with no limit, and the nearby step that should fill the budget."""
        step = option.header.step
        for _ in range(PROBES):
            probe = self.quantise(option, step, 1)
            # The zeros after the last index need no bits: running out of them says the same.
            last = _last_index(probe.grid)
            probe.costs[last + 1 :] = probe.costs[last + 1]
            change = _steps_between(probe.costs[-1], headers.budget(self.model, probe.header, bits))
            step = min(max(round(step + change), 0), STEPS - 1)
            if abs(step - probe.header.step) <= self.effort.reach:
                break
        return probe, step

    def _fill(self, option: Option, bits: int) -> Trial:
        """Search within the budget, and again at another step if the bits ran out or were left."""
        probe, first = self._probe(option, bits)
        profile, near = 1 - probe.costs / probe.costs[-1], self.effort.neighbours
        waiting, best = list(range(first - near, first + near + 1)), None
        tried: set[int] = set()
        while waiting and len(tried) < ATTEMPTS:
            step = min(max(waiting.pop(), 0), STEPS - 1)
            if step in tried:
                continue
            tried.add(step)
            budget = headers.budget(self.model, option.header._replace(step=step), bits)
            plan = profile * _cost_after(probe.costs[-1], step - probe.header.step)
            trial = self.quantise(option, step, self.effort.width, budget, plan.astype(np.int64))
            if best is None or trial.error < best.error:
                best = trial._replace(grid=trial.grid.copy())
            starved = _starved_share(trial.target, trial.grid)
            if starved > STARVED_SHARE:
                waiting.insert(0, step - 1 - (starved > BADLY_STARVED_SHARE) * len(tried))
            elif budget - trial.costs[-1] > UNSPENT_SHARE * budget:
                waiting.insert(0, step + max(round(_steps_between(trial.costs[-1], budget) / 2), 1))
        assert best is not None
        return best


def write_report(model: Parameters, header: Header, grid: np.ndarray, bits: int) -> np.ndarray:
    """Return the uint8 `[ceil(bits/8)]` report of a grid that was fitted to `bits`."""
    buffer = np.zeros(report_bytes(bits) + rangecoder.WINDOW_BYTES, np.uint8)
    coder, budget = rangecoder.writer(), headers.budget(model, header, bits)
    for name, context, symbol in headers.fields(header, bits):
        rangecoder.write(coder, buffer, model.header[name], context, symbol)
    stream.write_coefficients(coder, buffer, grid, model.flags, model.tokens, budget, bits)
    return buffer[: report_bytes(bits)]


def _steps_between(cost: float, other: float) -> float:
    """Estimate by how many steps Δ must shrink to take the cost from one value to another."""
    return math.log((math.sqrt(other / BIT) + KNEE) / (math.sqrt(cost / BIT) + KNEE)) / GROWTH


def _cost_after(cost: float, steps: int) -> float:
    """Invert `_steps_between`."""
    return max((math.sqrt(cost / BIT) + KNEE) * math.exp(GROWTH * steps) - KNEE, 0) ** 2 * BIT


@kernel
def _last_index(grid: np.ndarray) -> int:
    """Return the place in the scan of the last coefficient that has a residual, or else 0."""
    columns = grid.shape[1] - 1
    for place in range((grid.shape[0] - 1) * columns - 1, 0, -1):
        if grid[place // columns + 1, place % columns + 1, SURPRISE]:
            return place
    return 0


@kernel
def _starved_share(target: np.ndarray, grid: np.ndarray) -> float:
    """Return the share of the error that is in coefficients which only a lack of bits left out."""
    excess, total = 0.0, 1.0
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            record = grid[i + 1, j + 1]
            miss = target[i, j] - complex(record[VALUE], record[VALUE + 1]) * (1 / UNIT)
            error = miss.real**2 + miss.imag**2
            excess, total = excess + max(error - STARVED_ENERGY, 0.0), total + error
    return excess / total
