"""MATLAB's cells, struct arrays, sparse matrices and oldest format."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.sparse import csc_array

from fedcsi.data.csifile import info

H = np.random.default_rng(0).standard_normal((6, 4, 10)).view(complex)
AXES = "sample,delay,angle"

versions = pytest.mark.parametrize("form", ["v5.mat", "v7.mat", "v73.mat"])


def cell(entries, shape=(1, -1)):
    return np.fromiter(entries, object).reshape(shape)


@versions
@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 6), AXES), ((6, 1), AXES), ((2, 3), f"sample,{AXES}")]
)
def test_a_cell_with_a_matrix_for_each_sample(save, imported, form, shape, axes):
    assert_allclose(imported(save(form, H=cell(H, shape)), axes)[0].h, H, atol=1e-6)


@versions
def test_a_cell_along_another_axis(save, imported, form):
    path = save(form, H=cell(H.transpose(2, 1, 0)))
    assert_allclose(imported(path, "angle,delay,sample")[0].h, H, atol=1e-6)


@versions
def test_a_field_of_a_struct_array(save, imported, form):
    users = np.empty((1, 6), [("H", object), ("snr", object)])
    users["H"], users["snr"] = cell(H), cell(np.ones((6, 1, 1)))
    for key in (None, "users.H"):
        assert_allclose(imported(save(form, users=users), AXES, key=key)[0].h, H, atol=1e-6)


@versions
def test_real_entries_among_complex_ones(save, imported, form):
    path = save(form, H=cell([np.zeros((4, 5)), H[0].real, *H]))
    assert_allclose(imported(path, AXES, drop_zeros=True)[0].h, [H[0].real, *H], atol=1e-6)


@versions
def test_an_array_goes_before_a_cell(save, imported, form):
    path = save(form, parts=cell(2 * H), H=H)
    assert_allclose(imported(path, AXES)[0].h, H, atol=1e-6)
    assert_allclose(imported(path, AXES, key="parts")[0].h, 2 * H, atol=1e-6)


@versions
def test_cells_that_make_no_array(save, refused, form):
    for entries in ([H[0], H[1, 1:]], [H[0], np.zeros((0, 0))], [cell(H), cell(H)]):
        refused(save(form, H=cell(entries)), r"'H' \[1, 2\] cell; .* of one shape", AXES)
    late = save(form, H=cell([H[0]] * 100 + [H[0].T]))
    refused(late, r"H\{1,101\} is an array \[5, 4\] complex, unlike an array \[4, 5\]", AXES)


@versions
def test_a_sparse_matrix_is_not_taken_for_its_values(save, refused, form):
    refused(save(form, H=csc_array(H[0])), "sparse.*full", "antenna")


def test_version_4(tmp_path, imported, refused):
    savemat(path := tmp_path / "old.mat", {"note": "text", "H": H[:, 0]}, format="4")
    assert_allclose(imported(path, "sample,angle")[0].h, H[:, :1], atol=1e-6)
    assert "MAT v4" in info(path, axes="sample,angle").notes[0]
    path.write_bytes(path.read_bytes()[:-9])
    refused(path, "is truncated", "sample,angle")


def test_version_4_with_the_high_byte_first(tmp_path, imported, refused):
    values = np.stack([H[:, 0].real.T, H[:, 0].imag.T]).astype(">f8").tobytes()
    (path := tmp_path / "old.mat").write_bytes(
        struct.pack(">5I2s", 1000, 6, 5, 1, 2, b"H") + values
    )
    assert_allclose(imported(path, "sample,angle")[0].h, H[:, :1], atol=1e-6)
    path.write_bytes(struct.pack(">5I2s", 1000, 2**20, 2**20, 1, 2, b"H") + values)
    refused(path, "is truncated", "sample,angle")
