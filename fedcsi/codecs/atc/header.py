"""The side information that opens a report, and the frame that it sets for the coefficients."""

from collections.abc import Callable, Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from fedcsi.codecs.atc.context import PLACE, Frame, axis
from fedcsi.codecs.atc.integer import UNIT_ENERGY
from fedcsi.codecs.atc.parameters import DELAY_SHIFTS, FRACTIONS, STEPS_PER_OCTAVE, Parameters
from fedcsi.codecs.atc.symbols import BIT

NO_PRIOR = -640


class Header(NamedTuple):
    """How a sample was transformed and quantised."""

    #: The columns hold antennas, not angles.
    antennas: bool
    #: One of the `DELAY_SHIFTS`, or after them one of the model's categories.
    basis: int
    #: The strongest direction, in `FRACTIONS` of an angle bin.
    direction: int
    #: The row that is coded first. A category's basis is sorted by energy, and starts at 0.
    row: int
    #: Δ = 2^(-step/8).
    step: int

    @property
    def learned(self) -> bool:
        """Whether the basis is a category's."""
        return self.basis >= len(DELAY_SHIFTS)

    @property
    def delta(self) -> float:
        """The quantiser's step Δ."""
        return 2.0 ** (-self.step / STEPS_PER_OCTAVE)


def budget_class(bits: int) -> int:
    """Return about 2·log2(bits/64): the context in which the step is coded."""
    return (bits * bits * 3 // 2).bit_length() - 13


def centre(angles: int) -> int:
    """Return the column to which the strongest direction is moved."""
    return (angles - 1) // 2


def fields(header: Header, bits: int) -> Iterator[tuple[str, int, int]]:
    """Yield the (table, context, symbol) of each field, in the order of the stream."""
    yield "basis", 0, 2 * header.basis + header.antennas
    yield "direction", 0, header.direction
    if not header.learned:
        yield "row", 0, header.row
    yield "step", budget_class(bits), header.step


def parse(read: Callable[[str, int], int], bits: int) -> Header:
    """Invert `fields`, given a function from a (table, context) to the next symbol."""
    basis, antennas = divmod(read("basis", 0), 2)
    header = Header(bool(antennas), basis, read("direction", 0), 0, 0)
    row = 0 if header.learned else read("row", 0)
    return header._replace(row=row, step=read("step", budget_class(bits)))


def budget(model: Parameters, header: Header, bits: int) -> int:
    """Return the `BIT`s that the header leaves for the coefficients."""
    costs = (model.header[name].costs[row, symbol] for name, row, symbol in fields(header, bits))
    return bits * BIT - int(sum(costs))


def frame(model: Parameters, header: Header) -> Frame:
    """Return the scan order and the expected energies that follow from a header, in integers."""
    delays, angles = model.shape
    rows, columns = axis(delays, header.row), axis(angles, centre(angles))
    priors = np.full((delays + 1, angles + 1, 2), NO_PRIOR, np.int16)
    if header.learned:
        category, places = header.basis - len(DELAY_SHIFTS), columns[1:, PLACE]
        unshifted = (places + header.direction // FRACTIONS - centre(angles)) % angles
        levels = model.arrays["category.rows"][category, :, None]
        priors[1:, 1:, 0] = levels + model.arrays["category.relative"][category, places]
        priors[1:, 1:, 1] = levels + model.arrays["category.absolute"][category, unshifted]
    energy = isqrt(isqrt(UNIT_ENERGY**4 << header.step))  # UNIT_ENERGY/Δ²
    return Frame(rows, columns, priors, energy, int(header.learned))
