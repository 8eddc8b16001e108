"""Each bad file or option gets its own line, and tables read however they were saved."""

import io
import struct
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedcsi.data.csifile import info, peek
from fedcsi.data.foreign.tables import read_table
from fedcsi.data.importing import import_data
from fedcsi.errors import InputError

H = np.random.default_rng(0).standard_normal((5, 4, 12)).view(complex)
AXES = "sample,subcarrier,antenna"


@pytest.mark.parametrize("kept", [0.004, 0.1, 0.5, 0.99])
def test_a_truncated_file(save, refused, form, kept):
    path = save(form, H=H)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    refused(path, "is truncated", AXES)


@pytest.mark.parametrize("form", ["v7.mat", "v73.mat", "packed.npz"])
def test_damage_inside_compressed_values(save, refused, form):
    path = save(form, H=np.tile(H, (1, 1, 5)) + np.arange(30) * 1.1e-3)
    content = bytearray(path.read_bytes())
    content[-900:-890] = bytes(10)
    path.write_bytes(content)
    refused(path, "is corrupt", AXES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mat", b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS pointer"),
        ("a.csv", b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS pointer"),
        ("a.mat", b"\n<!DOCTYPE html><html>", "web page"),
        ("a.mat", b"# Created by Octave 9.2.0", "save -v7"),
        ("a.pkl", b"\x80\x04K\x01.", "not an HDF5 file, nor"),
        ("a.npy", b"", "is empty"),
        ("a.csv", b"re,im\n", "no lines of numbers"),
        ("a.csv", b"1,5,3\n4,5,6\n7,8", "line 3 has 2 values.*truncated"),
        ("a.csv", b"1,5,3\n4,x,6\n", "line 2, column 2: 'x' is not a number"),
        ("a.csv", b"n/a,5,3\n4,5,6\n", "line 1, column 1: 'n/a' is not a number"),
        ("a.csv", b"#DIV/0!,5,3\n4,5,6\n", "line 1, column 1: '#DIV/0!' is not a number"),
        ("a.csv", b"1;5;3\n#N/A;5;6\n", "line 2, column 1: '#N/A' is not a number"),
        ("a.csv", b",5,3\n4,5,6\n", "line 1, column 1: '' is not a number"),
        ("a.csv", b"1,(5),3\n4,5,6\n", r"'\(5\)' is not a number"),
        ("a.csv", b"1,5,3\n4,,6\n", "line 2, column 2: '' is not a number"),
    ],
)
def test_files_without_data(tmp_path, refused, name, content, message):
    (tmp_path / name).write_bytes(content)
    refused(tmp_path / name, message)


@pytest.mark.parametrize("key", ["h", "G"])
def test_a_filter_that_h5py_lacks(tmp_path, refused, key):
    with h5py.File(tmp_path / "blosc.h5", "w") as file:
        options = {"chunks": H.shape, "compression": 32001, "allow_unknown_filter": True}
        file.create_dataset(key, H.shape, H.dtype, **options).id.write_direct_chunk((0, 0, 0), b"x")
    refused(tmp_path / "blosc.h5", "needs the HDF5 filter 32001", None if key == "h" else AXES)


def test_no_pickle_is_loaded(save, refused):
    for form in ("c.npy", "plain.npz"):
        refused(save(form, H=np.array([{"H": H}, None])), "objects.*no pickle")


def test_a_matlab_string_beside_the_array(save):
    """An object of class 17 has no dimensions in its header."""
    path = save("v5.mat", HT=np.ones((3, 2048)))
    body = struct.pack("<4I", 6, 8, 17, 0) + struct.pack("<HH4s", 1, 4, b"note")
    path.write_bytes(path.read_bytes() + struct.pack("<II", 14, len(body)) + body)
    assert peek(path) == (3, 32, 32)


def test_non_finite_values_name_their_sample(save, refused):
    values = np.stack([H, H], axis=1)
    values[3, 1, 2, 2] = np.inf
    refused(
        save("v5.mat", H=values), r"sample 3 \(rx 1\) has a non-finite", "sample,rx,delay,angle"
    )


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        ("sample,subcarrier", {}, r"does not fit 'H' \[5, 4, 6\].*its 3 axes"),
        ("sample,delay,angle,port", {}, "both angle and port"),
        ("sample,delay,delay", {}, "delay twice"),
        ("samples,delay,angle", {}, "did you mean 'sample'"),
        ("sample,delay=x,angle", {}, "positive integer"),
        ("sample,delay=5,angle", {}, "does not fit"),
        ("sample,reim,angle", {}, "for real-valued"),
        ("", {}, "--axes takes"),
        (AXES, {"key": "G"}, r"no array 'G'; it holds 'H' \[5, 4, 6\] complex"),
        (AXES, {"taps": 5}, "4 rows, too few for 5"),
        (AXES, {"taps": 0}, "taps"),
        (AXES, {"first_tap": -4}, "no delay row -4"),
        (AXES, {"broadside": 3}, "--broadside"),
        (AXES, {"subbands": 2, "taps": 2}, "take no --taps"),
        (AXES, {"ports": "2,8,2"}, "the 6 ports"),
        (AXES, {"pos": "H"}, "--pos needs"),
        ("sample,subband,port", {"subbands": 2}, "cannot be changed"),
    ],
)
def test_wrong_options(save, refused, axes, options, message):
    refused(save("v5.mat", H=H), message, axes, **options)


def test_two_arrays_that_fit_are_not_chosen_between(save, refused):
    refused(save("v5.mat", H=H, h=2 * H), "several arrays fit.*--key", AXES)
    refused(save("v5.mat", A=H.real), "needs an axis `reim`", AXES)


def test_the_input_is_never_overwritten(save):
    path = save("plain.h5", G=H)
    with pytest.raises(InputError, match="is the input file"):
        import_data(path, axes=AXES, out=path)


@pytest.mark.parametrize("shape", [(10**9, 2, 2), (2, 5000, 2), (2, 2, 2000), (10**7, 64, 64)])
def test_limits_of_an_array_that_streams(tmp_path, refused, shape):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("G", shape, np.complex64, chunks=(1, 2, 2))
    refused(tmp_path / "huge.h5", "limit", AXES)


def test_the_limit_of_an_array_that_is_read_whole(tmp_path, refused):
    header = io.BytesIO()
    described = {"descr": "<c16", "fortran_order": False, "shape": (10**6, 32, 32)}
    np.lib.format.write_array_header_1_0(header, described)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("H.npy", header.getvalue() + bytes(5000))
        archive.filelist[0].file_size = 2**34
    refused(tmp_path / "huge.npz", "GiB of memory; the limit is 8", AXES)


TABLE = np.array([[0.5, -1.25e-3, 3], [4, 5.5, 6], [7, 8, -9.5]])
PLAIN = "0.5,-1.25e-3,3\n4,5.5,6\n7,8,-9.5\n"
SAVED = {
    "plain": PLAIN,
    "header": "Channels, at 28 GHz\n\na,b,c\n" + PLAIN,
    "comment": "# by NumPy\n" + PLAIN.replace(",", " "),
    "european": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t").replace("\n", "\t\n") + "\t\t\n",
    "quoted": '"0.5", "-1.25E-03","3"\n4,5.5,6\n7,8,−9.5',
    "pandas": ",0,1,2\n0,0.5,-1.25e-3,3\n1,4,5.5,6\n2,7,8,-9.5\n",
    "pandas without its index": "0,1,2\n" + PLAIN,
}


@pytest.mark.parametrize("text", SAVED.values(), ids=list(SAVED))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_table_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_text(text, encoding=encoding, newline="\r\n")
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv"), TABLE, strict=True)


def test_complex_cells(tmp_path):
    (tmp_path / "t.csv").write_text("3,4\n1+2i,-3.5e-1-4I\n (1+-2j),5 + 0i\n")
    expected = [[3, 4], [1 + 2j, -0.35 - 4j], [1 - 2j, 5]]
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv"), expected)


@given(st.text('01.,;\t\n -+eij"(a#', max_size=40))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_text_gives_samples_or_one_line(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    try:
        result = import_data(tmp_path / "t.csv", axes="sample,antenna", out=tmp_path / "out.h5")
        assert result.shape == peek(tmp_path / "out.h5")
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("form", ["v5.mat", "v7.mat", "c.npy", "packed.npz"])
@given(place=st.integers(0, 260), byte=st.integers(0, 255))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@pytest.mark.filterwarnings("ignore")  # NumPy's, about a header that is no Python
def test_any_damage_to_a_header_gives_samples_or_one_line(save, form, place, byte):
    path = save(form, H=H)
    content = bytearray(path.read_bytes())
    content[place] = byte
    path.write_bytes(content)
    try:
        assert np.isfinite(info(path, axes=AXES).energy_db).all()
    except InputError as error:
        assert "\n" not in str(error)
