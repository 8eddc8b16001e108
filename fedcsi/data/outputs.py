"""Which existing files an output may replace."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import h5py

from fedcsi.errors import InputError
from fedcsi.files import StrPath

_DATA_SUFFIXES = (".mat", ".npy", ".npz", ".csv", ".tsv")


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
    if h5py.is_hdf5(path) or path.suffix.lower() in _DATA_SUFFIXES:
        raise InputError(f"{out} holds other data; name another file to write, or delete it first")
