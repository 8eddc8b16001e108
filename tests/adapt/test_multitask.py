"""Central training of several tasks, and separate training."""

import numpy as np
import pytest
import torch

from fedcsi import api
from fedcsi.adapt.learner import Learner
from fedcsi.adapt.objective import Objective
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.models.networks import Card, build_network
from fedcsi.models.settings import NetworkSettings


def pair(architecture, stems=1):
    settings = NetworkSettings(architecture=architecture, ratio=64, stems=stems)
    networks = [
        build_network(settings, Card(architecture="csinet", task=k), seed=k) for k in range(2)
    ]
    networks[1].share(networks[0])
    with torch.no_grad():
        for parameter in networks[0].decoder.refine.parameters():
            parameter.add_(0.05)
    return networks


def last_gradients(networks, alpha):
    """One turn of both tasks, with weights that do not move and no clipping to speak of."""
    tasks = [CsiSet(0.01 * unit_energy(api.generate("cdl", 4, seed=k).h)) for k in range(2)]
    objective = Objective((4096,), 1, 0, previous_weight=alpha)
    learner = Learner(networks, objective, lr=0, freeze_shared_norms=True)
    loss = learner.loss
    learner.loss = lambda *arguments: 1e-3 * loss(*arguments)
    learner.epoch(tasks, 4, 0, 1, np.random.default_rng(0))
    return {name: p.grad for name, p in learner.parameters.items()}


def test_eq_4_adds_alpha_times_the_previous_tasks_gradient_on_the_current_weights():
    alone, some, whole = (last_gradients(pair("csinet"), alpha) for alpha in (0, 0.3, 1))
    first, shared = "encoder.body.dense.weight", "decoder.dense.weight"
    assert alone[first] is None
    assert whole[first].any()
    assert (some[first] - 0.3 * whole[first]).norm() < 1e-4 * whole[first].norm()
    mixed = alone[shared] + 0.3 * (whole[shared] - alone[shared])
    assert (some[shared] - mixed).norm() < 1e-4 * (whole[shared] - alone[shared]).norm()


def test_a_task_trains_its_own_stem_and_the_shared_one():
    gradients = last_gradients(pair("stnet", stems=2), alpha=0)
    moved = {name for name, gradient in gradients.items() if gradient is not None}
    assert {"decoder.refine.stems.1.last.weight", "decoder.refine.cnn.0.branch.0.0.weight"} <= moved
    assert not [name for name in moved if ".stems.0." in name]


def test_the_task_specifier_is_the_first_bit_of_the_payload(tmp_path, indoor_file):
    tasks = [{"encoder": "csinet"}, {"encoder": "csinet", "data": "cdl"}]
    config = {"trainer": "neural", "network": {"architecture": "stnet", "ratio": 64}}
    config |= {"data": str(indoor_file), "samples": 40, "epochs": 1, "tasks": tasks}
    model = api.train(config, {"sharing": "hard"}, out=tmp_path)
    h = unit_energy(api.read_csi(indoor_file).h[:5])
    codecs = [model.codec(0), model.codec(1)]
    assert (codecs[0].default_bits, codecs[0].unquantised_bits) == (4 * 32, 32 * 32 + 1)
    assert codecs[0].quantiser.widths(128).sum() == 127
    reports = np.concatenate([codec.encode(h, 128) for codec in codecs])
    assert (reports[:, 0] >> 7).tolist() == [0] * 5 + [1] * 5
    apart = [model.decoder().decode(part, 128, (32, 32)) for part in np.split(reports, 2)]
    together = model.decoder().decode(reports, 128, (32, 32))
    np.testing.assert_allclose(together, np.concatenate(apart), atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sharing": "hard", "tasks": [{}, {}]}, "hard sharing needs stnet"),
        ({"tasks": [{"encoder": "crnt"}]}, "did you mean 'crnet'"),
        ({"network.architecture": "hybridcvlnet", "network.ratio": 64}, "takes 4 to 32"),
        ({"network.polar_mask": True}, "no polar-star mask"),
    ],
)
def test_a_network_that_cannot_be_is_refused(tmp_path, overrides, message):
    with pytest.raises(api.InputError, match=message):
        api.train("train-csinet-16", overrides, out=tmp_path / "out")


@pytest.mark.parametrize("gnb", ["csinet-16", "hybridcvlnet-16"])
def test_an_encoder_that_never_saw_the_decoder_is_read_by_it(tmp_path, gnb):
    train, test, pairs = tmp_path / "train.h5", tmp_path / "test.h5", tmp_path / "pairs"
    api.generate_file("cdl", 2500, train, seed=1)
    api.generate_file("cdl", 100, test, seed=2)
    assert api.pairs(gnb, train, out=pairs) == 2500
    assert b"decoder." not in pairs.read_bytes()
    settings = {"pairs": str(pairs), "encoder": "csinet", "epochs": 1}
    ue = api.train("train-separate", settings, out=tmp_path / "ue")

    api.encode(ue, test, out=tmp_path / "reports")
    assert api.decode(gnb, tmp_path / "reports", out=tmp_path / "decoded.h5") == 100
    assert api.evaluate(ue, test, decoder=gnb).nmse_db < -7
    with pytest.raises(api.InputError, match="no decoder"):
        api.evaluate(ue, test)
    with pytest.raises(api.InputError, match="no decoder"):
        api.decode(ue, tmp_path / "reports", out=tmp_path / "other.h5")


def test_a_file_that_holds_no_pairs_is_named(tmp_path, indoor_file):
    with pytest.raises(api.InputError, match="not a single network"):
        api.pairs("topk", indoor_file, out=tmp_path / "pairs")
    with pytest.raises(api.InputError, match=r"indoor\.h5"):
        api.train("train-separate", {"pairs": str(indoor_file)}, out=tmp_path / "ue")
