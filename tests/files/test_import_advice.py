"""What an import suggests, recalls and refuses to replace, on channels of a few known paths."""

import itertools
import re

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from fedcsi import api
from fedcsi.cli.main import main

AXES = ("subcarrier", "antenna", "sample")


def paths(first_delay, samples=300, spread=6):
    """Return `[256 subcarriers, 32 antennas, sample]`, with delays in taps from `first_delay`."""
    rng = np.random.default_rng(0)
    delays = first_delay + spread * rng.random((4, samples))
    sines, gains = rng.uniform(-0.8, 0.8, (4, samples)), np.exp(7j * rng.random((4, samples)))
    band = np.exp(-2j * np.pi * np.arange(256)[:, None, None] * delays / 256)
    array = np.exp(-1j * np.pi * np.arange(32)[:, None, None] * sines)
    return np.einsum("fps,aps->fas", band * gains, array)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("samples", [20, 300])
def test_the_guess_finds_the_samples_wherever_they_are(save, order, samples):
    path = save("c.npy", H=paths(0, samples).transpose(order))
    with pytest.raises(api.InputError, match=f"--axes {','.join(AXES[k] for k in order)} "):
        api.info(path)


def test_wrong_axes_are_suspected_and_get_no_longer_window(save, tmp_path):
    path, out = save("c.npy", H=paths(0)), tmp_path / "out.h5"
    assert "check the axes" in api.import_data(path, axes=AXES[::-1], out=out).notes[-1]
    assert "check the axes" not in str(api.import_data(path, axes=AXES, out=out).notes)


def test_a_shift_that_halves_the_loss_is_named_and_keeps_what_it_says(save, tmp_path):
    path, out = save("c.npy", H=paths(0)), tmp_path / "out.h5"
    first = api.import_data(path, axes=AXES, out=out)
    tap, share = re.search(
        r"--taps 32 --first-tap (-\d+)` would keep (.*) %", first.notes[-1]
    ).groups()
    second = api.import_data(path, axes=AXES, first_tap=int(tap), out=out)
    assert 0.95 < first.energy_kept < 2 * second.energy_kept - 1
    assert second.energy_kept == pytest.approx(float(share) / 100, abs=1e-4)
    assert "would keep" not in second.notes[-1]


def test_figures_on_an_imported_file_come_with_the_loss_of_its_cut(save, tmp_path, capsys):
    kept = api.import_data(save("c.npy", H=paths(0, 5)), axes=AXES, out=tmp_path / "cut.h5")
    api.evaluate("topk", tmp_path / "cut.h5")
    loss_db = 10 * np.log10(1 - kept.energy_kept)
    assert f"the loss, {loss_db:.1f} dB, is not part of NMSE" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "data generate cdl -n 2",
        "data import own.h5",
        "decode topk reports",
        "encode topk own.h5",
        "pairs csinet-16 own.h5",
    ],
)
def test_a_command_replaces_its_own_output_and_no_other_data(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    api.generate_file("cdl", 2, "own.h5")
    api.encode("topk", "own.h5", out="reports")
    savemat("H.mat", {"H": paths(0, 2)})
    np.save("H.npy", paths(0, 2))
    with h5py.File("theirs.h5", "w") as file:
        file["h"] = paths(0, 2)
    api.generate_file("cdl", 2, "other.h5")
    np.savetxt("H.txt", paths(0, 1)[..., 0])
    theirs = ["H.mat", "H.npy", "H.txt", "theirs.h5"]
    for name in theirs + ["other.h5"] * line.startswith(("enc", "pairs")):
        before = (tmp_path / name).read_bytes()
        assert main([*line.split(), "--out", name]) == 2
        assert f"{name} holds other data" in capsys.readouterr().err
        assert (tmp_path / name).read_bytes() == before
    assert [main([*line.split(), "--out", "new.dat"]) for _ in range(2)] == [0, 0]
