"""A numeric array in a file of any format, and the ways in which files spell complex numbers."""

import itertools
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fedcsi.data.dataset import check_memory
from fedcsi.errors import InputError

Index = tuple[slice, ...]
Place = tuple[int, ...]

NUMBERS = ("complex", "real")

_PARTS = {"real": "imag", "re": "im", "r": "i", "i": "q"}
_LISTED = 8
_PROBED = 100  # of a cell's entries, to tell what it holds


@dataclass(frozen=True)
class Stored:
    """An array whose values are read on demand. Axes are in the order that its user sees."""

    #: Empty in a format without names.
    key: str
    shape: tuple[int, ...]
    #: "complex", "real", or else what the entry is: "cell", "text", ...
    kind: str
    #: Takes a slice for each axis, and returns native real or complex numbers.
    read: Callable[[Index], np.ndarray]
    #: The blocks that the file decompresses as a whole.
    chunks: tuple[int, ...] | None = None
    #: The axes' names and the antenna array's layout, where the file states them.
    axes: str | None = None
    ports: object = None
    #: Whether it stacks the entries of a MATLAB cell or struct array.
    cell: bool = False

    @property
    def numeric(self) -> bool:
        """Whether the entry is an array of several numbers."""
        return self.kind in NUMBERS and math.prod(self.shape) > 1

    def __str__(self) -> str:
        name = f"{self.key!r:.60}" if self.key else "an array"
        kind = "real-valued" if self.kind == "real" else self.kind
        return f"{name} {list(self.shape)} {kind}" if self.shape else f"{name} ({kind})"


def listing(arrays: Iterable[Stored]) -> str:
    """Describe the largest arrays, on one line."""
    found = sorted(arrays, key=lambda array: -math.prod(array.shape))
    more = [f"and {len(found) - _LISTED} more"] * (len(found) > _LISTED)
    return ", ".join([*map(str, found[:_LISTED]), *more]) or "nothing"


def other(key: str, kind: str, shape: tuple[int, ...] = ()) -> Stored:
    """Return an entry that is listed and never read."""
    return Stored(key, shape, kind, np.empty(0).__getitem__)


def loaded(
    where: str, key: str, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray]
) -> Stored:
    """Return an array of a format that is only read whole: once, when it is first needed."""

    @cache
    def whole() -> np.ndarray:
        check_memory(f"{where}: {key!r}", math.prod(shape) * dtype.itemsize)
        return load()

    return Stored(key, shape, kind_of(dtype), lambda index: numbers(whole()[index]))


def stacked(shape: Place, first: Stored, read_one: Callable[[Place, Index], np.ndarray]) -> Stored:
    """Return the array that has the axes `shape` in front, and one like `first` at each place."""

    def read(index: Index) -> np.ndarray:
        ranges = [range(size)[part] for size, part in zip(shape, index, strict=False)]
        parts = [read_one(place, index[len(shape) :]) for place in itertools.product(*ranges)]
        return np.stack(parts).reshape(*map(len, ranges), *parts[0].shape)

    return replace(first, shape=(*shape, *first.shape), read=read, chunks=None)


def cell(where: str, key: str, shape: Place, entry: Callable[[Place], Stored]) -> Stored:
    """Return a MATLAB cell as one array, if its first entries are arrays of one shape.

    MATLAB stores an entry without an imaginary part, such as a blocked user's zeros, as real.
    """
    places = (np.unravel_index(k, shape) for k in range(min(math.prod(shape), _PROBED)))
    start = [entry(tuple(map(int, place))) for place in places]
    if len({own.shape for own in start}) != 1 or any(own.kind not in NUMBERS for own in start):
        return other(key, "cell", shape)
    first = next((own for own in start if own.kind == "complex"), start[0])

    def read_one(place: Place, index: Index) -> np.ndarray:
        own = entry(place)
        if own.shape != first.shape or own.kind not in (first.kind, "real"):
            numbers = ",".join(str(number + 1) for number in place)
            raise InputError(f"{where}: {key}{{{numbers}}} is {own}, unlike {first} before it")
        values = own.read(index)
        return values if own.kind == first.kind else combine(values, np.zeros_like(values))

    return replace(stacked(shape, first, read_one), key=key, cell=True)


def kind_of(dtype: np.dtype) -> str:
    """Return `Stored.kind` for a type. Two fields, such as `real` and `imag`, are complex."""
    if dtype.kind == "c" or _fields(dtype):
        return "complex"
    names = {"b": "logical", "O": "objects", "S": "text", "U": "text"}
    return "real" if dtype.kind in "iuf" else names.get(dtype.kind, "records")


def numbers(values: np.ndarray) -> np.ndarray:
    """Return values that `kind_of` calls real or complex as NumPy's own types."""
    fields = _fields(values.dtype)
    return combine(values[fields[0]], values[fields[1]]) if fields else values


def combine(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """Return real + j·imag, in single precision if the parts have no more."""
    values = np.empty(real.shape, np.result_type(real, imag, np.complex64))
    values.real, values.imag = real, imag
    return values


def joined(real: Stored, imag: Stored) -> Stored:
    """Return the complex array whose parts are two real ones."""
    return replace(
        real,
        key=f"{real.key},{imag.key}",
        kind="complex",
        read=lambda index: combine(real.read(index), imag.read(index)),
    )


def pairs(arrays: dict[str, Stored]) -> dict[str, Stored]:
    """Return the complex arrays that are split under two keys, by the name that both share."""
    real = {key.lower(): array for key, array in arrays.items() if array.kind == "real"}
    found = {}
    for array in real.values():
        for stem, partner in _partners(array.key):
            if partner in real and real[partner].shape == array.shape:
                found[stem] = joined(array, real[partner])
                break
    return found


def _partners(name: str) -> Iterable[tuple[str, str]]:
    """Yield (stem, the imaginary part's name in lower case) for each reading as a real part."""
    for word, partner in _PARTS.items():
        for match in re.finditer(word, name, re.IGNORECASE):
            before, after = name[: match.start()], name[match.end() :]
            if not (before[-1:].isalpha() and after[:1].isalpha()):  # Hr, H_re, realH, H/real
                yield (before + after).strip("_/.- "), (before + partner + after).lower()


def _fields(dtype: np.dtype) -> tuple[str, str] | None:
    names = {name.lower(): name for name in dtype.names or () if dtype[name].kind in "iuf"}
    if len(dtype.names or ()) == 2:
        for real, imag in _PARTS.items():
            if real in names and imag in names:
                return names[real], names[imag]
    return None
