"""Which array of a file holds the CSI and what its axes are, where that is beyond doubt.

Elsewhere the user gets the keys, the shapes and a command to correct.
"""

import math
import shlex
from contextlib import suppress
from pathlib import Path

from fedcsi.data.foreign import axes, csinet
from fedcsi.data.foreign.guessing import SIONNA, guess
from fedcsi.data.foreign.stored import Stored, joined, listing, pairs
from fedcsi.errors import InputError

_HINTS = {
    "cell": "a cell must hold arrays of one shape, and no cells",
    "sparse": "save a sparse matrix as `full(H)`",
    "objects": "fedcsi loads no pickle",
}


def named(arrays: dict[str, Stored], key: str) -> Stored | None:
    """Return the array `key`: a name, a path such as `data/H` or `data.H`, or `RE,IM`."""
    for name in (key, key.strip("/ "), key.replace(".", "/"), f"{key}/value"):  # the last: Octave
        if name in arrays:
            return arrays[name]
    real, comma, imag = key.partition(",")
    if not comma:
        return pairs(arrays).get(key)
    first, second = named(arrays, real), named(arrays, imag)
    if first and second and first.kind == second.kind == "real" and first.shape == second.shape:
        return joined(first, second)
    return None


def candidates(path: Path, arrays: dict[str, Stored], key: str | None) -> list[Stored]:
    """Return the arrays that may hold the CSI, the likeliest first."""
    held = listing(arrays.values())
    if key is not None:
        if (array := named(arrays, key)) is None:
            what = "two real arrays of one shape" if "," in key else "array"
            raise InputError(f"{path} has no {what} {key!r}; it holds {held}")
        found = [array]
    else:
        split = list(pairs(arrays).values())
        parts = {part for array in split for part in array.key.split(",")}
        found = split + [array for array in arrays.values() if array.key not in parts]
    if usable := [array for array in found if array.numeric]:
        return sorted(usable, key=lambda a: (a.kind != "complex", -math.prod(a.shape)))
    hint = next((f"; {_HINTS[array.kind]}" for array in found if array.kind in _HINTS), "")
    what = "samples" if key is None else f"samples under {key!r}"
    raise InputError(f"{path} has no {what}; it holds {held}{hint}")


def fitting(found: list[Stored], terms: tuple[axes.Term, ...]) -> list[Stored]:
    """Return the arrays that the named axes fit."""
    fits = []
    for array in found:
        with suppress(InputError):
            fits.append(axes.bind(array, terms).array)
    return fits


def recognised(found: list[Stored], form: str) -> list[tuple[Stored, str]]:
    """Return the arrays whose axes are stated or follow from a convention, each with its axes."""
    stated = [(array, array.axes) for array in found if array.axes and _valid(array.axes)]
    own = [(array, names) for array, names in stated if array.key in ("h", "w")]
    if stated:
        return sorted(own, key=lambda pair: pair[0].key)[:1] or stated
    for key, rule in ((csinet.KEY, csinet.row_axes), (csinet.RESPONSE_KEY, csinet.response_axes)):
        if known := [(a, names) for a in found if a.key == key and (names := rule(a))]:
            return known
    array = found[0]
    if len(found) == 1 and (names := csinet.row_axes(array)) and array.shape[1] == 2048:
        rows = array.read((slice(8), slice(None)))
        if form == "CSV" or csinet.offset_of(rows[:, :1024] + 1j * rows[:, 1024:], str(array)):
            return [(array, names)]
    if [other.kind for other in found].count("complex") == 1 and len(array.shape) == len(SIONNA):
        # Sionna's impulse responses have seven axes too, of which the last two are paths and time.
        _, _, rx, _, tx, times, subcarriers = array.shape
        if times == 1 < subcarriers and rx < tx:
            return [(array, ",".join(SIONNA))]
    return []


def ambiguous(path: Path, arrays: dict[str, Stored], array: Stored, names: str = "") -> InputError:
    """Return the error that lists a file's arrays and ends in a command to import `array`."""
    doubt = "several arrays fit" if names else "its axes are ambiguous"
    if not names and array.kind == "real":
        doubt += ": complex values need an axis reim, or two arrays as --key RE,IM"
    key = ["--key", array.key] * bool(array.key)
    out = f"{path.resolve().stem}-csi.h5"
    place = f"./{path}" if str(path).startswith("-") else str(path)
    words = [place, *key, "--axes", names or guess(array, path.is_dir()), "--out", out]
    subject = "is a folder of files that hold" if path.is_dir() else "holds"
    return InputError(
        f"{path} {subject} {listing(arrays.values())}, and {doubt}. Check this guess, with "
        f"--axes from {', '.join(axes.NAMES)}: fedcsi data import {shlex.join(words)}"
    )


def _valid(names: str) -> bool:
    try:
        return bool(axes.parse(names))
    except InputError:
        return False
