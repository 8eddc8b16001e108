"""Reading fedcsi's own layout: HDF5 with `h` or `w`, and the extras that fit it."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import h5py
import numpy as np

from fedcsi.csi.eigen import Ports
from fedcsi.csi.transforms import Csi, to_angle_delay, unit_energy
from fedcsi.data import window
from fedcsi.data.dataset import EXTRAS, LABELS, MAX_ROWS, CsiSet, check_memory, check_size
from fedcsi.data.hdf5 import AXES, own_array, text
from fedcsi.data.scaling import NOT_FINITE, ZERO, ZERO_SUBBAND, peaks, rescaled
from fedcsi.errors import InputError

FORMAT_VERSION = 1

_READ_BYTES = 2**23
_WHOLE = 1 - 1e-6


def native_key(file: h5py.File) -> str | None:
    """Return "h" or "w" if the file has this layout, and None if it has another tool's."""
    if isinstance(file.attrs.get("format_version"), np.integer):
        _version(file, file.filename)
    for key, axes in AXES.items():
        if (array := own_array(file, key)) is not None:
            stated = (text(array.attrs.get("axes")) or axes).replace(" ", "")
            fits = array.dtype.kind == "c" and array.ndim == 3 and stated == axes
            return key if fits and "MATLAB_class" not in array.attrs else None
    return None


class NativeReader:
    """An open file whose layout has been checked."""

    def __init__(self, file: h5py.File, name: str, key: str) -> None:
        self.name = name
        self.version = _version(file, name)
        self.settings = _settings(file)
        self.key, self.array = key, file[key]
        self.shape: tuple[int, int, int] = self.array.shape
        self.dtype: str = self.array.dtype.name
        if not self.array.size:
            raise InputError(f"{name}: {key!r} has no samples (shape {list(self.shape)})")
        check_size(f"{name}: {key!r}", *self.shape)
        self.ports = _ports(file, self.array, name) if self.key == "w" else None
        present = {key: own_array(file, key) for key in EXTRAS if file.get(key, getlink=True)}
        self._partial = present.get("fft_size") is not None
        self.extras = {key: a for key, a in present.items() if a is not None and self._fits(key, a)}
        self.ignored = tuple(key for key in present if key not in self.extras)
        self._arrays = {self.key: self.array, **self.extras}
        self.sample_bytes = sum(8 * math.prod(a.shape[1:]) for a in self._arrays.values())

    def __len__(self) -> int:
        return self.array.shape[0]

    def sets(self) -> Iterator[tuple[CsiSet, np.ndarray]]:
        """Yield samples times 2^shift, and those shifts, in reads of whole chunks."""
        chunks = [a.chunks[0] for a in self._arrays.values() if a.chunks and a.dtype.kind == "c"]
        chunk = max(chunks, default=1)
        step = chunk * math.ceil(_READ_BYTES / self.sample_bytes / chunk)
        check_memory(f"one read from {self.name}", min(step, len(self)) * self.sample_bytes)
        for start in range(0, len(self), step):
            rows = np.arange(start, min(start + step, len(self)))
            h, shift = self._checked(self.key, rows)
            extras = self.read_extras(rows, shift, self.extras)
            yield CsiSet(h, **extras, settings=self.settings, ports=self.ports), shift

    def notes(self) -> tuple[str, ...]:
        """Recall what an import cut off, since every figure on the file leaves that out."""
        match self.settings:
            case {"imported": {"energy_kept": float(kept)}} if kept < _WHOLE:
                return (f"its import kept {window.described(kept)}",)
        return ()

    def read_extras(
        self, rows: np.ndarray, shift: np.ndarray, names: Iterable[str]
    ) -> dict[str, Any]:
        """Return some extras of the ascending `rows`, whose samples have been scaled by 2^shift."""
        extras = {
            key: self._checked(key, rows, shift)[0] if key == "response" else self._read(key, rows)
            for key in names
        }
        if "labels" in extras:
            wrong = np.isin(extras["labels"], (0, 1), invert=True)
            self._refuse("labels", rows, wrong, "has a value other than 0 or 1")
        if (sizes := extras.get("fft_size")) is not None:
            wrong = (sizes != self.extras["fft_size"][0]) | (sizes < 1) | (sizes > MAX_ROWS)
            self._refuse("fft_size", rows, wrong, f"is not one size from 1 to {MAX_ROWS} for all")
        types = {"labels": np.uint8, "env": np.int64, "domain": np.int64, "pos": np.float64}
        return {key: np.asarray(array, types.get(key)) for key, array in extras.items()}

    def _read(self, key: str, rows: np.ndarray) -> np.ndarray:
        values = self._arrays[key][rows[0] : rows[-1] + 1]
        return values if len(values) == len(rows) else values[rows - rows[0]]

    def _checked(
        self, key: str, rows: np.ndarray, shift: np.ndarray | int = 0
    ) -> tuple[Csi, np.ndarray]:
        """Return complex samples times 2^shift, and the shifts, changed where that is unsafe."""
        values = self._read(key, rows)
        peak = peaks(values)
        self._refuse(key, rows, ~np.isfinite(peak), NOT_FINITE)
        self._refuse(key, rows, peak == 0, ZERO)
        if key == "w":
            self._refuse(key, rows, np.count_nonzero(values, axis=2) == 0, ZERO_SUBBAND)
        return rescaled(values, peak, shift)

    def _refuse(self, key: str, rows: np.ndarray, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            index = rows[np.argwhere(wrong)[0, 0]]
            raise InputError(f"{self.name}: sample {index} of {key!r} {problem}")

    def _fits(self, key: str, extra: h5py.Dataset) -> bool:
        """Tell whether an array with an extra's name is that extra; other tools use these names."""
        kind, shape = extra.dtype.kind, extra.shape[1:]
        if extra.shape[:1] != (len(self),):
            return False
        if key == "labels":
            return kind in "biuf" and shape == (len(LABELS),)
        if key == "pos":
            return kind in "iuf" and shape in ((2,), (3,))
        if key != "response":
            return kind in "iu" and shape == ()
        _, taps, antennas = self.array.shape
        if kind != "c" or len(shape) != 2 or shape[0] < taps or shape[1] != antennas:
            return False
        check_size(f"{self.name}: 'response'", *extra.shape)
        return self.key == "h" and (self._partial or not _differ(self.array[:1], extra[:1]))


def _differ(h: np.ndarray, response: np.ndarray) -> bool:
    """Tell whether a response transforms to something other than `h`, up to a gain."""
    if not (np.isfinite(h).all() and np.isfinite(response).all()):
        return False  # reading the sample reports it
    derived = unit_energy(to_angle_delay(unit_energy(response), h.shape[1]))
    return bool(abs(np.vdot(derived, unit_energy(h))) < 0.99)


def _ports(file: h5py.File, w: h5py.Dataset, name: str) -> Ports:
    try:
        return Ports.of(w.shape[2], w.attrs.get("ports", file.attrs.get("ports")))
    except InputError as error:
        raise InputError(f"{name}: attribute 'ports': {error}") from None


def _version(file: h5py.File, name: str) -> int | None:
    version = file.attrs.get("format_version")
    if version is None:
        return None
    if not isinstance(version, np.integer) or version > FORMAT_VERSION:
        shown = version.item() if isinstance(version, np.generic) else str(version)
        raise InputError(
            f"{name} has format version {shown!r:.20}, and this fedcsi reads up to "
            f"{FORMAT_VERSION}; upgrade fedcsi"
        )
    return int(version)


def _settings(file: h5py.File) -> dict[str, Any]:
    """Return the recorded settings. Another tool's attribute of that name counts as none."""
    try:
        settings = json.loads(file.attrs.get("settings", "{}"))
    except (TypeError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}
