"""Opening HDF5 files that may be anything, with one clear line for each way of failing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import h5py

from fedcsi.errors import InputError
from fedcsi.files import StrPath

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LISTED_KEYS = 8


@contextmanager
def open_file(path: StrPath) -> Iterator[h5py.File]:
    """Open a file to read. HDF5's failures, at the start or in the block, become `InputError`."""
    try:
        _check_kind(Path(path))
        with h5py.File(path, "r") as file:
            yield file
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"cannot read {path}: {os.strerror(error.errno)}") from error
        if "truncated file" in str(error):
            raise InputError(f"{path} is truncated; copy or write it again") from error
        raise InputError(f"{path} is corrupt: {' '.join(str(error).split()):.160}") from error


def own_array(file: h5py.File, key: str) -> h5py.Dataset | None:
    """Return the array `key`, if there is one. Refuse one whose values lie in another file."""
    link = file.get(key, getlink=True)
    if link is None:
        return None
    if not isinstance(link, h5py.HardLink):
        raise InputError(f"{file.filename}: {key!r} is a link; store the array itself in the file")
    array = file[key]
    if not isinstance(array, h5py.Dataset) or array.shape is None:
        return None
    if array.is_virtual or array.external:
        raise InputError(
            f"{file.filename}: {key!r} keeps its values in other files; store them in this one"
        )
    return array


def contents(file: h5py.File) -> str:
    """List the first keys of a file with their shapes, on one line, following no link."""
    entries = []
    for key in islice(file, _LISTED_KEYS):
        if not isinstance(file.get(key, getlink=True), h5py.HardLink):
            entries.append(f"{key!r:.40} (link)")
        elif isinstance(item := file[key], h5py.Dataset) and not item.is_virtual:
            entries.append(f"{key!r:.40} {list(item.shape or ())}")
        else:
            entries.append(f"{key!r:.40} ({type(item).__name__.lower()})")
    if len(file) > _LISTED_KEYS:
        entries.append(f"and {len(file) - _LISTED_KEYS} more")
    return ", ".join(entries) or "nothing"


def _check_kind(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}")
    with path.open("rb") as stream:
        start = stream.read(64)
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data; run `git lfs pull`")
    if len(start) < 64 and _SIGNATURE.startswith(start[: len(_SIGNATURE)]):
        raise InputError(f"{path} is truncated; copy or write it again")
    if not h5py.is_hdf5(path):
        raise InputError(f"{path} is not an HDF5 file")
