import numpy as np
import pytest
import torch

from fedcsi import api
from fedcsi.adapt.learner import Learner

SMALL = {"samples": 300, "epochs": 2, "batch": 100, "validation": 0.1, "device": "cpu"}


def train(out, **overrides):
    return api.train("train-hybridcvlnet-16", SMALL | overrides, out=out)


def test_an_interrupted_training_resumes_to_the_same_model(tmp_path, monkeypatch):
    whole = train(tmp_path / "whole")
    real, epochs = Learner.epoch, []

    def interrupted_once(self, data, batch, number, *rest):
        epochs.append(number)
        real(self, data, batch, number, *rest)
        if epochs == [0, 1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Learner, "epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut")
    with pytest.raises(api.InputError, match="other settings"):
        train(tmp_path / "cut", lr=1e-4)
    resumed = train(tmp_path / "cut")
    assert epochs == [0, 1, 1]
    assert resumed.provenance["epoch"] > 0
    assert resumed.fingerprint == whole.fingerprint
    np.testing.assert_equal(resumed.private(0), whole.private(0))
    assert sorted(path.name for path in (tmp_path / "cut").iterdir()) == [
        "encoder-0.safetensors",
        "model.json",
        "shared.safetensors",
    ]


def test_a_file_without_labels_trains_another_ratio(tmp_path, indoor_file):
    overrides = {"data": str(indoor_file), "samples": None, "epochs": 1, "network.ratio": 32}
    assert train(tmp_path, **overrides).name == "hybridcvlnet-32"
    result = api.evaluate(tmp_path, indoor_file)
    assert result.bits == 256
    assert result.nmse_db < -5


def test_a_finished_model_stands_only_for_the_same_data(tmp_path):
    def fit(seed):
        api.generate_file("cdl", 30, tmp_path / "data.h5", seed=seed)
        overrides = {"data": str(tmp_path / "data.h5"), "samples": None}
        return api.train("train-klt", overrides, out=tmp_path / "model").fingerprint

    assert fit(1) == fit(1)
    with pytest.raises(api.InputError, match="another result"):
        fit(2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"network.ratio": 5}, "network.ratio"),
        ({"bits": 100}, "too few"),
        ({"data.settings.antennas": 16}, "32 x 16"),
    ],
)
def test_a_bad_config_is_refused_before_any_work(tmp_path, overrides, message):
    with pytest.raises(api.InputError, match=message):
        train(tmp_path / "out", **overrides)
    assert not (tmp_path / "out").exists()


def test_cuda_trains_where_it_exists_and_is_refused_elsewhere(tmp_path, indoor_file):
    if torch.cuda.is_available():
        assert api.evaluate(train(tmp_path, device="cuda"), indoor_file).nmse_db < 0
    else:
        with pytest.raises(api.InputError, match="no CUDA device"):
            train(tmp_path, device="cuda")


def test_the_shipped_network_beats_pca_by_a_decibel_on_unseen_cdl(tmp_path):
    api.generate_file("cdl", 1000, tmp_path / "unseen.h5", seed=77)
    fit, test = (
        (h / np.linalg.norm(h, axis=(1, 2), keepdims=True)).reshape(len(h), -1)
        for h in (api.generate("cdl", 10_000, seed=78).h, api.read_csi(tmp_path / "unseen.h5").h)
    )
    basis = np.linalg.eigh(fit.conj().T @ fit)[1][:, -64:]
    pca_db = 10 * np.log10(1 - (np.abs(test @ basis) ** 2).sum(1).mean())
    exact = api.evaluate("hybridcvlnet-16", tmp_path / "unseen.h5", bits=4096)
    assert exact.unquantised
    assert exact.nmse_db < pca_db - 1
    assert exact.of1 >= 0.98
    assert api.evaluate("hybridcvlnet-16", tmp_path / "unseen.h5").nmse_db < exact.nmse_db + 1
