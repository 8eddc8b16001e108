from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from fedcsi import api
from fedcsi.codecs.scoring import score
from fedcsi.csi.transforms import unit_energy
from fedcsi.models.complexity import measure
from fedcsi.models.layers import BatchNorm2d
from fedcsi.models.networks import ENCODERS, Card, build_network
from fedcsi.models.settings import NetworkSettings
from fedcsi.models.warmstart import match_decoder, warm_start
from fedcsi.models.zoo.attention import GlobalAttention, LocalAttention, from_tokens, to_tokens
from fedcsi.models.zoo.cvlnet import ComplexBatchNorm, ComplexConv2d

RATIOS = (4, 8, 16, 32, 64)
#: Encoder and decoder of the authors' code, at each of RATIOS.
PUBLISHED = {
    "csinet": [
        (1_049_190, 1_054_266),
        (524_646, 529_978),
        (262_374, 267_834),
        (131_238, 136_762),
        (65_670, 71_226),
    ],
    "crnet": [
        (1_049_260, 1_053_578),
        (524_716, 529_290),
        (262_444, 267_146),
        (131_308, 136_074),
        (65_740, 70_538),
    ],
    "clnet": [
        (1_049_556, 1_052_402),
        (525_012, 528_114),
        (262_740, 265_970),
        (131_604, 134_898),
        (66_036, 69_362),
    ],
    "stnet": [
        (1_061_320, 1_063_637),
        (536_776, 539_349),
        (274_504, 277_205),
        (143_368, 146_133),
        (77_800, 80_597),
    ],
    "cvlnet": [
        (1_049_412, 1_377_502),
        (524_868, 853_214),
        (262_596, 591_070),
        (131_460, 459_998),
        (65_892, 394_462),
    ],
}
#: What BatchNorm over channels, and not over delays, adds to each side.
DIFFERENCES = {
    "csinet": (2 * 2 - 64, 2 * 2 * (8 + 16 + 2) - 6 * 64),
    "cvlnet": (5 * (2 + 2 + 1) - 3 * 80, 5 * (36 + 72 + 144 + 72 + 36) - (6 * 80 + 6 * 40 + 20)),
}


def power(x):
    return x.abs() ** 2


def seeded():
    return torch.Generator().manual_seed(0)


def scrambled(module):
    generator = seeded()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn(parameter.shape, generator=generator))
    return module


@pytest.fixture(scope="module")
def cdl():
    return torch.from_numpy(unit_energy(api.generate("cdl", 1200, seed=11).h))


def nmse_db(network, h):
    with torch.no_grad():
        error = power(network.eval().decode(network.encode(h)) - h).sum() / len(h)
    return 10 * np.log10(error.item())


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_are_the_published_ones_but_for_the_documented_differences(name):
    for ratio, published in zip(RATIOS, PUBLISHED[name], strict=True):
        size = measure(build_network(NetworkSettings(architecture=name, ratio=ratio)).eval())
        expected = np.add(published, DIFFERENCES.get(name, 0))
        assert [size.ue_parameters, size.gnb_parameters] == expected.tolist()


def test_operations_are_counted_as_the_layers_give_them():
    size = measure(build_network(NetworkSettings(architecture="csinet")).eval())
    assert size.ue_flops == 2 * (1024 * 2 * 2 * 9 + 2048 * 128)
    assert size.gnb_flops == 2 * (2048 * 128 + 1024 * 9 * (2 * (16 + 128 + 32) + 4))


def test_a_complex_product_counts_as_four_real_ones():
    network = build_network(NetworkSettings()).eval()
    whole = measure(network).gnb_flops
    layer = network.decoder.rt.resample
    layer.forward = lambda x: x.new_zeros(1, 8, 128)
    assert whole - measure(network).gnb_flops == 8 * 8 * 56 * 128


@pytest.mark.parametrize("name", PUBLISHED)
def test_every_parameter_learns_and_no_sample_depends_on_another(name, cdl):
    network = scrambled(build_network(NetworkSettings(architecture=name), seed=0)).eval()
    decoded = network.decode(network.encode(cdl[:3]))
    power(decoded - cdl[:3]).sum().backward()
    used = [*network.encoder.body.named_parameters(), *network.decoder.named_parameters()]
    assert [n for n, p in used if p.grad is None or not p.grad.any()] == []
    alone = network.decode(network.encode(cdl[1:2]))
    assert (alone - decoded[1:2]).norm() < 1e-4 * alone.norm()


def test_the_warm_start_is_pca(cdl):
    fit, test = cdl[:1000], cdl[1000:]
    network = build_network(NetworkSettings(architecture="csinet", ratio=64), seed=0)
    warm_start([network], [fit], seed=0)
    basis = torch.linalg.svd(fit.flatten(1), full_matrices=False).Vh[:16].mH
    pca_db = 10 * np.log10(1 - power(test.flatten(1) @ basis).sum(1).mean().item())
    assert nmse_db(network, test) == pytest.approx(pca_db, abs=0.01)


@pytest.mark.parametrize(
    ("encoder", "decoder"), [("hybridcvlnet", "csinet-16"), ("csinet", "hybridcvlnet-16")]
)
def test_a_new_encoder_starts_near_its_decoder_without_training(encoder, decoder, cdl):
    model = api.load_model(decoder)
    network = build_network(NetworkSettings(**model.settings), Card(architecture=encoder), seed=0)
    shared = {name: torch.from_numpy(array) for name, array in model.shared.items()}
    network.load_state_dict(shared, strict=False)
    assert nmse_db(network, cdl[1000:]) > -3
    match_decoder(network, cdl[:1000], seed=0)
    assert nmse_db(network, cdl[1000:]) < -7


def test_an_encoder_of_the_wrong_shape_is_named(monkeypatch, cdl):
    monkeypatch.setitem(ENCODERS, "flat", lambda values: nn.Flatten())
    network = build_network(NetworkSettings(architecture="csinet"), Card(architecture="flat"))
    with pytest.raises(api.InputError, match=r"'flat' must turn .* into \[2, 128\], and gave"):
        network.encode(cdl[:2])


def reach(layer):
    """Which cells of the output change with the input's cell (10, 3)."""
    x = torch.randn(1, 2, 32, 32, generator=seeded())
    moved = x.clone()
    moved[0, 0, 10, 3] += 1
    return (layer(moved) != layer(x))[0].any(0)


def test_local_attention_stays_in_its_window_and_global_attention_does_not():
    local, wide = scrambled(LocalAttention()), scrambled(GlobalAttention())
    with torch.no_grad():  # the linear layers would spread a cell along its row of delays
        local.qkv.weight.copy_(torch.eye(32).repeat(3, 1))
        local.project.weight.copy_(torch.eye(32))
    window = torch.zeros(32, 32, dtype=torch.bool)
    window[8:16:2, 1:8:2] = True  # the cells of one head
    assert torch.equal(reach(local), window)
    assert reach(wide).all()


def test_tokens_are_a_permutation():
    x = torch.randn(3, 2, 32, 32, generator=seeded())
    assert torch.equal(from_tokens(to_tokens(x)), x)


def test_batch_norm_is_torchs():
    ours, theirs = scrambled(BatchNorm2d(7)), scrambled(nn.BatchNorm2d(7))
    x = 1 + 3 * torch.randn(16, 7, 32, 32, generator=seeded())
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=0)
    torch.testing.assert_close(ours.eval()(x), theirs.eval()(x), atol=1e-3, rtol=0)


def test_the_complex_convolution_is_torchs():
    layer, x = ComplexConv2d(3, 2, (1, 5)), torch.randn(2, 6, 8, 8, generator=seeded())
    z, weight, bias = (
        torch.complex(*t.unflatten(axis, (-1, 2)).unbind(axis + 1))
        for t, axis in ((x, 1), (layer.weight, 0), (layer.bias, 0))
    )
    expected, y = nn.functional.conv2d(z, weight, bias, padding="same"), layer(x)
    torch.testing.assert_close(torch.complex(y[:, ::2], y[:, 1::2]), expected)


def test_complex_batch_norm_whitens_the_two_parts_of_each_channel():
    x = torch.randn(8, 4, 16, 16, generator=seeded())
    x[:, 1] = 2 + 3 * x[:, 0] + x[:, 1]
    y = ComplexBatchNorm(2)(x).transpose(0, 1).flatten(1)
    torch.testing.assert_close(y[:2].cov(correction=0), torch.eye(2), atol=1e-3, rtol=0)
    torch.testing.assert_close(y.mean(1), torch.zeros(4), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name", [*(f"{n}-16" for n in PUBLISHED), *(f"hybridcvlnet-{r}" for r in (4, 8, 16, 32))]
)
def test_a_shipped_network_beats_pca_and_loses_little_to_its_quantiser(name):
    """PCA is fitted on few samples here; `benchmarks/networks.py` has the close comparison."""
    codec, unseen = api.load_model(name).codec(), api.generate("cdl", 100, seed=77)
    basis = source_basis()[:, : codec.default_bits // 8]
    kept = (np.abs(unit_energy(unseen.h).reshape(100, -1) @ basis) ** 2).sum(1).mean()
    exact, coded = (
        score(codec, unseen, b).nmse_db for b in (codec.unquantised_bits, codec.default_bits)
    )
    assert exact < 10 * np.log10(1 - kept)
    assert exact < coded < exact + 1


@cache
def source_basis():
    fit = unit_energy(api.generate("cdl", 3000, seed=78).h).reshape(3000, -1)
    return np.linalg.eigh(fit.conj().T @ fit)[1][:, ::-1]
