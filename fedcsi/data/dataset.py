"""A set of CSI samples in memory."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fedcsi.csi.eigen import Ports
from fedcsi.csi.transforms import Csi
from fedcsi.errors import InputError

#: The optional per-sample arrays of a `CsiSet`.
EXTRAS = ("labels", "env", "pos", "response", "domain", "fft_size")

#: The columns of `CsiSet.labels` (HybridCVLNet, arXiv 2304.00070, Table II).
LABELS = ("CDL-A", "CDL-B", "CDL-C", "CDL-D", "CDL-E", "LOS", "NLOS")

MAX_SAMPLES = 10**8
MAX_ROWS = 4096  # delays or subcarriers
MAX_ANTENNAS = 1024
MAX_MEMORY_BYTES = 8 * 2**30  # of a set that is held at once


@dataclass(frozen=True, eq=False)
class CsiSet:
    """CSI samples, and whatever else is known about each.

    Attributes:
        h: complex64 `[sample, delay, angle]`, at any scale. With `ports`, it holds eigenvectors,
            `[sample, subband, port]`.
        labels: uint8 `[sample, 7]`, ones at the categories of `LABELS` that apply.
        env: int `[sample]`, the propagation environment.
        pos: float `[sample, 2 or 3]`, the UE position in m.
        response: complex64 `[sample, subcarrier, antenna]`, before the cut in delay.
        domain: int `[sample]`, the index of the source where several are mixed.
        codeword: float `[sample, value]`, what an encoder is to give; never in a CSI file.
        fft_size: int `[sample]`, all equal, if `response` is only the start of a band of so many
            subcarriers.
        settings: how the samples were made.
        ports: the array's layout if the samples are eigenvectors, and None if they are channels.
    """

    h: Csi
    labels: np.ndarray | None = None
    env: np.ndarray | None = None
    pos: np.ndarray | None = None
    response: Csi | None = None
    domain: np.ndarray | None = None
    codeword: np.ndarray | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    ports: Ports | None = None
    fft_size: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.h)

    @property
    def shape(self) -> tuple[int, int]:
        """The size of one sample, `(delay, angle)` or `(subband, port)`."""
        return self.h.shape[1], self.h.shape[2]

    def arrays(self) -> dict[str, Any]:
        """Return `h` and the extras that are present, by name."""
        found = {name: getattr(self, name) for name in ("h", *EXTRAS, "codeword")}
        return {name: array for name, array in found.items() if array is not None}

    def take(self, indices: np.ndarray | list[int] | slice) -> "CsiSet":
        """Return the samples that an index array, a mask or a slice selects."""
        return replace(self, **{name: array[indices] for name, array in self.arrays().items()})


def concatenate(sets: Iterable[CsiSet]) -> CsiSet:
    """Join sets of one shape, keeping the extras and settings that all of them have alike."""
    parts = list(sets)
    if not parts:
        raise InputError("there are no sets of samples to join")
    shapes = sorted({part.shape for part in parts})
    if len(shapes) > 1:
        sizes = " and ".join(f"{delay} x {angle}" for delay, angle in shapes)
        raise InputError(f"cannot join samples of different sizes (delay x angle): {sizes}")
    if len({part.ports for part in parts}) > 1:
        raise InputError("cannot join eigenvectors with channels, or with those of another array")
    joined: dict[str, Any] = {}
    for name in parts[0].arrays():
        arrays = [getattr(part, name) for part in parts]
        if all(array is not None and array.shape[1:] == arrays[0].shape[1:] for array in arrays):
            joined[name] = np.concatenate(arrays)
    settings = {
        key: value
        for key, value in parts[0].settings.items()
        if all(key in part.settings and part.settings[key] == value for part in parts)
    }
    return CsiSet(**joined, settings=settings, ports=parts[0].ports)


def collect(batches: Iterable[CsiSet], samples: int) -> CsiSet:
    """Join like batches that hold `samples` samples in all, without holding any of them twice."""
    whole, start = None, 0
    for batch in batches:
        arrays = batch.arrays()
        if whole is None:
            empty = {name: np.empty((samples, *a.shape[1:]), a.dtype) for name, a in arrays.items()}
            whole = replace(batch, **empty)  # type: ignore[arg-type]
        for name, array in arrays.items():
            getattr(whole, name)[start : start + len(batch)] = array
        start += len(batch)
    assert whole is not None and start == samples
    return whole


def rebatch(sets: Iterable[CsiSet], size: int) -> Iterator[CsiSet]:
    """Yield the samples of like sets in batches of `size`, of which only the last may be short."""
    waiting: list[CsiSet] = []
    room = size
    for data in sets:
        start = 0
        while len(data) - start >= room:
            last = data.take(slice(start, start + room))
            yield concatenate([*waiting, last]) if waiting else last
            start, waiting, room = start + room, [], size
        if start < len(data):
            waiting.append(data.take(slice(start, None)))
            room -= len(waiting[-1])
    if waiting:
        yield concatenate(waiting)


def hold_out(data: CsiSet, share: float) -> tuple[CsiSet, CsiSet]:
    """Return the validation samples, which are the first ones, and the training samples."""
    held = math.ceil(share * len(data))
    if len(data) <= held:
        raise InputError("training needs at least 2 samples: one of them validates")
    return data.take(slice(held)), data.take(slice(held, None))


def check_size(what: str, samples: int, rows: int, antennas: int) -> None:
    """Raise `InputError` if an array of CSI is past the limits on its shape."""
    if samples > MAX_SAMPLES or rows > MAX_ROWS or antennas > MAX_ANTENNAS:
        raise InputError(
            f"{what} has shape {[samples, rows, antennas]}; the limits are {MAX_SAMPLES:,} "
            f"samples, {MAX_ROWS} rows and {MAX_ANTENNAS} antennas"
        )


def check_memory(what: str, size_bytes: int) -> None:
    """Raise `InputError` if `size_bytes` is more than may be held at once."""
    if size_bytes > MAX_MEMORY_BYTES:
        raise InputError(
            f"{what} needs {size_bytes / 2**30:,.1f} GiB of memory; the limit is "
            f"{MAX_MEMORY_BYTES // 2**30} GiB"
        )
