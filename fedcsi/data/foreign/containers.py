"""The arrays of a file, whatever its format. The content tells the format, and not the name."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import h5py
import numpy as np
from numpy.lib import format as npy

from fedcsi.data import hdf5
from fedcsi.data.foreign import matlab, tables
from fedcsi.data.foreign.stored import Index, Place, Stored, cell, kind_of, loaded, numbers, other
from fedcsi.errors import InputError

SUFFIXES = (".mat", ".h5", ".hdf5", ".hdf", ".npy", ".npz", *tables.SUFFIXES)

_MAX_ENTRIES = 10_000
_ZIP = b"PK\x03\x04"


@contextmanager
def open_arrays(path: Path) -> Iterator[tuple[str, dict[str, Stored]]]:
    """Yield the format's name and the arrays by key."""
    with ExitStack() as stack:
        with hdf5.reading(path):
            form, found = _open(path, stack)
            arrays = {array.key: array for array in found}
        yield form, arrays


def _open(path: Path, stack: ExitStack) -> tuple[str, Iterator[Stored]]:
    start = hdf5.first_bytes(path)
    if h5py.is_hdf5(path):
        file, mat = stack.enter_context(h5py.File(path, "r")), start.startswith(b"MATLAB")
        return "MAT v7.3" if mat else "HDF5", _datasets(path, file, mat)
    if start.startswith(b"MATLAB 7.3"):
        raise hdf5.truncated(path)
    if start.startswith(b"MATLAB") or start[124:128] in (b"\0\1IM", b"\1\0MI"):
        return "MAT v5", matlab.variables(path)
    if matlab.is_version_4(start):
        return "MAT v4", matlab.old_variables(path)
    if start.startswith(npy.MAGIC_PREFIX):
        return "npy", _npy(path)
    if start.startswith(_ZIP):
        if not zipfile.is_zipfile(path):
            raise hdf5.truncated(path)
        return "npz", _npz(path, stack.enter_context(zipfile.ZipFile(path)))
    if any(magic.startswith(start) for magic in (b"MATLAB", npy.MAGIC_PREFIX, _ZIP)):
        raise hdf5.truncated(path)
    if start.startswith(b"# Created by Octave"):
        raise InputError(f"{path} is in Octave's text format; write it with `save -v7`")
    if path.suffix.lower() in tables.SUFFIXES:
        table = tables.read_table(path)
        return "CSV", iter([Stored("", table.shape, kind_of(table.dtype), table.__getitem__)])
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page, not the data; download the file itself")
    raise InputError(f"{path} is not an HDF5 file, nor MAT (v4 to v7.3), npy, npz or a .csv")


def _datasets(path: Path, file: h5py.File, mat: bool) -> Iterator[Stored]:
    groups, seen, entries = [("", file)], {file.id}, 0
    for prefix, group in groups:
        for name in group:
            if (entries := entries + 1) > _MAX_ENTRIES:
                raise InputError(f"{path} has over {_MAX_ENTRIES:,} entries; stack the samples")
            key = f"{prefix}{name}"
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                yield other(key, "link")
            elif isinstance(item := group[name], h5py.Dataset):
                # MATLAB and Octave show the axes in the reverse of HDF5's order.
                flipped = mat or "MATLAB_class" in item.attrs or "OCTAVE_NEW_FORMAT" in group.attrs
                refers = flipped and h5py.check_ref_dtype(item.dtype) is h5py.Reference
                yield _cell(path, key, item) if refers else _dataset(path, key, item, flipped)
            elif "MATLAB_sparse" in item.attrs:
                yield other(key, "sparse")
            elif isinstance(item, h5py.Group) and item.id not in seen and key[0] != "#":
                seen.add(item.id)
                groups.append((f"{key}/", item))


def _cell(path: Path, key: str, references: h5py.Dataset) -> Stored:
    """A cell, or a field of a struct array, refers to its entries in the group `#refs#`."""
    file = references.file

    def entry(place: Place) -> Stored:
        with hdf5.reading(path):
            item = file[reference] if (reference := references[place[::-1]]) else None
            plain = isinstance(item, h5py.Dataset)
            return _dataset(path, "", item, flipped=True) if plain else other("", "no array")

    if references.is_virtual or references.external or not references.shape:
        return other(key, "cell")
    return cell(str(path), key, references.shape[::-1], entry)


def _dataset(path: Path, key: str, array: h5py.Dataset, flipped: bool) -> Stored:
    if array.is_virtual or array.external:
        return other(key, "kept in other files")
    step = -1 if flipped else 1
    shape, kind = (array.shape or ())[::step], hdf5.text(array.attrs.get("MATLAB_class"))
    if array.attrs.get("MATLAB_empty"):
        return other(key, "empty")
    if h5py.check_string_dtype(array.dtype):
        return other(key, "text", shape)
    if kind in ("cell", "char", "logical") or "MATLAB_object_decode" in array.attrs:
        return other(key, str(kind), shape)

    def read(index: Index) -> np.ndarray:
        with hdf5.reading(path):
            hdf5.check_filters(array)
            return numbers(array[index[::step]].T if flipped else array[index])

    own = array.dtype.kind == "c" and array.ndim == 3 and not flipped
    return Stored(
        key,
        shape,
        kind_of(array.dtype),
        read,
        chunks=array.chunks and array.chunks[::step],
        axes=hdf5.text(array.attrs.get("axes")) or (hdf5.AXES.get(key) if own else None),
        ports=array.attrs.get("ports", array.file.attrs.get("ports")),
    )


def _npy(path: Path) -> Iterator[Stored]:
    with path.open("rb") as file:
        shape, dtype = _npy_header(path, file, path.stat().st_size)

    def read(index: Index) -> np.ndarray:
        with hdf5.reading(path):  # a new map for each read, so that read pages do not add up
            return numbers(np.array(np.load(path, mmap_mode="r")[index]))

    yield Stored("", shape, kind_of(dtype), read)


def _npz(path: Path, archive: zipfile.ZipFile) -> Iterator[Stored]:
    def load(member: zipfile.ZipInfo) -> np.ndarray:
        with hdf5.reading(path), archive.open(member) as file:
            return npy.read_array(file, allow_pickle=False)

    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise InputError(f"{path} is a ZIP archive without NumPy arrays; unpack or export them")
    for member in members:
        with archive.open(member) as file:
            shape, dtype = _npy_header(path, file, member.file_size)
        key = member.filename.removesuffix(".npy")
        yield loaded(str(path), key, shape, dtype, partial(load, member))


def _npy_header(path: Path, file: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype]:
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if not dtype.hasobject and file.tell() + math.prod(shape) * dtype.itemsize > size:
        raise hdf5.truncated(path)
    return shape, dtype
