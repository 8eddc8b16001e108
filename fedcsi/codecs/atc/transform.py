"""The unitary transforms between a sample and its coefficients.

The angle axis is shifted by whole and quarter bins, to put the strongest direction on the centre
column. Column m is then turned by exp(-jπm/A), after which a path at angle μ leaks as the real
1/sin(π(m - μ)/A). Its leakage in delay, 1/(t - τ), is real already, and so are the delay bases.
"""

import numpy as np

from fedcsi.codecs.atc.header import Header, centre
from fedcsi.codecs.atc.integer import kernel
from fedcsi.codecs.atc.parameters import DELAY_SHIFTS, FRACTIONS, STEPS, STEPS_PER_OCTAVE
from fedcsi.codecs.codec import Shape
from fedcsi.csi.transforms import to_angle, to_antenna

# A coefficient c takes about ROUGH_SCALE·log2(1 + |c|²/(ROUGH_FLOOR·Δ²)) bits.
ROUGH_SCALE, ROUGH_FLOOR = 0.45, 0.25


def energy(values: np.ndarray) -> np.ndarray:
    """Return |values|²."""
    return values.real**2 + values.imag**2


def rough_bits(coefficients: np.ndarray, step: int) -> np.ndarray:
    """Estimate the bits of each of the complex64 `[option, delay, angle]`, without any context."""
    return np.array([_rough_bits(parts, step) for parts in _parts(coefficients)])


def _parts(coefficients: np.ndarray) -> np.ndarray:
    return coefficients.reshape(len(coefficients), -1).view(np.float32)


@kernel
def _rough_bits(parts: np.ndarray, step: int) -> float:
    gain, total = np.float32(4.0 ** (step / STEPS_PER_OCTAVE) / ROUGH_FLOOR), np.int64(0)
    for k in range(len(parts) // 2):
        re, im = parts[2 * k], parts[2 * k + 1]
        # A float's bits are its logarithm, linear between powers of two.
        total += np.float32(np.float32(1) + gain * (re * re + im * im)).view(np.int32) - (127 << 23)
    return ROUGH_SCALE * float(total) / (1 << 23)


@kernel
def _rough_step(options: np.ndarray, bits: float) -> int:
    """Return the finest step at which either of two options takes at most `bits`."""
    low, high = np.int64(0), np.int64(STEPS)
    while high - low > 1:
        middle = (low + high) // 2
        least = min(_rough_bits(options[0], middle), _rough_bits(options[1], middle))
        low, high = (low, middle) if least > bits else (middle, high)
    return int(low)


def delay_shift(delays: int, taps: float) -> np.ndarray:
    """Return the real orthogonal matrix that moves every path by a fraction of a tap."""
    if taps == 0:
        return np.eye(delays)
    distance = np.arange(delays)[:, None] - np.arange(delays) + taps
    return np.sin(np.pi * taps) / (delays * np.sin(np.pi * distance / delays))


def _real_product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (matrix @ np.ascontiguousarray(values).view(np.float32)).view(np.complex64)


class Transform:
    """The transforms for one shape and one set of `[K, delay, delay]` category bases."""

    def __init__(self, shape: Shape, categories: np.ndarray) -> None:
        delays, angles = shape
        shifts = [delay_shift(delays, taps) for taps in DELAY_SHIFTS]
        self.bases = np.array([*shifts, *categories], np.float32)
        columns, identity = np.arange(angles), np.eye(angles)
        ramps = np.exp(
            -2j * np.pi * np.arange(FRACTIONS)[:, None, None] / FRACTIONS * columns / angles
        )
        self._layouts = np.array([identity, to_angle(identity)], np.complex64)
        self._fractions = to_angle(to_antenna(identity) * ramps).astype(np.complex64)
        self._twist = np.exp(-1j * np.pi * columns / angles).astype(np.complex64)
        self._offsets = columns - centre(angles)

    def align(self, h: np.ndarray, bits: float) -> tuple[Header, np.ndarray]:
        """Return a header with the sparsest alignment and a rough step, and the aligned sample."""
        layouts = h @ self._layouts
        step = _rough_step(_parts(layouts), float(bits))
        antennas = int(rough_bits(layouts, step).argmin())
        shifted = layouts[antennas] @ self._fractions
        fraction = int(rough_bits(shifted, step).argmin())
        column = int(energy(shifted[fraction]).sum(axis=0).argmax())
        aligned = shifted[fraction].take(self._offsets + column, axis=1, mode="wrap") * self._twist
        return Header(bool(antennas), 0, FRACTIONS * column + fraction, 0, step), aligned

    def in_each_basis(self, aligned: np.ndarray) -> np.ndarray:
        """Return an aligned sample's coefficients, complex64 `[basis, delay, angle]`."""
        return _real_product(self.bases, aligned)

    def invert(self, header: Header, coefficients: np.ndarray) -> np.ndarray:
        """Return the sample whose complex64 `[delay, angle]` coefficients these are."""
        column, fraction = divmod(header.direction, FRACTIONS)
        aligned = _real_product(self.bases[header.basis].T, coefficients)
        shift = self._fractions[fraction].take(self._offsets + column, axis=1, mode="wrap")
        h = aligned @ (shift * self._twist).conj().T
        return h @ self._layouts[1].conj().T if header.antennas else h
