"""The terminal, the files, and users' text in them."""

import csv
import json
import os
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from fedcsi.errors import InputError
from fedcsi.records import RoundResult
from fedcsi.report.api import report


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("width", [50, 80])
def test_the_terminal_shows_every_figure_within_its_width(demo, capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    result = report(demo)
    result.print()
    text = capsys.readouterr().out
    assert text.startswith("atc wins") and "…" not in text
    assert max(map(len, text.splitlines())) <= width
    for arm in result.summary.arms:
        assert f"{arm.nmse_db:.2f} ±{arm.ci95['nmse_db']:.2f}" in text
        assert f"{arm.ue_spread.worst_db:.2f}" in text and f"{arm.curve[-1].nmse_db:.2f}" in text


def test_names_are_not_terminal_markup_and_long_ones_fold(make, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    trials = [
        make.trial("[/bold]:fire:\x1b[2J", -9),
        make.trial("Z" * 200, -8),
        make.trial("x", -8.5),
    ]
    report(make.run(trials)).print()
    text = capsys.readouterr().out
    assert "[/bold]:fire:" in text and "\x1b" not in text
    assert text.count("Z") % 200 == 0 and text.count("Z") >= 200


def test_a_pipe_needs_neither_unicode_nor_matplotlib_nor_torch(demo, tmp_path):
    script = (
        "import sys; from fedcsi.report.api import report;"
        "report(sys.argv[1], out=sys.argv[2]).print();"
        "assert not {'matplotlib', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, demo, tmp_path / "r.csv"],
        env=os.environ | {"PYTHONIOENCODING": "ascii", "COLUMNS": "80"},
        capture_output=True,
        check=True,
    )
    assert done.stdout.startswith(b"atc wins") and max(map(len, done.stdout.splitlines())) <= 80


def test_the_page_is_self_contained_and_complete(demo, tmp_path):
    result = report(demo, out=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert all(link.startswith("data:") for link in links)
    assert "url(" not in page.text and "@import" not in page.text
    assert sum(link.startswith("data:image/svg") for link in links) == 3 + 1 + 2  # and bits, bytes
    assert sum(link.startswith("data:image/png") for link in links) == 3 * 10
    assert all(verdict.text in page.text for verdict in result.summary.verdicts)
    assert "engine: local" in page.text and "Spread over UEs" in page.text


def test_users_text_stays_text_on_the_page(make, tmp_path):
    name = '"><script>alert(1)</script> $\\oops$ {{ 7 * 7 }}'
    trial = make.full(name, -3, -8, seed=0, rounds=2, model=name)
    report(make.run([trial], name=name), out=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "script" not in [tag for tag, _ in page.tags] and name in page.text


def test_csv_matches_json_and_keeps_formulas_as_text(make, tmp_path):
    names = ["=1+1", "+a", "-b", "@c", "\t=d", 'plain, "quoted"']
    result = report(make.run([make.trial(name, -8 - n) for n, name in enumerate(names)]))
    result.write(tmp_path / "r.csv")
    result.write(tmp_path / "r.JSON")
    with (tmp_path / "r.csv").open(newline="") as file:
        table = list(csv.DictReader(file))
    arms = json.loads((tmp_path / "r.JSON").read_text())["arms"]
    assert [row["arm"] for row in table] == [f"'{name}" for name in names[:-1]] + names[-1:]
    assert [float(row["nmse_db"]) for row in table] == [arm["nmse_db"] for arm in arms]
    assert table[0]["source_of1"] == ""


@pytest.mark.parametrize("name", ["r.pdf", "r", "run.json", "model.json", "record.json"])
def test_bad_targets_are_refused_and_nothing_is_written(make, name):
    folder = make.run([make.trial("dt", -8)])
    (folder / "record.json").write_bytes((folder / "run.json").read_bytes())
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match="cannot write a report"):
        report(folder / "record.json").write(folder / name)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_missing_runs_are_input_errors(tmp_path):
    with pytest.raises(InputError, match="at least one"):
        report()
    with pytest.raises(InputError, match="not a finished run"):
        report(tmp_path)


def test_a_run_without_scores_still_reports(make, tmp_path, capsys):
    folder = make.run([make.trial("frozen", rounds=[RoundResult(round=0)]), make.trial("dt")])
    report(folder, out=tmp_path / "r.html").print()
    assert capsys.readouterr().out.startswith("No arm has a score")
    assert "no held-out samples" in Page(tmp_path / "r.html").text


def test_output_does_not_grow_with_the_fleet(make, tmp_path):
    ues = [make.ue(n, {"uma": make.scores(-5 - n / 1000)}) for n in range(10_000)]
    result = report(make.run([make.trial("dt", ues=ues)]), out=tmp_path / "r.html")
    assert result.summary.arms[0].ue_spread.median_db == pytest.approx(-10, abs=0.01)
    assert len(result.to_json()) < 10_000 and (tmp_path / "r.html").stat().st_size < 30_000
