"""Which existing files an output may replace."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import h5py

from fedcsi.data.foreign import tables
from fedcsi.errors import InputError
from fedcsi.files import StrPath

#: Those of data that no signature of HDF5 gives away.
_SUFFIXES = (".mat", ".npy", ".npz", *tables.SUFFIXES)
#: How a reports file starts, and a pairs file: with a length, and then JSON.
_OWN_START = re.compile(rb"fedcsi reports\n|.{4}\0{4}\{", re.DOTALL)


def check_output(out: StrPath, inputs: Iterable[StrPath] = (), csi: bool = True) -> None:
    """Refuse to write over one of the `inputs`, or over data that may be the only copy.

    That is another tool's data, and any CSI file unless the output is `csi` too.
    """
    path = Path(out)
    if not (path.is_file() and path.stat().st_size):
        return
    if any(map(path.samefile, inputs)):
        raise InputError(f"{out} is the input file; name another file to write")
    with suppress(OSError), h5py.File(path) as file:
        if csi and {"format_version", "settings"} <= file.attrs.keys():
            return
    with path.open("rb") as stream:
        own = _OWN_START.match(stream.read(16))
    if not own and (h5py.is_hdf5(path) or path.suffix.lower() in _SUFFIXES):
        raise InputError(f"{out} holds other data; name another file to write, or delete it first")
