"""Opening HDF5 and other data files, with one clear line for each way of failing."""

import csv
import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

import h5py

from fedcsi.errors import InputError
from fedcsi.files import StrPath

#: The arrays of fedcsi's own files.
AXES = {"h": "sample,delay,angle", "w": "sample,subband,port"}

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_TRUNCATED = re.compile("truncated file|^EOF|^Not enough bytes")  # HDF5's, NumPy's and SciPy's
_BUILT_IN = (OSError, LookupError, RuntimeError, TypeError, ValueError, EOFError, OverflowError)
_PARSERS = (struct.error, zlib.error, csv.Error, BadZipFile, SyntaxError, TokenError)


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Turn a library's failures on the file `path` into `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (*_BUILT_IN, *_PARSERS) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"cannot read {path}: {os.strerror(error.errno)}") from error
        if _TRUNCATED.search(str(error)):
            raise truncated(path) from error
        raise InputError(f"{path} is corrupt: {' '.join(str(error).split()):.160}") from error


def truncated(path: StrPath) -> InputError:
    """Return the error for a file that ends too soon."""
    return InputError(f"{path} is truncated; copy or write it again")


def first_bytes(path: Path) -> bytes:
    """Return the start of a file, or refuse one that holds no data in any format."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}")
    with path.open("rb") as stream:
        start = stream.read(128)
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data; run `git lfs pull`")
    if len(start) < 64 and _SIGNATURE.startswith(start[: len(_SIGNATURE)]):
        raise truncated(path)
    return start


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
    check_filters(array)
    return array


def check_filters(array: h5py.Dataset) -> None:
    """Raise `InputError` if the values need a plug-in that h5py lacks, such as Blosc or Zstd."""
    plan = array.id.get_create_plist()
    for code, _, _, name in map(plan.get_filter, range(plan.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{array.file.filename} needs the HDF5 filter {text(name) or code!r:.40}, "
                "which h5py lacks; save it with gzip, or set HDF5_PLUGIN_PATH"
            )


def text(attribute: object) -> str | None:
    """Return an attribute's value if it is text."""
    value = attribute.decode(errors="replace") if isinstance(attribute, bytes) else attribute
    return value if isinstance(value, str) else None
