"""From a stored array with named axes to channels or eigenvectors, a batch at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from fedcsi.csi.eigen import SUBBANDS, Ports, subband_eigenvectors
from fedcsi.csi.transforms import to_angle, to_angle_delay, to_antenna, to_response
from fedcsi.data import window
from fedcsi.data.dataset import CsiSet, check_size
from fedcsi.data.foreign import csinet
from fedcsi.data.foreign.finding import Found
from fedcsi.data.foreign.stored import combine
from fedcsi.data.scaling import NOT_FINITE, ZERO, ZERO_SUBBAND, peaks, rescaled
from fedcsi.errors import InputError
from fedcsi.validation import Settings

DEFAULT_TAPS = 32
MAX_VALUES = 2**34  # complex values in a file or a folder: 128 GiB in single precision

_OFFSET_RECORDS = 16


class Options(Settings):
    """The choices of `data import`; `import_data` describes them."""

    taps: PositiveInt | None = None
    first_tap: int = 0
    broadside: NonNegativeInt = 0
    offset: float | None = None
    subbands: PositiveInt | None = None
    ports: Any = None
    drop_zeros: bool = False
    full_response: bool = False


class Conversion:
    """Reads what `find` found, and keeps account of what that lost."""

    def __init__(self, found: Found, options: Options) -> None:
        self.found, self.options, self.offset = found, options, options.offset
        self.names = names = set(found.layout.names)
        array = found.layout.array
        self.where = f"{found.path}: {array.key!r}" if array.key else str(found.path)
        records, self.rx, self.rows, columns, _ = found.layout.shape
        eigen = bool(names & {"port", "subband"} or options.subbands or options.ports)
        channels = names & {"antenna", "angle", "subcarrier", "delay"} or self.rx > 1
        #: Whether eigenvectors are to be computed, as opposed to read.
        self.derives = eigen and bool(channels)
        if not eigen:
            whole = array.axes and "delay" in names  # a file that says what it holds is kept
            kept = options.taps or (self.rows if whole else min(self.rows, DEFAULT_TAPS))
        elif "subband" in names or not self.derives:
            kept = options.subbands or self.rows
        else:
            kept = options.subbands or min(self.rows, SUBBANDS)
        #: Of the result, before any zero sample is dropped.
        self.shape = (records * (1 if eigen else self.rx), kept, columns)
        check_size(self.where, records * self.rx, self.rows, columns)
        if records * self.rx * self.rows * columns > MAX_VALUES:
            raise InputError(f"{self.where} is past the limit of {MAX_VALUES:,} complex values")
        self.ports = Ports.of(columns, options.ports or array.ports) if eigen else None
        self._check_options()
        band = csinet.SUBCARRIERS if found.response else self.rows * options.full_response
        self.sample_bytes = 8 * (kept + band) * columns
        self.samples = self.dropped = 0
        self._profile = np.zeros(self.rows)

    def _check_options(self) -> None:
        options, kept = self.options, self.shape[1]
        cuts = options.taps or options.first_tap or options.full_response
        moved = options.first_tap or options.broadside
        problem = None
        if kept > self.rows:
            problem = f"has {self.rows} rows, too few for {kept}"
        elif abs(options.first_tap) >= self.rows:
            problem = f"has no delay row {options.first_tap}"
        elif options.broadside >= (self.shape[2] if "angle" in self.names else 1):
            problem = f"has no angle {options.broadside} for --broadside"
        elif self.ports and cuts:
            problem = "gives eigenvectors, which take no --taps, --first-tap or --full-response"
        elif self.ports and not self.derives and kept != self.rows:
            problem = "holds eigenvectors, whose subbands cannot be changed"
        elif self.found.response and moved:
            problem = "has HF_all, which would not fit after --first-tap or --broadside"
        if problem:
            raise InputError(f"{self.where} {problem}")

    def sets(self) -> Iterator[tuple[CsiSet, np.ndarray, np.ndarray]]:
        """Yield samples times 2^shift, those shifts, and the record that each sample is from."""
        start, each = 0, 1 if self.ports else self.rx
        for raw in self.found.layout.batches():
            values = combine(raw[..., 0], raw[..., 1]) if raw.shape[4] == 2 else raw[..., 0]
            values = values.reshape(-1, self.rx // each, self.rows, self.shape[2])
            numbers = start + np.arange(len(values))
            start += len(values)
            values, shifts, numbers = self._screened(values, numbers)
            if not len(numbers):
                continue
            if self.options.broadside:
                values = np.roll(values, -self.options.broadside, axis=3)
            self.samples += len(values)
            if self.ports:
                w = self._eigenvectors(values, numbers)
                yield CsiSet(w, ports=self.ports), shifts * (not self.derives), numbers
            else:
                yield self._channels(values[:, 0], numbers), shifts, numbers // each
        if not self.samples:
            raise InputError(f"{self.where}: every sample is all zero")

    def _screened(self, values: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the samples that are not zero, at a safe scale, their shifts and their numbers."""
        if self.offset is None:
            key, first = self.found.layout.array.key, values[:_OFFSET_RECORDS]
            split = "reim" in self.names or "," in key
            self.offset = csinet.offset_of(first, self.where, key) if split else 0.0
        if self.offset:
            filled = values.any(axis=(1, 2, 3), keepdims=True)  # zeros mark a gap, offset or not
            values = values - filled * values.dtype.type(self.offset * (1 + 1j))
        values = _native(values)
        peak = peaks(values)
        self._refuse(numbers, ~np.isfinite(peak), NOT_FINITE)
        live = peak > 0
        if not self.options.drop_zeros:
            self._refuse(numbers, ~live, ZERO)
        self.dropped += len(live) - int(live.sum())
        return *rescaled(values if live.all() else values[live], peak[live]), numbers[live]

    def _channels(self, values: np.ndarray, numbers: np.ndarray) -> CsiSet:
        h, taps = self._angle_delay(values), self.shape[1]
        if self.options.first_tap:
            h = np.roll(h, -self.options.first_tap, axis=1)
        power = np.vecdot(h, h).real.astype(float)
        self._profile += (power / power.sum(axis=1, keepdims=True)).sum(axis=0)
        empty = ~power[:, :taps].any(axis=1)
        self._refuse(numbers, empty, f"has no energy in the {taps} rows kept; raise --taps")
        kept = np.ascontiguousarray(h[:, :taps])
        if self.found.response:
            fft_size = np.full(len(h), csinet.FFT_SIZE)
            return CsiSet(kept, response=self._response(numbers), fft_size=fft_size)
        return CsiSet(kept, response=to_response(h) if self.options.full_response else None)

    def _angle_delay(self, values: np.ndarray) -> np.ndarray:
        if "subcarrier" in self.names:
            return to_angle_delay(self._antennas(values), self.rows)
        return values if "angle" in self.names else to_angle(values)

    def _antennas(self, values: np.ndarray) -> np.ndarray:
        return to_antenna(values) if "angle" in self.names else values

    def _eigenvectors(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        w, subbands = values[:, 0], self.shape[1]
        if "delay" in self.names:
            band = math.ceil(self.rows / subbands) * subbands
            w = subband_eigenvectors(to_response(self._angle_delay(values), band), subbands)
        elif self.derives:
            w = subband_eigenvectors(self._antennas(values), subbands)
        self._refuse(numbers, np.count_nonzero(w, axis=2).min(axis=1) == 0, ZERO_SUBBAND)
        return w

    def _response(self, numbers: np.ndarray) -> np.ndarray:
        """Return `HF_all` as a response over antennas. Its scale is not that of `HT`."""
        assert self.found.response
        records = self.found.response.records(slice(numbers[0], numbers[-1] + 1))
        values = _native(records[numbers - numbers[0], 0, :, :, 0])
        peak = peaks(values)
        self._refuse(numbers, ~np.isfinite(peak), f"{NOT_FINITE} in {csinet.RESPONSE_KEY!r}")
        self._refuse(numbers, peak == 0, f"is all zero in {csinet.RESPONSE_KEY!r}")
        return np.ascontiguousarray(to_antenna(rescaled(values, peak)[0]))

    def _refuse(self, numbers: np.ndarray, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            record, rx = divmod(int(numbers[wrong.argmax()]), 1 if self.ports else self.rx)
            which = f"sample {record}" + f" (rx {rx})" * (self.rx > 1 and not self.ports)
            if self.found.path.is_dir():
                files = self.found.layout.array.shape[0]
                which += (
                    f" ({self.found.inputs[record * files // self.found.layout.shape[0]].name})"
                )
            raise InputError(f"{self.where}: {which} {problem}")

    @property
    def energy_kept(self) -> float:
        """The mean share of a sample's energy that the kept rows have, of the samples read."""
        return 1 - float(self._profile[self.shape[1] :].sum()) / max(self.samples, 1)

    def notes(self) -> tuple[str, ...]:
        """Say how the file was read, once all of it has been."""
        found, (_, kept, _) = self.found, self.shape
        array = found.layout.array
        name = repr(array.key) if array.key else "the array"
        notes = [f"read {name} ({found.form}) as [{found.layout}]", *found.notes]
        if self.offset:
            notes.append(f"took the offset {self.offset:g} off the real and imaginary parts")
        if self.dropped:
            notes.append(f"dropped {self.dropped} all-zero samples")
        if self.derives:
            notes.append(f"derived the dominant eigenvector of each of {kept} subbands")
        if self.ports:
            return (*notes, f"the array has {self.ports}")
        if found.response:
            notes.append(f"rho is CsiNet's, over 125 of 257 subcarriers of {found.inputs[-1].name}")
        if self.rx > 1:
            notes.append(f"each of the {self.rx} receive antennas is a sample of its own")
        share = f"kept {kept} of {self.rows} delay rows, with {window.described(self.energy_kept)}"
        profile = np.roll(self._profile, self.options.first_tap) / self.samples
        return (*notes, share, *window.advice(profile, kept, self.energy_kept))


def _native(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
