"""What a reader who has not seen the docs is told."""

import html
import itertools
import math

import pytest
from matplotlib.figure import Figure
from pytest import approx

from fedcsi.errors import InputError
from fedcsi.records import RoundResult
from fedcsi.report import charts, roles
from fedcsi.report.api import report
from fedcsi.report.tables import tables


@pytest.fixture
def said(capsys, monkeypatch):
    """Print a report at 80 columns, and return it as one line."""
    monkeypatch.setenv("COLUMNS", "80")

    def say(folder):
        report(folder).print()
        return " ".join(capsys.readouterr().out.split())

    return say


def page(folder):
    report(folder, out=folder / "page.html")
    return html.unescape((folder / "page.html").read_text("utf-8"))


def cells(folder, key):
    summary = report(folder).summary
    table = tables(summary.datasets[0], summary.arms)[key]
    return {row.label: [c.cells[k] for c in table.columns] for k, row in enumerate(table.rows)}


def course(make, *levels_db):
    return [RoundResult(round=n, validation=make.scores(db)) for n, db in enumerate(levels_db)]


def test_the_ues_of_all_seeds_are_ranked_together(make):
    trials = [
        make.trial("dt", seed=seed, ues=[make.ue(k, {"a": make.scores(db)}) for k, db in ues])
        for seed, ues in enumerate([enumerate([-3, -4, -5]), enumerate([-20, -21, -22])])
    ]
    folder = make.run(trials)
    best, median, p5, worst = map(float, cells(folder, "ues")["dt"])
    (arm,) = report(folder).summary.arms
    assert -22 == best < median < p5 < worst == -3
    assert p5 == approx(10 * math.log10(0.75 * 10**-0.3 + 0.25 * 10**-0.4), abs=0.005)
    assert arm.worst_ue_nmse_db == approx(10 * math.log10((10**-0.3 + 10**-2) / 2))


def test_only_known_names_that_appear_are_defined(make, said):
    trials = [
        make.trial("dt, local", -8, method="dt", control="local", model="crnet-16+dt"),
        make.trial("topk", -9, method="frozen", model="topk"),
        make.trial("cautious", -7, model="atc-mine"),
    ]
    folder = make.run(trials)
    names = report(folder).summary.names
    assert list(names) == ["Arm", "crnet-16", "dt", "local", "topk"]
    for text in (said(folder), page(folder)):
        assert all(line in text for line in names.values())
        assert roles.MODELS["atc"] not in text


def test_a_lone_arm_has_no_legend_for_what_it_lacks(make, said):
    folder = make.run([make.trial("klt", -9, rounds=course(make, -7, -9))])
    for text in (said(folder), page(folder)):
        assert not [word for word in ("Gain", "gain", "±", "GGAP", "OF1") if word in text.split()]
        assert "Adapting took the validation NMSE of klt from -7.00 to -9.00 dB." in text
    assert report(folder).summary.notes == []


def test_a_change_for_the_worse_is_a_caveat(make, said):
    folder = make.run([make.trial("klt", -9, rounds=course(make, -9, -7))])
    (note,) = report(folder).summary.notes
    assert note.startswith("Adapting worsened") and said(folder).count("Adapting") == 1


def test_the_demo_explains_its_gaps_and_needs_no_second_table(demo, said):
    text = said(demo)
    assert "No gain is given for klt:" in text and "± is a 95 %" in text
    assert "continued" not in text


def test_a_table_that_splits_keeps_its_title(make, said):
    trial = make.trial("dt", -8, curve={64 * n: -n for n in range(1, 13)})
    assert "NMSE in dB against bits, continued" in said(make.run([trial]))


def test_bits_are_a_multiple_of_those_of_the_rows_reference(make):
    trials = [
        make.trial("klt", -10, model="klt", curve={256: -5, 1024: -20}),
        make.trial("topk", -5, model="topk", curve={256: -2, 1024: -10, 2048: -12}),
    ]
    assert cells(make.run(trials), "savings") == {
        "klt": ["topk", "0.50x", "0.50x", "<0.50x", "-"],
        "topk": ["klt", "-", "2.00x", "2.00x", "3.48x"],
    }


def test_traffic_has_one_unit(make):
    ue = make.ue(0, {"a": make.scores(-8)}, downlink_bytes=58_000_000, monitor_bytes=744)
    assert cells(make.run([make.trial("dt", ues=[ue])]), "cost")["dt"][1:4] == [
        "0",
        "58,000.0",
        "0.7",
    ]


@pytest.mark.parametrize(
    ("samples", "promoted", "expected"),
    [
        (
            36,
            False,
            "did not adapt: the UEs' held-out samples showed no sure gain. "
            "Its vote needs about 60 training samples in all, and they had 36.",
        ),
        (
            64,
            True,
            "kept its model in 1 of 2 rounds: the UEs' held-out samples showed no sure gain.",
        ),
    ],
)
def test_a_kept_model_has_a_reason(make, samples, promoted, expected):
    ue = make.ue(0, {"a": make.scores(-8)}, {"a": make.scores(-8, samples)})
    rounds = [RoundResult(round=n, promoted=own) for n, own in enumerate([True, promoted, False])]
    folder = make.run([make.trial("atc-federated", ues=[ue], rounds=rounds)])
    assert report(folder).summary.notes == [f"atc-federated {expected}"]


@pytest.mark.parametrize(
    ("method", "middle_db", "explained"), [("dt", 1, True), ("dt", -4, False), ("klt", 1, False)]
)
def test_a_networks_early_rise_is_explained(make, method, middle_db, explained):
    folder = make.run([make.trial(method, -8, rounds=course(make, -3, middle_db, -8))])
    assert ("learning rate" in page(folder)) == explained


def test_no_marker_hides_another(monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda self, *_, **__: figures.append(self))
    places = [(5_500_000, -7.5), (5_500_000, -7.5), (6_000_000, -7.3), (200_000, -24)]
    charts.against_traffic([charts.Point("", "k", *place, None) for place in places], "Up", "NMSE")
    *close, far = (bar.lines[0] for bar in figures[0].axes[0].containers)
    for front, back in itertools.combinations(close, 2):
        centres = [m.get_transform().transform(m.get_xydata())[0] for m in (front, back)]
        apart_pt = math.dist(*centres) * 72 / figures[0].dpi
        assert front.get_zorder() > back.get_zorder()
        assert apart_pt + (back.get_markersize() - front.get_markersize()) / 2 > 2
    assert far.get_markersize() == close[0].get_markersize()


def test_a_wrong_path_names_the_finished_runs_near_it(make, tmp_path):
    runs = [str(make.run([make.trial("dt", -8)])) for _ in range(7)]
    (tmp_path / "run-00" / "unfinished").mkdir(parents=True)
    (tmp_path / "run.txt").touch()
    listed = ", ".join(runs[:5]) + " and 2 more"
    expected = {
        "run": f"does not exist; finished runs that begin with it: {listed}",
        "": f"is not a finished run: it has no run.json; finished runs in it: {listed}",
        "run-00": "is not a finished run: it has no run.json",
        "r*n": "does not exist",
        "no/such": "does not exist",
    }
    for name, problem in expected.items():
        with pytest.raises(InputError) as caught:
            report(tmp_path / name)
        assert str(caught.value) == f"{tmp_path / name} {problem}"
