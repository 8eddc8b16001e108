"""The top-k baseline: the k largest angle-delay entries, by position and log-polar value.

A report is one mixed-radix integer. From its least significant digit on, it holds a gain, a mode,
k values and the rank of their positions among all k-subsets. A mode is a number of phases P and of
rings M. Value (m, p) stands for exp(2π(jp − m)/P), so cells are square at every radius, and k is
the largest count that fits. The decoder scales the k values to the norm that the gain names.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from fedcsi.arrays import Arrays
from fedcsi.codecs import subsets
from fedcsi.codecs.codec import Codec, Reports, Shape, report_bytes
from fedcsi.config import MAX_BITS
from fedcsi.csi.transforms import Csi
from fedcsi.errors import InputError

MIN_BITS = 32
MAX_SIDE = 256

# 3, 4, 6, 8, 12, ... 8,192.
_PHASES = np.array([base << octave for octave in range(12) for base in (3, 4)])
# Rings for 32 phases. The weakest ring lies 5 to 110 dB below the strongest.
_SPANS = np.array([3, 5, 7, 9, 11, 14, 17, 21, 26, 32, 44, 64])
#: `[phase count, span]`. A mode is a flat index into this table.
_RINGS = -(-_PHASES[:, None] * _SPANS // 32)
# The best gain is the cosine of the angle between truth and estimate; that angle is sent.
_GAINS = np.sin(np.linspace(0, np.pi / 2, 8))
# How far the strongest ring may lie below the strongest entry, in rings. The encoder tries each.
_SAGS = (0.0, 0.3)
_WORKING_VALUES = 2**18


@dataclass(frozen=True)
class _Layout:
    """The radices of one mode at one budget."""

    phases: int
    rings: int
    count: int
    subsets: int


class TopK(Codec):
    """The encoder tries every mode and keeps the one with the least error."""

    def __init__(self, settings: dict[str, Any], shared: Arrays, private: Arrays) -> None:
        """The codec has no settings and no weights."""

    def check(self, bits: int, shape: Shape) -> None:
        if not MIN_BITS <= bits <= MAX_BITS:
            raise InputError(f"topk needs {MIN_BITS} to {MAX_BITS:,} bits a report, not {bits:,}")
        if max(shape) > MAX_SIDE:
            raise InputError(
                f"topk codes CSI of up to {MAX_SIDE} x {MAX_SIDE}, not {shape[0]} x {shape[1]}"
            )

    def encode(self, h: Csi, bits: int, effort: str = "default") -> Reports:
        size = h.shape[1] * h.shape[2]
        layouts = _layouts(bits, size)
        counts = np.array([layout.count for layout in layouts]).reshape(_RINGS.shape)
        length = report_bytes(bits)
        reports = np.empty((len(h), length), np.uint8)
        step = max(1, _WORKING_VALUES // size)
        for start in range(0, len(h), step):
            flat = h[start : start + step].reshape(-1, size)
            order = np.argsort(-np.abs(flat), axis=1)[:, : counts.max()]
            values = np.take_along_axis(flat, order, axis=1).astype(np.complex128)
            for row, (mode, sag, cosine) in enumerate(zip(*_search(values, counts), strict=True)):
                layout = layouts[mode]
                kept = slice(layout.count)
                number = _pack(order[row, kept], values[row, kept], layout, sag)
                number = number * len(layouts) + int(mode)
                number = number * len(_GAINS) + int(np.abs(_GAINS - cosine).argmin())
                reports[start + row] = memoryview((number << -bits % 8).to_bytes(length))
        return reports

    def decode(self, reports: Reports, bits: int, shape: Shape) -> Csi:
        size = shape[0] * shape[1]
        layouts = _layouts(bits, size)
        h = np.zeros((len(reports), size), np.complex64)
        for row, report in zip(h, reports, strict=True):
            number, gain = divmod(int.from_bytes(report.tobytes()) >> -bits % 8, len(_GAINS))
            number, mode = divmod(number, len(layouts))
            positions, values = _unpack(number, layouts[mode], size)
            if positions:
                row[positions] = values * (_GAINS[gain] / np.linalg.norm(values))
        return h.reshape(-1, *shape)


@lru_cache(maxsize=32)
def _layouts(bits: int, size: int) -> list[_Layout]:
    """Give each mode the largest k with C(size, k)·(M·P)^k values left beside gain and mode."""
    room = (1 << bits) // (len(_GAINS) * _RINGS.size)
    ks = np.arange(1, size + 1)
    index_bits = np.cumsum(np.log2((size + 1 - ks) / ks))
    layouts = []
    for (row, _), rings in np.ndenumerate(_RINGS):
        phases = int(_PHASES[row])
        cells = phases * int(rings)
        # Floats only give an upper bound; integers decide, alike on every machine.
        near = index_bits + ks * math.log2(cells) <= math.log2(room) + 0.01
        count = int(ks[near].max(initial=0))
        while (choices := math.comb(size, count)) * cells**count > room:
            count -= 1
        layouts.append(_Layout(phases, int(rings), count, choices))
    return layouts


def _depths(values: np.ndarray) -> np.ndarray:
    """Return ln(|v₀|/|v|) along the last axis, finite even for zeros."""
    logs = np.log(np.maximum(np.abs(values), 1e-30))
    return logs[..., :1] - logs


def _search(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's best mode, its sag, and the cosine between estimate and unit-norm truth.

    `values` is `[sample, k]`, strongest first. Running sums over it score all the spans of one
    phase count at once: the entries below a span's last ring are raised to that ring.
    """
    magnitudes, turns, depths = np.abs(values), np.angle(values) / (2 * np.pi), _depths(values)
    rows = np.arange(len(values))[:, None]
    cosines = np.empty((len(values), len(_SAGS), *_RINGS.shape))

    def running(terms: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(terms), terms.shape[1] + 1))
        np.cumsum(terms, axis=1, out=sums[:, 1:])
        return sums

    for index, (phases, rings, count) in enumerate(zip(_PHASES, _RINGS, counts, strict=True)):
        pitch, kept = 2 * np.pi / phases, slice(count.max())
        sectors = turns[:, kept] * phases
        along = magnitudes[:, kept] * np.cos(pitch * (sectors - np.rint(sectors)))
        summed, last = running(along), np.exp(-pitch * (rings - 1))
        for which, sag in enumerate(_SAGS):
            ring = np.rint(depths[:, kept] / pitch - sag)
            radius = np.exp(-pitch * ring)
            inside = np.minimum((ring[:, None, :] < rings[:, None]).sum(axis=2), count)
            raised = summed[rows, count] - summed[rows, inside]
            overlap = running(along * radius)[rows, inside] + last * raised
            energy = running(radius**2)[rows, inside] + last**2 * (count - inside)
            cosines[:, which, index] = overlap / np.sqrt(np.maximum(energy, 1))
    scores = cosines.reshape(len(values), -1)
    sags, modes = np.divmod(scores.argmax(axis=1), _RINGS.size)
    return modes, np.array(_SAGS)[sags], scores.max(axis=1)


def _pack(positions: np.ndarray, values: np.ndarray, layout: _Layout, sag: float) -> int:
    """Return the rank of `positions`, followed by one digit for each of their `values`."""
    pitch = 2 * np.pi / layout.phases
    rings = np.rint(_depths(values) / pitch - sag).clip(0, layout.rings - 1)
    digits = rings * layout.phases + np.rint(np.angle(values) / pitch) % layout.phases
    order = np.argsort(positions)
    number, radix = subsets.rank(positions[order].tolist()), layout.rings * layout.phases
    for digit in digits[order[::-1]].astype(int).tolist():
        number = number * radix + digit
    return number


def _unpack(number: int, layout: _Layout, size: int) -> tuple[list[int], np.ndarray]:
    """Undo `_pack`, up to the overall scale. A rank beyond the last wraps round."""
    digits, radix = [], layout.rings * layout.phases
    for _ in range(layout.count):
        number, digit = divmod(number, radix)
        digits.append(digit)
    rings, sectors = np.divmod(np.array(digits, int), layout.phases)
    values = np.exp((1j * sectors - rings) * (2 * np.pi / layout.phases))
    return subsets.unrank(number % layout.subsets, size, layout.count), values
