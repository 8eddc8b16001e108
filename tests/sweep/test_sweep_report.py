"""Reports on sweeps whose cells have errors that are known in closed form."""

import csv
import json
import math
from statistics import stdev

import pytest

from fedcsi import api
from fedcsi.cli.main import main
from fedcsi.config import RunConfig
from fedcsi.experiment.sweep.record import CellRecord, SweepRecord
from fedcsi.records import RunRecord, Scores, Traffic, Trial, UeResult
from fedcsi.report.sweep import plots

T_ONE_DEGREE = math.tan(0.475 * math.pi)


def error(ues, shards, seed, method):
    return (1 + seed) * (1 if shards == "iid" else 3) / ues / (10 if method == "dt" else 1)


def db(*errors):
    return 10 * math.log10(sum(errors) / len(errors))


def trial(method, seed, mean_error):
    scores = {"cdl": Scores(samples=10, error=10 * mean_error, cosine=9)}
    traffic = Traffic(uplink_bytes=1000 * (method == "dt"))
    ue = UeResult(ue=0, bits=64, train=scores, test=scores, traffic=traffic)
    named = {"arm": method, "method": method, "model": "m", "unquantised": False}
    return Trial(**named, seed=seed, ues=[ue], rounds=[], seconds=1)


def write_sweep(folder, other="uneven", absent=(), split=False):
    """`absent` has (ues, shards, seed). With `split`, the methods are an axis."""
    axes = {"ues": [4, 64], "shards": ["iid", other]}
    parts = [["frozen"], ["dt"]] if split else [["frozen", "dt"]]
    cells = []
    for key in [(u, s, seed) for seed in (0, 1) for u in axes["ues"] for s in axes["shards"]]:
        for methods in parts:
            point = {"ues": key[0], "shards": key[1]} | ({"methods": methods[0]} if split else {})
            cells.append(CellRecord(point=point, seed=key[2], folder=str(len(cells))))
            if key not in absent:
                RunRecord(
                    name="grid",
                    config=RunConfig(ues=key[0]).model_dump(mode="json"),
                    data_digests={key[2]: str(key)},
                    tested_on="test",
                    environment={},
                    trials=[trial(m, key[2], error(*key, m)) for m in methods],
                ).save(folder / "cells" / cells[-1].folder)
    axes |= {"methods": ["frozen", "dt"]} if split else {}
    SweepRecord(name="grid", config={}, axes=axes, seeds=[0, 1], cells=cells).save(folder)
    return folder


def find(rows, arm, **point):
    (row,) = [row for row in rows if (row.arm, row.point) == (arm, point)]
    return row


@pytest.mark.parametrize("split", [False, True])
def test_means_are_linear_and_intervals_are_over_seeds(tmp_path, split):
    summary = api.report(write_sweep(tmp_path, split=split)).summary
    point = find(summary.points, "dt", ues=4, shards="iid")
    assert point.mean["nmse_db"] == pytest.approx(db(0.025, 0.05))
    assert point.ci95["nmse_db"] == pytest.approx(T_ONE_DEGREE * db(2) / 2)
    assert (point.mean["gain_db"], point.ci95["gain_db"]) == pytest.approx((10, 0), abs=1e-9)

    along = find(summary.along["shards"], "frozen", shards="uneven")
    by_seed = [[error(ues, "uneven", seed, "frozen") for ues in (4, 64)] for seed in (0, 1)]
    assert along.mean["nmse_db"] == pytest.approx(db(*by_seed[0], *by_seed[1]))
    spread = stdev(db(*own) for own in by_seed)
    assert along.ci95["nmse_db"] == pytest.approx(T_ONE_DEGREE * spread / math.sqrt(2))
    assert list(summary.along) == ["ues", "shards"]
    assert {verdict.winner for verdict in summary.verdicts} == {"dt"}


def test_a_point_agrees_with_the_report_on_its_runs(tmp_path):
    row = find(api.report(write_sweep(tmp_path)).summary.points, "dt", ues=4, shards="iid")
    arm = api.report(tmp_path / "cells/0", tmp_path / "cells/4").summary.arms[1]
    for name in ("nmse_db", "rho", "uplink_bytes"):
        expected = getattr(arm, name), arm.ci95[name]
        assert (row.mean[name], row.ci95[name]) == pytest.approx(expected)


def test_missing_cells_are_named_and_do_not_tilt_an_axis(tmp_path, capsys):
    write_sweep(tmp_path, absent=[(64, "uneven", 0), (64, "uneven", 1)])
    (tmp_path / "cells/3").mkdir()
    (tmp_path / "cells/3/failure.txt").write_text("out of memory\n")
    result = api.report(tmp_path)
    few, many = (find(result.summary.along["ues"], "dt", ues=ues) for ues in (4, 64))
    assert few.mean["nmse_db"] - many.mean["nmse_db"] == pytest.approx(db(16))
    result.print()
    shown = capsys.readouterr().out
    assert "1 failed and 1 have not finished" in shown
    assert "ues=64 shards=uneven seed=0 failed: out of memory" in shown


def test_a_sweep_without_a_finished_cell_has_a_report(tmp_path, capsys):
    every = [(u, s, seed) for u in (4, 64) for s in ("iid", "uneven") for seed in (0, 1)]
    write_sweep(tmp_path, absent=every)
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "page.html")]) == 0
    assert "0 of 8 cells finished" in capsys.readouterr().out


def test_every_output_has_the_figures_and_keeps_text_as_text(tmp_path, capsys):
    other = "=1+1 <script>[/bold] $\\nope$ 信道"
    folder = write_sweep(tmp_path / "sweep", other)
    assert main(["report", str(folder), "--json", "--out", str(tmp_path / "a.csv")]) == 0
    points = json.loads(capsys.readouterr().out)["points"]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert [float(row["nmse_db"]) for row in rows] == [p["mean"]["nmse_db"] for p in points]
    assert {row["shards"] for row in rows} == {"iid", "'" + other}
    assert main(["report", str(folder), "--out", str(tmp_path / "a.html")]) == 0
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script" in page
    assert "Along ues, averaged over shards" in page and 'alt="At ues=64"' in page


def test_a_plot_has_each_mean_with_its_interval(tmp_path):
    rows = api.report(write_sweep(tmp_path)).summary.along["ues"]
    (axes,) = plots.draw(rows, "ues", [4, 64], "nmse_db", {"frozen": "k", "dt": "r"}).axes
    line, _, (bars,) = axes.containers[1]
    expected = [find(rows, "dt", ues=ues) for ues in (4, 64)]
    assert line.get_xydata().tolist() == [[r.point["ues"], r.mean["nmse_db"]] for r in expected]
    halves = [(top - bottom) / 2 for (_, bottom), (_, top) in bars.get_segments()]
    assert halves == pytest.approx([row.ci95["nmse_db"] for row in expected])


def test_what_cannot_be_reported_says_why(tmp_path):
    write_sweep(tmp_path)
    with pytest.raises(api.InputError, match="report on it alone"):
        api.report(tmp_path, tmp_path / "cells/0")
    with pytest.raises(api.InputError, match="needs that name"):
        api.report(tmp_path, out=tmp_path / "sweep.json")
    with pytest.raises(api.InputError, match="plots are in its"):
        api.report(tmp_path, out=tmp_path / "plot.png")
    (tmp_path / "sweep.json").write_text('{"format_version": 99}')
    with pytest.raises(api.InputError, match="upgrade fedcsi"):
        api.report(tmp_path)


def test_the_terminal_and_the_page_explain_only_what_they_show(tmp_path, capsys):
    api.report(write_sweep(tmp_path), out=tmp_path / "a.html").print()
    for text in (
        " ".join(capsys.readouterr().out.split()),
        (tmp_path / "a.html").read_text("utf-8"),
    ):
        assert "Direct transfer" in text and "Gain is over" in text and "± is a 95 %" in text
        assert "Domain adaptation" not in text and "GGAP" not in text and "No gain" not in text
