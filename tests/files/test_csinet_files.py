"""The CsiNet files, against the formulas that their authors publish."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from fedcsi import api
from fedcsi.config import RunConfig, Source
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.csifile import peek, read_csi
from fedcsi.data.sources import draw
from fedcsi.experiment import lineup
from fedcsi.experiment.configs import load_config, shipped_configs
from fedcsi.experiment.fleet import sources
from fedcsi.experiment.plan import make_plan
from fedcsi.records import OWN_CODE, load_record
from fedcsi.validation import validate


def channels(samples, seed=0):
    """Return `[sample, angle, delay]`, of about the files' size and decay."""
    values = np.random.default_rng(seed).standard_normal((samples, 32, 64)).view(complex)
    return 0.05 * values * 0.7 ** np.arange(32)


def rows(h):
    return np.stack([h.real, h.imag], axis=1).reshape(len(h), 2048) + 0.5


X = channels(6)
HF_ALL = (np.fft.fft(X, 257)[..., :125] + 0.1 * np.fft.fft(channels(6, 1), 125)).reshape(6, 4000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["v7.mat", "v73.mat", "plain.h5", "c.npy", "table.csv"])
def test_rows_need_no_flags(save, imported, form, dtype):
    path = save(form, HT=rows(X).astype(dtype))
    assert peek(path) == (6, 32, 32)
    assert_allclose(read_csi(path).h, X.mT, atol=1e-7)
    data, _ = imported(path)
    assert_allclose(data.h, X.mT, atol=1e-7)
    assert data.settings["imported"]["offset"] == 0.5


def test_look_alikes(save, imported, refused):
    assert_allclose(read_csi(save("v5.mat", HT=rows(X[:1]))).h, X[:1].mT, atol=1e-7)
    assert_allclose(read_csi(save("v5.mat", HT=rows(X).T)).h, X.mT, atol=1e-7)
    assert_allclose(read_csi(save("table.csv", HT=rows(X) - 0.5)).h, X.mT, atol=1e-7)
    other = save("v5.mat", data=rows(X) - 0.5)
    refused(other, "ambiguous.*--axes sample,reim=2,angle=32,delay=32")
    assert_allclose(imported(other, "sample,reim,delay,angle")[0].h, X, atol=1e-7)
    refused(save("v5.mat", HT=np.ones((32, 2048), complex)), "ambiguous")


@pytest.mark.parametrize("blank", [0, 0.5])
def test_a_blank_row(save, refused, blank):
    values = rows(X)
    values[2] = blank
    refused(save("v5.mat", HT=values), "sample 2 is all zero")


def published_rho(estimate):
    true = HF_ALL.reshape(6, 32, 125)
    said = np.fft.fft(np.concatenate([estimate, np.zeros((6, 32, 257 - 32))], 2))[..., :125]
    norms = np.linalg.norm(true, axis=1) * np.linalg.norm(said, axis=1)
    return np.mean(np.abs(np.sum(true.conj() * said, axis=1)) / norms)


@pytest.mark.parametrize("form", ["v7.mat", "v73.mat"])
def test_rho_against_hf_all(save, imported, tmp_path, form):
    test = save(form, "DATA_Htestin.mat", HT=rows(X))
    alone = api.evaluate("topk", test)
    api.encode("topk", test, out=tmp_path / "reports")
    api.decode("topk", tmp_path / "reports", out=tmp_path / "decoded.h5")
    rho = published_rho(read_csi(tmp_path / "decoded.h5").h.mT)
    assert abs(alone.rho - rho) > 0.002

    full = save(form, "DATA_HtestFin_all.mat", HF_all=HF_ALL)
    both = save(form, "both.mat", HT=rows(X), HF_all=HF_ALL)
    imported(save(form, "renamed.mat", HT=rows(X)), hf_all=full)
    for path in (test, full, both, tmp_path / "out.h5"):
        result = api.evaluate("topk", path)
        assert (result.rho, result.nmse_db) == pytest.approx((rho, alone.nmse_db), abs=1e-5)

    source = {"file": str(save(form, HT=rows(channels(4, 2)))), "test_file": str(test)}
    config = {"model": "topk", "data": source, "ues": 2, "source_test_samples": 0}
    (arm,) = api.run(config, out=tmp_path / "run").report.summary.arms
    assert arm.rho == pytest.approx(rho, abs=1e-5)


def test_an_hf_all_that_cannot_be_used(save, imported, refused):
    test = save("v5.mat", "DATA_Htestout.mat", HT=rows(X))
    full = save("v5.mat", "DATA_HtestFout_all.mat", HF_all=HF_ALL[:5])
    refused(test, r"6 samples need \[6, 4000\]", hf_all=full)
    full.write_text("version https://git-lfs.github.com/spec/v1\n")
    data, result = imported(test)
    assert data.response is None and any("rho is not" in n and "LFS" in n for n in result.notes)
    refused(test.parent, "folder of CsiNet files")


@pytest.fixture
def folder(save):
    for seed, name in enumerate(f"{p}{s}" for p in ("train", "val", "test") for s in ("in", "out")):
        path = save("v5.mat", f"COST2100/DATA_H{name}.mat", HT=rows(channels(8, seed)))
    return path.parent


PAPERS = [n for n in shipped_configs() if n.startswith(("multitask", "hybridcvlnet-table6"))]


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("name", PAPERS)
def test_one_key_points_a_reproduction_at_the_files(folder, name, scale):
    plain = validate(RunConfig, load_config(name, {"scale": scale}))
    values = load_config(name, {"scale": scale, "csinet_folder": str(folder)})
    config = validate(RunConfig, values)
    places = [source.scenario[9:].removesuffix("door") for source in sources(plain)]
    assert [(source.file, source.test_file) for source in sources(config)] == [
        (str(folder / f"DATA_Htrain{place}.mat"), str(folder / f"DATA_Htest{place}.mat"))
        for place in places
    ]
    recipes = str(lineup.recipes(config))
    assert "cost2100-" not in recipes and "DATA_Htest" not in recipes
    assert ("DATA_Htrain" in recipes) == name.startswith("multitask")


def test_a_training_takes_the_key_too(folder):
    values = load_config("train-klt", {"csinet_folder": folder})
    assert values["data"] == {"file": str(folder / "DATA_Htrainin.mat")}
    values = load_config("train-crnet-16", {"csinet_folder": folder, "data": "cost2100-outdoor"})
    assert values["data"] == {"file": str(folder / "DATA_Htrainout.mat")}
    for name in ("hybridcvlnet-table3", "train-atc"):
        with pytest.raises(api.InputError, match="draws on neither"):
            load_config(name, {"csinet_folder": folder})
    with pytest.raises(api.InputError, match="not a folder"):
        load_config("multitask-table3", {"csinet_folder": folder / "missing"})


def test_the_validation_file_makes_up_for_too_few_samples(folder):
    source = Source(file=str(folder / "DATA_Htrainin.mat"))
    drawn = draw(source, 11, 0, seed=0)[0].h
    for part, seed, count in ((drawn[:3], 2, 3), (drawn[3:], 0, 8)):
        overlap = np.abs(np.einsum("ida,jad->ij", part.conj(), unit_energy(channels(8, seed))))
        assert (overlap > 0.999).any(axis=0).sum() == count
    with pytest.raises(api.InputError, match="17 samples are asked"):
        draw(source, 17, 0, seed=0)


def test_a_change_to_a_file_that_is_read_unasked_is_noticed(folder, tmp_path):
    train, out = folder / "DATA_Htrainin.mat", tmp_path / "out"
    config = {"model": "topk", "ues": 1, "samples": 11, "source_test_samples": 0}
    config["data"] = {"file": str(train), "test_file": str(folder / "DATA_Htestin.mat")}
    training = {"trainer": "klt", "data": str(train), "samples": 11}
    savemat(folder / "DATA_HtestFin_all.mat", {"HF_all": np.resize(HF_ALL, (8, 4000))})

    record = load_record(api.run(config, out=out).folder)
    # A record of 0.2.0 has no digest of those files.
    record.inputs = {n: d for n, d in record.inputs.items() if not re.search("Hval|_all", n)}
    assert len(record.inputs) == 3
    record.save(tmp_path / "lacking")
    with pytest.raises(api.InputError, match="another result"):
        api.run(config, out=tmp_path / "lacking")
    del record.environment[OWN_CODE]
    record.save(tmp_path / "finished")
    assert api.run(config, out=tmp_path / "finished").report

    api.train(training, out=tmp_path / "model")
    for name, changed in (
        ("DATA_HtestFin_all.mat", {"HF_all": np.resize(2 * HF_ALL, (8, 4000))}),
        ("DATA_Hvalin.mat", {"HT": rows(channels(8, 9))}),
    ):
        before = make_plan(RunConfig(**config)).digest
        savemat(folder / name, changed)
        assert make_plan(RunConfig(**config)).digest != before
        with pytest.raises(api.InputError, match="another result"):
            api.run(config, out=out)
    with pytest.raises(api.InputError, match="another result"):
        api.train(training, out=tmp_path / "model")
