"""MAT files of versions 4 to 7. Those of version 7.3 are HDF5.

SciPy reads version 4, structs and cells. Other arrays are read here, since SciPy holds a complex
one twice, and its list of variables tells neither which are complex nor whether the file is whole.
"""

import io
import math
import os
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fedcsi.data.dataset import check_memory
from fedcsi.data.foreign.stored import Stored, cell, kind_of, loaded, other
from fedcsi.data.hdf5 import reading, truncated

_HEADER_BYTES = 128
_BLOCK = 2**18  # bytes or values at a time

# The types of elements, and then the classes and flags of arrays.
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBERS |= {12: "i8", 13: "u8"}
_CELL, _STRUCT, _OPAQUE = 1, 2, 17
_CLASSES = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=6))
_OTHERS = {4: "text", 5: "sparse"}
_COMPLEX, _LOGICAL = 0x800, 0x200


def is_version_4(start: bytes) -> bool:
    """Tell whether a file starts as one of version 4, which has no signature.

    A variable opens with its type, its rows and columns, a flag for complex and its name's length.
    The type's thousands give the byte order.
    """
    for order, base in (("<", 0), (">", 1000)):
        kind, _, _, flag, name = struct.unpack_from(f"{order}5I", start.ljust(20, b"\0"))
        if 0 <= kind - base <= 52 and flag <= 1 and 0 < name <= 256:
            return True
    return False


def old_variables(path: Path) -> Iterator[Stored]:
    """Yield the variables of a file of version 4."""
    check_memory(str(path), path.stat().st_size)
    # From a file, SciPy would first allocate as much as a damaged header says.
    for name, value in _loadmat(io.BytesIO(path.read_bytes())).items():
        yield from _fields(path, name, value)


def variables(path: Path) -> Iterator[Stored]:
    """Yield the variables, and the fields of structs as `name/field`."""
    with path.open("rb") as file:
        place, end = _HEADER_BYTES, os.fstat(file.fileno()).st_size
        while place != end:
            variable = _Variable(file, place)
            name, flags, shape = variable.name, variable.flags, variable.shape
            if (category := flags & 0xFF) in (_CELL, _STRUCT) and name:
                yield from _fields(path, name, _loadmat(file, [name])[name])
            elif name and category in _CLASSES and not flags & _LOGICAL:
                dtype = np.dtype(_CLASSES[category])
                dtype = np.result_type(dtype, np.complex64) if flags & _COMPLEX else dtype
                yield loaded(str(path), name, shape, dtype, partial(_load, path, place, dtype))
            elif name:  # the nameless one holds the insides of MATLAB's objects
                kind = "logical" if flags & _LOGICAL else _OTHERS.get(category, "object")
                yield other(name, kind, shape)
            place = variable.end


def _load(path: Path, place: int, dtype: np.dtype) -> np.ndarray:
    with reading(path), path.open("rb") as file:
        variable = _Variable(file, place)
        values = np.empty(math.prod(variable.shape), dtype)
        for part in (values.real, values.imag) if dtype.kind == "c" else (values,):
            variable.fill(part)
        variable.finish()
        return values.reshape(variable.shape, order="F")


def _loadmat(file: BinaryIO, names: list[str] | None = None) -> dict[str, Any]:
    from scipy.io import loadmat  # slow to import

    return loadmat(file, variable_names=names)


def _fields(path: Path, name: str, value: Any) -> Iterator[Stored]:
    """Yield what SciPy made of a variable. Each field of a struct array is as a cell."""
    if type(value) is np.ndarray and value.dtype.names:
        for field in value.dtype.names:
            inner = value[field]
            yield from _fields(path, f"{name}/{field}", inner.item() if inner.size == 1 else inner)
    elif type(value) is np.ndarray and value.dtype == object:
        yield cell(str(path), name, value.shape, lambda place: _array("", value[place]))
    else:
        yield _array(name, value)


def _array(name: str, value: Any) -> Stored:
    if type(value) is not np.ndarray:  # SciPy has subclasses for MATLAB's objects
        return other(name, "sparse" if hasattr(value, "nnz") else "object")
    if value.dtype.hasobject:
        return other(name, "struct" if value.dtype.names else "cell", value.shape)
    return Stored(name, value.shape, kind_of(value.dtype), value.__getitem__)


class _Variable:
    """The variable at byte `place`, read as far as its values. Its parts are tagged elements."""

    def __init__(self, file: BinaryIO, place: int) -> None:
        file.seek(_HEADER_BYTES - 2)
        self._file, self._order = file, "<" if file.read(2) == b"IM" else ">"
        file.seek(place)
        if len(tag := file.read(8)) < 8:
            raise truncated(file.name)
        kind, size = struct.unpack(f"{self._order}II", tag)
        if kind not in (_MATRIX, _COMPRESSED):
            raise ValueError(f"there is no variable at byte {place}")
        self.end = place + 8 + size
        if self.end > os.fstat(file.fileno()).st_size:
            raise truncated(file.name)
        self._inflater = zlib.decompressobj() if kind == _COMPRESSED else None
        if self._inflater:
            self._tag()
        (self.flags,) = struct.unpack_from(f"{self._order}I", self._element())
        sizes = b"" if self.flags & 0xFF == _OPAQUE else self._element()
        self.shape = tuple(np.frombuffer(sizes, f"{self._order}u4").tolist())
        self.name = self._element().decode("latin-1")

    def fill(self, values: np.ndarray) -> None:
        """Read the next element into a real vector. MATLAB stores whole numbers in fewer bytes."""
        kind, size, padding = self._tag()
        stored = np.dtype(self._order + _NUMBERS[kind])
        if size != values.size * stored.itemsize:
            raise ValueError(f"{self.name!r} has {size} bytes for {values.size} values")
        for start in range(0, values.size, _BLOCK):
            block = values[start : start + _BLOCK]
            block[:] = np.frombuffer(self._read(block.size * stored.itemsize), stored)
        self._read(padding)

    def finish(self) -> None:
        """Reach the checksum of compressed values."""
        while self._inflater and not self._inflater.eof and (rest := self._compressed()):
            if self._inflater.decompress(rest, 1):
                raise ValueError(f"{self.name!r} has more values than its shape")

    def _element(self) -> bytes:
        _, size, padding = self._tag()
        if size > _BLOCK:
            raise ValueError(f"a variable's header has a field of {size} bytes")
        return self._read(size + padding)[:size]

    def _tag(self) -> tuple[int, int, int]:
        """Return an element's type, bytes and padding. Up to four bytes share eight with a tag."""
        (word,) = struct.unpack(f"{self._order}I", self._read(4))
        if size := word >> 16:
            return word & 0xFFFF, size, -size % 4
        (size,) = struct.unpack(f"{self._order}I", self._read(4))
        return word, size, -size % 8

    def _read(self, count: int) -> bytes:
        if self._inflater is None:
            return self._file.read(count)
        parts = []
        while count:
            packed = self._compressed()
            parts.append(self._inflater.decompress(packed, count))
            if not parts[-1] and (self._inflater.eof or not packed):
                raise ValueError("a variable ends too soon")
            count -= len(parts[-1])
        return b"".join(parts)

    def _compressed(self) -> bytes:
        assert self._inflater
        left = self.end - self._file.tell()
        return self._inflater.unconsumed_tail or self._file.read(min(_BLOCK, left))
