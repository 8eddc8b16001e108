"""What the first lines say, and which runs may be compared."""

import shutil

import pytest
from pytest import approx

from fedcsi.records import RoundResult
from fedcsi.report.api import report


def summary(*folders):
    return report(*folders).summary


def test_the_demo_names_the_winner_and_settles_dt_against_da(demo):
    overall, model, paper = summary(demo).verdicts
    assert (overall.winner, overall.margin.against) == ("atc", "atc frozen")
    assert "atc wins" in overall.text and "exceeds the noise" in overall.text
    assert {model.winner, model.margin.against} == {"da-f", "da-h"}
    assert (paper.winner, paper.margin.against) == (model.winner, "dt")


def test_a_margin_within_the_noise_is_no_win(make):
    folder = make.run(make.seeds("dt", [-8, -8.5, -8]) + make.seeds("da-h", [-8.5, -8.2, -8.1]))
    (verdict,) = summary(folder).verdicts
    assert verdict.margin.exceeds_noise is False
    assert "within the noise" in verdict.text and "wins" not in verdict.text


def test_one_seed_leaves_the_noise_unknown(make):
    found = summary(make.run([make.trial("dt", -8), make.trial("da-h", -9)]))
    assert found.verdicts[0].margin.exceeds_noise is None
    assert "noise is unknown" in found.verdicts[0].text and "seeds=0,1,2" in found.notes[0]


def test_equal_scores_have_no_winner(make):
    (verdict,) = summary(make.run(make.seeds("dt", [-8, -9]) + make.seeds("x", [-8, -9]))).verdicts
    assert verdict.winner is None and "level" in verdict.text


def test_unequal_payloads_are_named_and_equal_ones_judged_apart(make):
    floats = make.seeds("floats", [-20, -20.1], bits=4096, unquantised=True, model="big")
    found = summary(make.run(floats + make.seeds("dt", [-8, -8]) + make.seeds("da-h", [-9, -9])))
    overall, equal = found.verdicts
    assert not overall.equal_payloads and "wins" not in overall.text
    assert "4,096 unquantised bits" in overall.text and "Payloads differ" in overall.text
    assert (equal.scope, equal.winner, equal.equal_payloads) == ("payload", "da-h", True)
    assert all(arm.versus_best is None for arm in found.arms)


def test_validation_scores_rejected_replies_and_rollbacks_are_noted(make):
    trial = make.trial(
        "dt", -8, rounds=[RoundResult(round=1, rejected={3: "not finite"}, promoted=False)]
    )
    validation, rejected, kept = summary(make.run([trial], tested_on="validation")).notes
    assert "validation samples" in validation and "left out: 1" in rejected
    assert kept == "dt did not adapt: it proposed no new model that could be used."


def test_adapt_runs_line_up_by_method_and_pool_by_seed(make):
    folders = [
        make.run([make.trial("frozen", -3 - seed, seed), make.trial(method, db - seed, seed)])
        for method, db in (("dt", -8), ("da-h", -9))
        for seed in range(3)
    ]
    found = summary(*folders)
    assert {arm.arm: arm.seeds for arm in found.arms} == {
        name: [0, 1, 2] for name in ("frozen", "dt", "da-h")
    }
    margin = found.verdicts[0].margin
    assert (margin.against, margin.paired_seeds, margin.mean_db) == ("dt", 3, approx(1))


def test_a_repeated_or_copied_folder_is_no_second_seed(make, tmp_path):
    folder = make.run([make.trial("dt", -8), make.trial("da-h", -9)])
    copy = shutil.copytree(folder, tmp_path / "copy")
    found = summary(folder, folder, folder / "run.json", copy)
    assert [arm.seeds for arm in found.arms] == [[0], [0]]
    assert found.verdicts[0].margin.ci95_db is None


def test_namesakes_with_other_settings_stay_apart(make):
    def run(seed, **config):
        return make.run(
            [make.trial("frozen", -3, seed), make.trial("dt", -8 - seed, seed)], **config
        )

    override = ["frozen", {"method": "dt", "set": {"local.lr": 0.5}}]
    found = summary(
        run(0, local={"lr": 0.002}), run(1, local={"lr": 0.5}), run(2, methods=override)
    )
    assert {arm.arm: arm.seeds for arm in found.arms} == {
        "frozen": [0, 1, 2],
        "dt (local.lr=0.002)": [0],
        "dt (local.lr=0.5)": [1, 2],
    }
    assert "no seed in common" in found.verdicts[0].text


def test_one_seed_with_two_results_keeps_both(make):
    folders = [make.run([make.trial("dt", db)]) for db in (-8, -9)]
    assert [arm.arm for arm in summary(*folders).arms] == [f"dt ({path})" for path in folders]


def test_arms_meet_only_on_the_seeds_they_share(make):
    found = summary(make.run(make.seeds("dt", [-8, -20, -20])), make.run([make.trial("da-h", -9)]))
    assert (found.verdicts[0].winner, found.verdicts[0].margin.mean_db) == ("da-h", approx(1))
    assert any("different seeds" in note for note in found.notes)


def test_other_data_is_never_ranked_together(make):
    first = make.run([make.trial("dt", -8)])
    changed_file = make.run([make.trial("da-h", -20)], digest="b")
    other_scenario = make.run([make.trial("dt", -5, seed=1)], digest="c", data="uma")
    found = summary(first, changed_file, other_scenario)
    assert [arm.dataset for arm in found.arms] == [1, 2, 3]
    assert all(verdict.margin is None for verdict in found.verdicts)
    assert "3 different data sets" in found.notes[0]


def test_equal_digests_join_runs_whatever_the_file_is_called(make):
    trials = make.seeds("dt", [-8, -8.2])
    folders = [make.run([trial], data=f"{n}.h5") for n, trial in enumerate(trials)]
    found = summary(*folders, make.run(make.seeds("da-h", [-9, -9.1]), data="moved.h5"))
    assert len(found.datasets) == 1 and found.verdicts[0].margin.paired_seeds == 2


def test_files_and_models_are_known_by_content(make):
    def run(seed, file, model, file_digest="f", model_digest="m"):
        inputs = {file: file_digest, model: model_digest}
        return make.run([make.trial("dt", -8, seed)], inputs=inputs, data=file, model=model)

    first = run(0, "a.h5", "net")
    assert [arm.seeds for arm in summary(first, run(1, "./a.h5", "./net")).arms] == [[0, 1]]
    assert len(summary(first, run(1, "a.h5", "net", file_digest="changed")).datasets) == 2
    retrained = summary(first, run(1, "a.h5", "new", model_digest="changed"))
    assert [arm.arm for arm in retrained.arms] == ["dt (net)", "dt (new)"]


def test_an_arm_pools_under_another_label_but_not_within_its_run(make):
    twins = make.run([make.trial(name, -8, method="dt") for name in ("dt", "again")])
    found = summary(twins, make.run([make.trial("net dt", -9, seed=1, method="dt")]))
    assert {arm.arm: arm.seeds for arm in found.arms} == {"dt": [0, 1], "again": [0]}


def test_the_leader_is_the_arm_whose_paired_margin_is_positive(make):
    # Pooled linearly, the hard first seed would put dt in front.
    folder = make.run(make.seeds("dt", [-1.0, -20.0]) + make.seeds("da-h", [-0.5, -22.0]))
    verdict = report(folder).summary.verdicts[0]
    assert (verdict.winner, verdict.margin.mean_db) == ("da-h", pytest.approx(0.75))


def test_gain_is_over_the_same_weights_and_not_a_namesake(make):
    ours = make.run([make.trial("frozen", -3), make.trial("dt", -5)], inputs={"m": "1"}, model="m")
    namesake = make.run([make.trial("frozen", -4)], inputs={"m": "2"}, model="m")
    (adapted,) = [arm for arm in report(ours, namesake).summary.arms if arm.method == "dt"]
    assert adapted.gain.mean_db == pytest.approx(2)
