"""Gradients against finite differences, and a small pretraining from its config."""

from types import SimpleNamespace

import numpy as np
import pytest

from fedcsi import api
from fedcsi.adapt.atc import network, objectives
from fedcsi.adapt.recipes import AtcTraining
from fedcsi.codecs.atc.context import MEAN, QUIET
from fedcsi.codecs.atc.encoder import Encoder
from fedcsi.codecs.atc.integer import UNIT
from fedcsi.codecs.atc.parameters import Parameters
from fedcsi.codecs.scoring import score
from fedcsi.data.scenarios import generate
from fedcsi.errors import InputError
from fedcsi.experiment.configs import load_config
from fedcsi.validation import validate


@pytest.fixture(scope="module")
def trial(models, channels):
    return Encoder(Parameters(models["shipped"].shared, (32, 32))).fit(channels(1)[0], 512)


def blended(outputs, examples):
    return np.einsum("nk,npk->np", outputs, examples.candidates[..., : outputs.shape[1]]) @ [1, 1j]


def test_the_float_network_predicts_what_the_codec_did(models, trial):
    dice = SimpleNamespace(random=np.zeros)  # keeps every example
    examples = objectives.collect("context", [trial], 1024, dice)
    outputs = network.forward(
        network.from_arrays(models["shipped"].shared, "context"), examples.inputs
    )[-1]
    records = trial.grid[1:, 1:][trial.grid[1:, 1:, QUIET] == 0]
    means = records[:, MEAN : MEAN + 2] @ [1, 1j] / UNIT
    error = blended(outputs[:, :21], examples) - means
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(means)


def test_the_filter_gradient_matches_finite_differences(trial):
    rng = np.random.default_rng(0)
    examples, layers = objectives.collect("filter", [trial], 200, rng), network.random_layers(rng)
    gradients = network.gradients(objectives.backward("filter", layers, examples, np.arange(200)))
    direction = [rng.normal(size=layer.shape) for layer in layers]

    def loss(distance):
        moved = [layer + distance * d for layer, d in zip(layers, direction, strict=True)]
        miss = examples.targets - blended(network.forward(moved, examples.inputs)[-1], examples)
        return np.mean(8 * np.log1p(abs(miss) ** 2 / 8))

    slope = sum(np.vdot(g, d) for g, d in zip(gradients, direction, strict=True))
    assert (loss(1e-7) - loss(-1e-7)) / 2e-7 == pytest.approx(slope, rel=1e-3)


def test_a_small_pretraining_gives_a_codec_that_beats_top_k(tmp_path):
    config = {"trainer": "atc", "sites": 8, "site_samples": 32, "table_reports": 200}
    model = api.train(config | {"context_buffers": 3, "filter_buffers": 1}, out=tmp_path / "model")
    data = generate("cdl", 40, seed=5)
    assert (
        score(model.codec(), data, 512).nmse_db
        < score(api.load_model("topk").codec(), data, 512).nmse_db - 1
    )


def test_the_shipped_model_comes_from_the_shipped_config_and_no_cost2100(models):
    values = {
        key: value for key, value in load_config("train-atc", None).items() if key != "trainer"
    }
    recipe = validate(AtcTraining, values)
    assert models["shipped"].provenance["config"] == recipe.model_dump(mode="json")
    assert {source.scenario for source in recipe.sources} <= {"cdl", "uma", "umi", "rma", "inh"}


def test_a_wrong_source_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="unknown scenario"):
        api.train({"trainer": "atc", "sources": [{"scenario": "umaa"}]}, out=tmp_path / "model")
