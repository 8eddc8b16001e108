"""From a config and words to checked cells. Nothing here starts Ray."""

import socket
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from fedcsi import api, cores
from fedcsi.cli.main import main
from fedcsi.config import RunConfig
from fedcsi.experiment.configs import parse_overrides
from fedcsi.experiment.sweep.cells import plan_cells
from fedcsi.experiment.sweep.grid import read_grid

TOPK = {"model": "topk", "ues": 2, "samples": 20}


def grid_of(line, config="demo"):
    return read_grid(config, parse_overrides(line.split()))


def cells_of(grid):
    return plan_cells(grid.runs(), grid.seeds)


@pytest.mark.parametrize(
    ("line", "axes"),
    [
        ("ues=2,4", {"ues": [2, 4]}),
        ("ues=[2,4]", {"ues": [2, 4]}),
        ("sweep.ues=2,4", {"ues": [2, 4]}),
        ("local.lr=1e-3,1e-2 ues=3", {"local.lr": [0.001, 0.01]}),
        ("bits=[256,unquantised]", {"bits": [256, "unquantised"]}),
        ("model=atc,klt", {"model": ["atc", "klt"]}),
        ("model=[atc,klt]", {"model": ["atc", "klt"]}),
        ("data=cdl,uma", {"data": ["cdl", "uma"]}),
        ("data.settings.antennas=32,64", {"data.settings.antennas": [32, 64]}),
        ("sweep.methods=dt,da-h", {"methods": ["dt", "da-h"]}),
        ("ues+samples=[[2,20],[4,80]]", {"ues+samples": [[2, 20], [4, 80]]}),
        ("data=[cdl,uma] methods=dt,da-h curve_bits=[64,128] seeds=4,5 name=a,b", {}),
    ],
)
def test_several_values_for_a_key_that_takes_one_make_an_axis(line, axes):
    assert grid_of(line).axes == axes


def test_a_file_may_nest_its_axes_and_overrides_beat_them(tmp_path):
    path = tmp_path / "grid.yaml"
    path.write_text(
        "base: demo\nsweep:\n  federation: {rounds: [1, 2]}\n  local.lr: 1e-3, 1e-2\n"
        "  seeds: [7, 8]\n  ues + samples: [[2, 20], [4, 80], [8, 320]]\n"
    )
    whole = grid_of("", path)
    assert (len(list(whole.points())), whole.seeds) == (12, [7, 8])
    grid = grid_of("federation.rounds=5 ues=2,8 seeds=1 local.lr=0.1,0.2", path)
    assert grid.seeds == [1]
    configs = [RunConfig(**grid.values_at(point)) for point in grid.points()]
    assert [
        (c.federation.rounds, c.local.lr, c.ues, c.samples, c.local.epochs) for c in configs
    ] == [(5, lr, ues, samples, 1) for lr in (0.1, 0.2) for ues, samples in ((2, 20), (8, 320))]


def test_a_fixed_key_holds_within_a_section_that_is_swept():
    grid = grid_of("data.settings.antennas=64 data=cdl,uma")
    sources = [RunConfig(**grid.values_at(point)).data[0] for point in grid.points()]
    assert [(s.scenario, s.settings["antennas"]) for s in sources] == [("cdl", 64), ("uma", 64)]


def test_samples_on_the_command_line_beat_the_shard_size_of_a_file():
    grid = grid_of("ues=4 samples=100", "clients")
    assert [grid.values_at(point)["samples"] for point in grid.points()] == [100]


def test_python_sequences_are_axes():
    grid = read_grid(TOPK, {"ues": np.array([1, 2]), "bits": (64, 128), "seeds": range(3)})
    assert (grid.axes, grid.seeds) == ({"ues": [1, 2], "bits": [64, 128]}, [0, 1, 2])


def test_the_shard_size_sets_the_samples_of_each_group():
    grid = read_grid({"ues": 3, "groups": [{}, {"ues": 5}]}, {"samples_per_ue": [2, 10]})
    sizes = [[g.samples for g in RunConfig(**grid.values_at(p)).fleet] for p in grid.points()]
    assert sizes == [[6, 10], [30, 50]]


@pytest.mark.parametrize("scale", ["small", "full"])
def test_the_client_sweep_spans_4_to_1024_ues_with_equal_shards(scale):
    cells = cells_of(grid_of(f"scale={scale}", "clients"))
    sizes = {cell.order.values["ues"]: cell.order.values["samples"] for cell in cells}
    assert (min(sizes), max(sizes)) == (4, 1024)
    assert len({samples / ues for ues, samples in sizes.items()}) == 1


def test_a_cell_is_known_by_its_settings_and_the_content_of_its_inputs(tmp_path, monkeypatch):
    def digests(**overrides):
        config = TOPK | {"data": str(tmp_path / "h.h5")}
        return {cell.digest for cell in cells_of(read_grid(config, overrides))}

    api.generate_file("cdl", 20, tmp_path / "h.h5", seed=1)
    first, grown = digests(), digests(ues=[1, 2], seeds=[0, 1], name="other", validation=[0.1, 0.2])
    assert first < grown and len(grown) == 8
    api.generate_file("cdl", 20, tmp_path / "h.h5", seed=2)
    second = digests()
    (tmp_path / "plugin.py").write_text("")
    monkeypatch.setenv("FEDCSI_PLUGINS", str(tmp_path / "plugin.py"))
    assert len(first | second | digests()) == 3


def test_the_files_that_go_with_a_csinet_file_travel_with_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["DATA_Htrainin.mat", "DATA_Hvalin.mat"]
    for name in [*names, "DATA_Hvalout.mat"]:
        savemat(name, {"HT": 0.5 + np.random.default_rng(0).normal(0, 0.01, (20, 2048))})
    (cell,) = cells_of(read_grid(TOPK, {"data": names[0]}))
    assert cell.order.needs == names


def test_the_default_folder_stays_as_the_grid_grows():
    folders = [
        grid_of(line).default_folder for line in ("ues=2,4", "ues=2,4,8 seeds=5", "bits=8,9")
    ]
    assert folders[0] == folders[1] != folders[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("demo ues=2,0", "at ues=0: ues: Input should be greater than or equal to 1"),
        ("demo uess=2,4", "did you mean 'ues'"),
        ("demo ues=2,2", "ues=2 twice"),
        ("demo sweep.ues=[]", "has no values"),
        ("demo sweep=3", "sweep must hold"),
        ("demo seeds=1,1", "seeds must differ"),
        ("demo methods=frozen model=topk,nope", "at model=nope: unknown model"),
        ("demo methods=frozen model=topk ues=4,1024", "cannot deal 320 samples to 1024 UEs"),
        ("demo methods=dt model=hybridcvlnet-16,topk", "at model=topk: method 'dt' cannot adapt"),
        ("demo ues+samples=[2,20]", "must be a list of 2"),
        ("demo ues+samples=[[2,20]] ues=3", "no row with ues=3"),
        ("demo sweep.name=a,b", "name cannot be an axis"),
        ("demo samples_per_ue=1.5,2", "must be a whole number"),
        ("demo samples_per_ue=2,4 samples=20,40", "samples_per_ue sets samples"),
        ('demo groups=[{"ues":2}] ues=2,4', "sweep groups.0.ues"),
        ("train-klt samples=10,20", "training config"),
        (
            " ".join(["demo", *(f"sweep.k{n}=1,2,3,4,5,6,7,8,9,10" for n in range(9))]),
            "3,000,000,000 cells, seeds included; the limit is 10,000",
        ),
    ],
)
def test_a_mistake_in_any_cell_stops_the_sweep_before_it_starts(line, message, tmp_path, capsys):
    assert main(["sweep", *line.split(), "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["run.json", "report.html", "sweep.json"])
def test_another_result_is_never_overwritten(name, tmp_path, capsys):
    (tmp_path / name).write_text("mine")
    assert main(["sweep", "demo", "methods=frozen", "model=topk", "--out", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_cluster_that_is_not_there_is_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        port = closed.getsockname()[1]
        for address in (f"127.0.0.1:{port}", f"http://127.0.0.1:{port}", "127.0.0.1"):
            monkeypatch.setenv("RAY_ADDRESS", address)
            assert main(["sweep", "demo"]) == 2
            assert f"no Ray cluster at RAY_ADDRESS={address}" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_the_cap_on_cores_lowers_and_never_raises(monkeypatch):
    monkeypatch.delenv(cores.CAP, raising=False)
    whole = cores.available()
    for cap, expected in (("1", 1), ("100000", whole), ("", whole)):
        monkeypatch.setenv(cores.CAP, cap)
        assert cores.available() == expected
    for cap in ("0", "two", "-1"):
        monkeypatch.setenv(cores.CAP, cap)
        with pytest.raises(api.InputError, match="FEDCSI_CORES"):
            cores.available()
