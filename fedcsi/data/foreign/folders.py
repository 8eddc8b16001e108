"""A folder with one file for each sample, as one array whose first axis counts the files."""

import re
from pathlib import Path

import numpy as np

from fedcsi.data.foreign.containers import SUFFIXES, open_arrays
from fedcsi.data.foreign.layouts import named
from fedcsi.data.foreign.stored import Index, Place, Stored, listing, stacked
from fedcsi.errors import InputError

_DIGITS = re.compile(r"(\d+)")


def members(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the samples' files in the order of their numbers, and the data files left out.

    Where most files are numbered, one that is not, such as `positions.npy`, is no sample.
    """
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    if not found:
        raise InputError(f"{folder} is a folder with no MAT, HDF5, npy, npz or CSV files in it")
    found.sort(key=_natural)
    numbered = [path for path in found if _DIGITS.search(path.stem)]
    if 2 * len(numbered) < len(found):
        return found, []
    return numbered, [path for path in found if not _DIGITS.search(path.stem)]


def as_array(paths: list[Path], first: Stored) -> Stored:
    """Return the array that stacks what each file holds under the key of `first`."""

    def read_one(place: Place, index: Index) -> np.ndarray:
        with open_arrays(path := paths[place[0]]) as (_, arrays):
            array = named(arrays, first.key)
            if array is None or (array.shape, array.kind) != (first.shape, first.kind):
                raise InputError(
                    f"{path} holds {listing(arrays.values())}, unlike {paths[0].name} with {first}"
                )
            return array.read(index)

    return stacked((len(paths),), first, read_one)


def _natural(path: Path) -> tuple[list[int | str], str]:
    parts = _DIGITS.split(path.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name
