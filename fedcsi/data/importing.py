"""`fedcsi data import`: another tool's file, or a folder of them, into a CSI file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedcsi import progress
from fedcsi.data.csifile import open_native, write_csi
from fedcsi.data.dataset import CsiSet
from fedcsi.data.foreign import layouts
from fedcsi.data.foreign.conversion import Conversion, Options
from fedcsi.data.foreign.finding import Found, find
from fedcsi.data.native import NativeReader
from fedcsi.data.outputs import check_output
from fedcsi.data.scaling import shifted
from fedcsi.errors import InputError
from fedcsi.files import StrPath
from fedcsi.text import shown
from fedcsi.validation import validate

# Within 2 to this power of 1, single precision holds a sample at the scale of its file.
_STORABLE_EXPONENT = 100


@dataclass(frozen=True)
class Imported:
    """What `import_data` wrote."""

    #: `[sample, delay, angle]`, or `[sample, subband, port]` for eigenvectors.
    shape: tuple[int, int, int]
    #: The mean share of a sample's energy in the rows that were kept; None for eigenvectors.
    energy_kept: float | None
    #: All-zero samples that were left out.
    dropped: int
    #: How the file was read, for a reader.
    notes: tuple[str, ...]


def import_data(
    file: StrPath,
    *,
    out: StrPath,
    key: str | None = None,
    axes: str | Sequence[str] | None = None,
    taps: int | None = None,
    first_tap: int = 0,
    broadside: int = 0,
    offset: float | None = None,
    subbands: int | None = None,
    ports: str | Sequence[int] | None = None,
    drop_zeros: bool = False,
    full_response: bool = False,
    hf_all: StrPath | None = None,
    pos: str | None = None,
) -> Imported:
    """Convert a MAT, HDF5, npy, npz or CSV file, or a folder with one file a sample.

    Args:
        file: what to read. `docs/files.md` has the formats and the limits.
        out: the CSI file to write.
        key: the array, or `"RE,IM"` for its two parts. Needed where several arrays fit.
        axes: a name for each axis longer than one, in the order that MATLAB or NumPy shows:
            sample, rx, antenna, angle, port, subcarrier, delay, subband or reim. Names with
            lengths split an axis, slowest first: `"sample,reim=2,angle=32,delay=32"`.
        taps: the delay rows to keep; 32 by default.
        first_tap: the first of them. A negative one wraps around.
        broadside: the index of broadside on an `angle` axis, such as 16 of 32 after `fftshift`.
        offset: what was added to the real and the imaginary parts. 0 and 0.5 are recognised.
        subbands: derive the eigenvectors of so many subbands from the channels.
        ports: the array of the eigenvectors: polarisations, N1 and N2.
        drop_zeros: leave out all-zero samples instead of refusing them.
        full_response: also store the response on all subcarriers, which rho is then taken against.
        hf_all: the file with CsiNet's `HF_all`, if it is not beside `file` under its own name.
        pos: the array of the users' positions, for `shards=position`.
    """
    given = {name: value for name, value in locals().items() if name in Options.model_fields}
    options, path = validate(Options, given), Path(file)
    with find(path, key, axes, None if hf_all is None else Path(hf_all)) as found:
        check_output(out, found.inputs)
        conversion = Conversion(found, options)
        positions = None if pos is None else _positions(found, pos)
        record: dict[str, Any] = {}

        def batches(advance: Callable[[int], None]) -> Iterator[CsiSet]:
            with ExitStack() as stack:
                native = None if axes else stack.enter_context(open_native(found.path))
                native = native if native and native.key == found.layout.array.key else None
                for data, shifts, rows in conversion.sets():
                    extras = _carried(native, conversion, rows, shifts) if native else {}
                    extras |= {} if positions is None else {"pos": positions[rows]}
                    yield _at_own_scale(replace(data, **extras), shifts)
                    advance(len(data))
                record.update(
                    native.settings if native else {}, imported=shown(_record(conversion))
                )

        with progress.bar("importing", conversion.shape[0]) as advance:
            samples = write_csi(out, batches(advance), record)
    kept = None if conversion.ports else conversion.energy_kept
    return Imported((samples, *conversion.shape[1:]), kept, conversion.dropped, conversion.notes())


def _record(conversion: Conversion) -> dict[str, Any]:
    """Return what it takes to get the file's own values back, and what was lost."""
    found = conversion.found
    return {
        "file": found.path.name,
        "key": found.layout.array.key,
        "axes": str(found.layout),
        **conversion.options.model_dump(exclude_defaults=True, exclude={"ports"}),
        "offset": conversion.offset,
        **({} if conversion.ports else {"energy_kept": round(conversion.energy_kept, 8)}),
        **({"dropped": conversion.dropped} if conversion.dropped else {}),
    }


def _carried(
    native: NativeReader, conversion: Conversion, rows: np.ndarray, shifts: np.ndarray
) -> dict[str, Any]:
    """Return the extras of a file in fedcsi's own layout, but no response that fits no longer."""
    options = conversion.options
    moved = conversion.ports or options.first_tap or options.broadside
    names = [n for n in native.extras if not (moved and n in ("response", "fft_size"))]
    return native.read_extras(rows, shifts, names)


def _at_own_scale(data: CsiSet, shifts: np.ndarray) -> CsiSet:
    back = np.where(np.abs(shifts) <= _STORABLE_EXPONENT, -shifts, 0)
    if not back.any():
        return data
    own = data.response is not None and data.fft_size is None  # `HF_all` has a scale of its own
    arrays = {"h": data.h, "response": data.response} if own else {"h": data.h}
    scaled: dict[str, Any] = {n: shifted(np.ascontiguousarray(a), back) for n, a in arrays.items()}
    return replace(data, **scaled)


def _positions(found: Found, key: str) -> np.ndarray:
    """Return `[record, 2 or 3]`, from an array that may have its axes the other way round."""
    records, array = found.layout.shape[0], layouts.candidates(found.path, found.arrays, key)[0]
    if array.kind != "real" or {array.shape, array.shape[::-1]}.isdisjoint(
        {(records, 2), (records, 3)}
    ):
        raise InputError(
            f"{found.path}: --pos needs 2 or 3 numbers for each of {records} samples, not {array}"
        )
    values = array.read((slice(None), slice(None))).astype(float)
    return values if len(values) == records else values.T
