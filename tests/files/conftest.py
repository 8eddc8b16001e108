import uuid

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import issparse


def _compound(values, names=("real", "imag")):
    if values.dtype.kind != "c":
        return values
    fields = np.empty(values.shape, [(name, values.real.dtype) for name in names])
    fields[names[0]], fields[names[1]] = values.real, values.imag
    return fields


def _put(file, key, values):
    """A cell refers to its entries, and an empty array holds its shape in place of values."""
    if issparse(values):
        file[f"{key}/data"], file[f"{key}/ir"] = _compound(values.data), values.indices
        file[key].attrs["MATLAB_sparse"] = values.shape[0]
        return file[key]
    if values.dtype.names:
        for name in values.dtype.names:
            del _put(file, f"{key}/{name}", values[name]).attrs["MATLAB_class"]
        return file[key]
    if values.dtype == object:
        refs = [_put(file, f"#refs#/{uuid.uuid4()}", entry).ref for entry in values.flat]
        stored = file.create_dataset(
            key, data=np.array(refs, h5py.ref_dtype).reshape(values.shape).T
        )
    elif values.size:
        stored = file.create_dataset(key, data=_compound(values).T, compression="gzip")
    else:
        stored = file.create_dataset(key, data=np.array(values.shape, np.uint64))
        stored.attrs["MATLAB_empty"] = np.uint8(1)
    stored.attrs["MATLAB_class"] = np.bytes_("cell" if values.dtype == object else "double")
    return stored


def _mat73(path, arrays):
    """As MATLAB does: a header before the HDF5, axes reversed, a compound for complex values."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, values in arrays.items():
            _put(file, key, values)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def _hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def _octave(path, arrays):
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file[f"{key}/value"] = _compound(values).T
            file[key].attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)


def _one(arrays):
    (values,) = arrays.values()
    return values


WRITERS = {
    "v5.mat": savemat,
    "v7.mat": lambda path, arrays: savemat(path, arrays, do_compression=True),
    "v73.mat": _mat73,
    "plain.h5": _hdf5,
    "octave.h5": _octave,
    "compound.h5": lambda path, a: _hdf5(path, {k: _compound(a[k], ("Re", "Im")) for k in a}),
    "c.npy": lambda path, arrays: np.save(path, _one(arrays)),
    "fortran.npy": lambda path, arrays: np.save(path, np.asfortranarray(_one(arrays))),
    "big.npy": lambda path, a: np.save(path, _one(a).astype(_one(a).dtype.newbyteorder(">"))),
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "table.csv": lambda path, arrays: np.savetxt(path, _one(arrays), delimiter=","),
}


@pytest.fixture
def save(tmp_path):
    """Write arrays in one of the formats of `WRITERS`, by default under that format's name."""

    def write(form, name=None, /, **arrays):
        path = tmp_path / (name or form)
        path.parent.mkdir(exist_ok=True)
        WRITERS[form](path, arrays)
        return path

    return write


@pytest.fixture(params=[form for form in WRITERS if form != "table.csv"])
def form(request):
    return request.param


@pytest.fixture
def imported(tmp_path):
    """Import a file, and return what was written and the result."""
    from fedcsi.data.csifile import read_csi
    from fedcsi.data.importing import import_data

    def convert(path, axes=None, **options):
        result = import_data(path, out=tmp_path / "out.h5", axes=axes, **options)
        return read_csi(tmp_path / "out.h5"), result

    return convert


@pytest.fixture
def refused(tmp_path):
    """Expect an import to fail in one line that matches `message`, and to leave no file."""
    from fedcsi.data.importing import import_data
    from fedcsi.errors import InputError

    def attempt(path, message, axes=None, **options):
        with pytest.raises(InputError, match=message) as caught:
            import_data(path, out=tmp_path / "refused" / "out.h5", axes=axes, **options)
        assert "\n" not in str(caught.value) and not list(tmp_path.glob("refused/*"))
        return str(caught.value)

    return attempt
