"""Likely names for an array's axes. They are only ever suggested to the user."""

import math
from contextlib import suppress

import numpy as np

from fedcsi.data.foreign import csinet
from fedcsi.data.foreign.stored import Stored
from fedcsi.errors import InputError

#: The axes of Sionna's frequency responses.
SIONNA = ("sample", "sample", "rx", "sample", "antenna", "sample", "subcarrier")

#: The side of the corner whose values are looked at, and the largest array that is opened for it.
_CORNER, _MOST_VALUES = 64, 2**25
#: How much less alike the neighbours along one axis must be, for it to count as the samples'.
_CLEARLY = 0.1


def guess(array: Stored, single: bool) -> str:
    """Return the axes, as `--axes` takes them. `single`: the array is one sample."""
    if len(array.shape) == len(SIONNA) and array.kind == "complex":
        return ",".join(n for n, size in zip(SIONNA, array.shape, strict=True) if size > 1)
    if known := csinet.row_axes(array) or csinet.response_axes(array):
        return known
    left = {axis: size for axis, size in enumerate(array.shape) if size > 1}
    names, key = {}, array.key.lower()

    def give(name: str, axis: int) -> None:
        names[axis] = name
        del left[axis]

    if array.kind == "real":
        last = max(left)
        if twos := [axis for axis, size in left.items() if size == 2]:
            give("reim", twos[-1])
        else:
            return ",".join(["sample"] * (len(left) - 1) + [f"reim=2,antenna={left[last] // 2}"])
    longest = max(left, key=left.__getitem__, default=0)
    many = left.get(longest, 0) >= (500 if len(left) > 2 else 1000) and left[longest] % 2 == 0
    if not single and (len(left) > 2 or (many and len(left) == 2)):
        give("sample", _independent(array, list(left), longest if many else min(left)))
    while len(left) > 3:
        give("sample", min(left))
    if len(left) == 3:
        give("rx", min(left, key=left.__getitem__))
    row = "subband" if key[:1] == "w" else "delay" if "delay" in key else "subcarrier"
    column = "port" if key[:1] == "w" else "angle" if "ang" in key else "antenna"
    if left:  # arrays tend to have a power of two of elements, and bands to be longer
        give(column, min(left, key=lambda axis: (left[axis].bit_count() > 1, left[axis])))
    if left:
        give(row, min(left))
    return ",".join(names[axis] for axis in sorted(names))


def _independent(array: Stored, axes: list[int], otherwise: int) -> int:
    """Return the one of three `axes` along which neighbouring values are clearly least alike.

    A few paths make a channel turn steadily from one antenna or subcarrier to the next, and
    nothing ties one sample to the next.
    """
    if array.kind != "complex" or len(axes) != 3 or math.prod(array.shape) > _MOST_VALUES:
        return otherwise
    with suppress(InputError), np.errstate(all="ignore"):
        corner = array.read((slice(_CORNER),) * len(array.shape))
        phases = np.nan_to_num(np.sign(corner))
        turns = (np.moveaxis(phases, axis, -1) for axis in axes)
        sums = np.array([np.abs(np.vecdot(p[..., :-1], p[..., 1:])).mean() for p in turns])
        steps = np.array(corner.shape)[axes] - 1
        alike = (sums - np.sqrt(steps)) / steps  # about 0 for noise, and 1 for a single path
        if np.median(alike) - alike.min() > _CLEARLY:
            return axes[alike.argmin()]
    return otherwise
