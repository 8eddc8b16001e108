"""Figures and intervals against their closed forms."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from fedcsi import api
from fedcsi.federation import CONTROLS, METHODS
from fedcsi.records import RoundResult, Scores, SourceResult, Traffic
from fedcsi.report import roles
from fedcsi.report.api import report
from fedcsi.report.savings import bits_needed


def rows(*folders):
    return {arm.arm: arm for arm in report(*folders).summary.arms}


def test_errors_pool_linearly_and_only_nmse_er_averages_decibels(make):
    ues = [
        make.ue(0, {"a": make.scores(-10, 30, 0.8)}, {"a": make.scores(-13, 10)}, uplink_bytes=5),
        make.ue(1, {"b": make.scores(-20, 10, 1.0)}, {"b": make.scores(-21, 10)}, uplink_bytes=7),
        make.ue(2, {"b": Scores()}, bits=128, downlink_bytes=9),
    ]
    arm = rows(make.run([make.trial("dt", ues=ues)]))["dt"]
    assert arm.nmse_db == approx(10 * math.log10(3.1 / 40))
    assert arm.nmse_er_db == approx(-15)
    assert arm.rho == approx(0.85)
    assert arm.ggap_db == approx(arm.nmse_db - 10 * math.log10((10**-1.3 + 10**-2.1) / 2))
    assert arm.ggap_er_db == approx(2)
    assert arm.worst_ue_nmse_db == approx(-10)
    assert (arm.ue_spread.best_db, arm.ue_spread.worst_db) == approx((-20, -10))
    assert (arm.uplink_bytes, arm.downlink_bytes) == (12, 9)
    assert (arm.bits, arm.payload, arm.curve) == (384, "128 to 512", [])


def test_seeds_pool_linearly_and_traffic_is_for_one_seed(make):
    trials = [
        make.trial(
            "dt",
            db,
            seed,
            rounds=[
                RoundResult(round=1, validation=make.scores(db), traffic=Traffic(uplink_bytes=n))
            ],
        )
        for seed, (db, n) in enumerate([(-10, 100), (-20, 300)])
    ]
    arm = rows(make.run(trials))["dt"]
    assert arm.nmse_db == arm.rounds[0].validation_nmse_db == approx(10 * math.log10(0.055))
    assert arm.rounds[0].uplink_bytes == 200
    assert arm.ci95["nmse_db"] == approx(12.7062 * 5, abs=1e-3)


def test_forgetting_is_the_rise_on_the_source(make):
    before = SourceResult(scores=make.scores(-14), of1=0.99, cf1=0.98)
    after = SourceResult(scores=make.scores(-11), of1=0.92, cf1=0.9)
    trials = [make.trial("dt", -8, source_before=before, source_after=after), make.trial("x", -7)]
    arms = rows(make.run(trials))
    assert arms["dt"].source_forgetting_db == approx(3)
    assert (arms["dt"].source_of1, arms["dt"].source_cf1) == (0.92, 0.9)
    assert arms["x"].source_forgetting_db is arms["x"].source_of1 is None


def test_margins_are_paired_t_intervals(make):
    frozen, adapted = [-3.0, -6.0, -9.0, -4.0], [-3.5, -6.7, -9.4, -4.6]
    arms = rows(make.run(make.seeds("frozen", frozen) + make.seeds("dt", adapted)))
    gain = arms["dt"].gain
    expected = stats.ttest_rel(frozen, adapted).confidence_interval()
    assert (gain.mean_db - gain.ci95_db, gain.mean_db + gain.ci95_db) == approx(tuple(expected))
    assert gain.exceeds_noise and arms["dt"].ci95["nmse_db"] > gain.mean_db
    assert arms["frozen"].versus_best.mean_db == approx(-gain.mean_db)
    assert arms["frozen"].gain is arms["dt"].versus_best is None


def test_savings_interpolate_in_log_bits_against_the_thriftiest_baseline(make):
    trials = [
        make.trial("atc", -15, model="atc", curve={64: -1, 256: -8.5, 1024: -30, 4096: -40}),
        make.trial("topk", -10, model="topk", curve={256: -7, 1024: -12, 2048: -14}),
        make.trial("klt", -9, model="klt", curve={256: -4, 1024: -14, 2048: -16}),
        make.trial("dt", -29, curve={1024: -50}),
    ]
    arm = rows(make.run(trials))["atc"]
    saved = {point.bits: point.saving for point in arm.curve}
    assert (saved[256].against, saved[256].reference_bits) == ("topk", approx(256 * 2**0.5))
    assert (arm.saving.against, arm.saving.share) == ("klt", approx(1 - 2**-1.5))
    assert arm.saving.bound is None
    assert (saved[1024].bound, saved[1024].share) == ("at least", 0.5)
    assert saved[64] is saved[4096] is None


def test_without_a_baseline_savings_are_against_another_model(make):
    trials = [
        make.trial("atc", -20, model="atc", curve={128: -10}),
        make.trial("dt", -8, curve={2048: -12}),
    ]
    arms = rows(make.run(trials))
    assert arms["atc"].curve[0].saving.reference_bits == approx(1024)
    assert (arms["dt"].saving.bound, arms["dt"].saving.share) == ("at most", -3)


@pytest.mark.parametrize("flagged_db", [-9, -10, -11])
@pytest.mark.parametrize("bits", [64, 4096])
def test_a_flag_bit_is_no_saving(make, capsys, bits, flagged_db):
    trials = [make.trial("one", -10, bits=bits), make.trial("bank", flagged_db, bits=bits + 1)]
    trials[1].model = "two networks"
    result = report(make.run(trials))
    result.print()
    assert [arm.saving for arm in result.summary.arms] == [None, None]
    assert "Bits for equal" not in capsys.readouterr().out


def test_the_names_with_a_role_are_those_of_the_registries():
    families = {model.name: api.load_model(model.name).family for model in api.models()}
    assert {name for name in families if families[name] == "etype2"} == roles.ETYPE2_MODELS
    assert families.keys() >= roles.BASELINES
    assert METHODS.keys() >= {roles.FROZEN, *roles.DIRECT_TRANSFER, *roles.DOMAIN_ADAPTATION}
    assert families.keys() >= roles.MODELS.keys() and CONTROLS.keys() >= roles.CONTROLS.keys()
    assert METHODS.keys() >= roles.METHODS.keys() >= roles.VOTING


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-40, 0), min_size=1, max_size=6), st.floats(-50, 5))
def test_bits_needed_never_leave_the_measured_range(scores_db, target_db):
    curve = {64 << n: db for n, db in enumerate(scores_db)}
    needed, bound = bits_needed(curve, target_db)
    assert 64 <= needed <= max(curve)
    assert (bound == "at least") == (target_db < min(scores_db))
    assert all(needed <= bits for bits, db in curve.items() if db <= target_db)


@pytest.mark.parametrize("error", [None, math.nan, math.inf])
def test_undefined_figures_are_null_in_strict_json(make, error):
    folder = make.run([make.trial("dt", None if error is None else 0), make.trial("x")])
    record = folder / "run.json"
    record.write_text(record.read_text().replace('"error":10.0', f'"error":{json.dumps(error)}'))
    result = report(folder, out=folder / "report.html")
    parsed = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert parsed["format_version"] == 1
    assert parsed["arms"][0]["nmse_db"] is parsed["verdicts"][0]["winner"] is None
