import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from fedcsi import api
from fedcsi.csi.transforms import unit_energy
from fedcsi.models.blocks import Down, Refine
from fedcsi.models.categories import Csra
from fedcsi.models.discriminator import Discriminator, blur_pool
from fedcsi.models.layers import ComplexConv, Conv, modulus, randomise
from fedcsi.models.networks import build_network, set_weights
from fedcsi.models.scatterers import Scatterers
from fedcsi.models.settings import NetworkSettings
from fedcsi.models.warmstart import warm_start


def power(x):
    return x.abs() ** 2


def seeded():
    return torch.Generator().manual_seed(0)


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def scrambled(module):
    """Random weights everywhere, in the branches that start at zero too."""
    for layer in module.modules():
        if isinstance(layer, Conv):
            layer.gain = 0.5
    randomise(module, seeded())
    return module


@pytest.fixture(scope="module")
def cdl():
    return torch.from_numpy(unit_energy(api.generate("cdl", 1500, seed=11).h))


@pytest.fixture
def network(network_model):
    built = build_network(NetworkSettings(**network_model.settings))
    set_weights(built, network_model.shared | network_model.private(0))
    return built.eval()


@pytest.mark.parametrize(
    ("ratio", "published"), [(32, 311_964), (16, 361_308), (8, 459_996), (4, 657_372)]
)
def test_size_and_codeword_follow_table_iii_and_eq_8(ratio, published, cdl):
    network, m = build_network(NetworkSettings(ratio=ratio)), 2048 // ratio
    assert count(network) == pytest.approx(published, rel=0.1)
    assert network.fields == [8, 7, m // 2 - 7, m // 2 - 16]
    code = network.encode(cdl[:2])
    assert (code.values.shape, code.indices.shape) == ((2, m - 8), (2, 8))
    assert network.quantiser.default_bits == 4 * m


def test_the_discriminator_has_the_papers_size():
    assert count(Discriminator()) == pytest.approx(16_824, rel=0.1)


def test_the_forward_pass_is_no_larger_than_the_papers(network, cdl):
    with FlopCounterMode(display=False) as counter:
        network.decode(network.encode(cdl[:1]))
    # Counted as if every product were complex, which is four real ones.
    assert 1e6 < 4 * counter.get_total_flops() < 26.3e6


def test_every_parameter_shapes_the_reconstruction(cdl):
    network = scrambled(build_network(NetworkSettings()))
    power(network.decode(network.encode(cdl[:8])) - cdl[:8]).sum().backward()
    idle = [n for n, p in network.named_parameters() if p.grad is None or not p.grad.any()]
    assert idle == []


def test_the_warm_start_beats_pca_on_its_own_number_of_values(cdl):
    network = build_network(NetworkSettings())
    randomise(network, seeded())
    warm_start([network], [cdl[:1000]], seed=0)
    fit, test = cdl[:1000].flatten(1), cdl[1000:]
    basis = torch.linalg.svd(fit, full_matrices=False).Vh[:64].mH
    pca_error = 1 - power(test.flatten(1) @ basis).sum(1).mean()
    error = power(network.decode(network.encode(test)) - test).sum((1, 2)).mean()
    assert error < pca_error


def test_a_complex_convolution_is_the_circular_sum():
    layer = ComplexConv(2, 3, kernel=3)
    randomise(layer, seeded())
    x = torch.randn(1, 5, 2, dtype=torch.complex64, generator=seeded())
    taps = layer.matrix.view(3, 2, 3)
    expected = sum(x.roll(1 - k, 1) @ taps[k] for k in range(3))
    torch.testing.assert_close(layer(x), expected)


def test_the_modulus_has_the_gradient_of_its_finite_differences():
    x = torch.randn(3, 4, dtype=torch.complex128, generator=seeded())
    x[0, 0] = 0
    torch.testing.assert_close(modulus(x), (power(x) + 1e-4).sqrt())
    assert torch.autograd.gradcheck(modulus, x.requires_grad_())


def test_refine_is_a_circular_depthwise_convolution_and_a_bottleneck():
    refine = scrambled(Refine(2, 5))
    x = torch.randn(3, 6, 2, dtype=torch.complex64, generator=seeded())
    real = torch.view_as_real(x).flatten(2)
    window = [real[:, (torch.arange(6) + shift) % 6] for shift in (-1, 0, 1)]
    mixed = sum(part * weight for part, weight in zip(window, refine.depthwise, strict=True))
    hidden = (refine.norm(mixed) @ refine.expand.weight + refine.expand.bias).relu()
    branch = (hidden @ refine.project.weight + refine.project.bias) * mixed.norm(dim=2)[..., None]
    torch.testing.assert_close(torch.view_as_real(refine(x)).flatten(2), real + branch / 4)


def test_complex_blocks_commute_with_a_common_phase():
    block = scrambled(Down(4, 8, width=8))
    x, turn = torch.randn(3, 8, 4, dtype=torch.complex64, generator=seeded()), np.exp(0.7j)
    torch.testing.assert_close(block(x * turn), block(x) * turn)


def test_csra_is_eqs_18_to_20():
    csra = Csra(5, (1.0, 3.0), residual=0.4)
    randomise(csra, seeded())
    m = torch.randn(6, 5, generator=seeded())
    expected = torch.zeros(7)
    for head, temperature in enumerate((1.0, 3.0)):
        for i in range(7):
            w = csra.score.weight[:, 7 * head + i]
            u = (temperature * m @ w).softmax(0)
            expected[i] += w @ (m.mean(0) + 0.4 * u @ m)
    torch.testing.assert_close(csra(m[None])[0][0], expected)


def test_each_quadrant_reports_the_signed_peak_of_each_map():
    peaks = torch.zeros(1, 32, 32, dtype=torch.complex64)
    for n, (angle, delay) in enumerate([(30, 1), (12, 3), (5, 4), (20, 30)]):
        peaks[0, angle, delay] = -2.0 - n
        peaks[0, angle + 1, delay] = (3.0 + n) * 1j
    scatterers = Scatterers(32)
    values, places = scatterers.find(peaks + (peaks == 0) * (0.5 - 0.5j))
    assert values.tolist() == [[-2, 3, -3, 4, -4, 5, -5, 6]]
    assert torch.equal(scatterers.unpool(values, places), peaks)
    assert sorted(scatterers.cells.tolist()) == list(range(2048))


def test_the_polar_star_is_a_square_and_two_bars_that_wrap_in_angle():
    peaks = torch.zeros(1, 32, 32, dtype=torch.complex64)
    peaks[0, 31, 20] = 1 + 1j
    scatterers = Scatterers(32)
    mask = scatterers.polar_mask(scatterers.find(peaks)[1])[0]
    star = torch.zeros(32, 32, dtype=torch.bool)
    star[[30, 31, 0], 19:22] = star[31, 16:25] = star[[28, 29, 30, 31, 0, 1, 2], 20] = True
    assert torch.equal(mask[:, 10:], star[:, 10:])


def test_the_mask_changes_nothing_inside_the_stars_and_removes_gt_outside(network, cdl):
    with torch.no_grad():
        network.decoder.rb = torch.nn.Identity()
        code = network.encode(cdl[:4])
        plain = network.decode(code)
        network.polar_mask = True
        masked = network.decode(code)
        network.decoder.gt[1].resample.weight.zero_()
        without_gt = network.decode(code)
    inside = network.scatterers.polar_mask(code.indices).mT
    torch.testing.assert_close(masked, torch.where(inside, plain, without_gt))
    assert not torch.allclose(plain, without_gt, atol=1e-4)


def test_sfa_perturbs_only_the_augmented_output(network, cdl):
    network.decoder.rb = torch.nn.Identity()  # a trained RB removes some of the noise
    code = network.encode(cdl[:4])
    clean, augmented = network.decode_augmented(code, 0.1, seeded())
    assert torch.equal(clean, network.decode(code))
    # α adds σ² times the energy, and β adds σ² to each of the two parts of every cell.
    expected = 0.01 * (power(clean).sum((1, 2)).mean().item() + 2)
    assert power(augmented - clean).sum((1, 2)).mean().item() == pytest.approx(expected, rel=0.2)


def test_the_distribution_map_is_a_rank_one_probability(network, cdl):
    distribution = network.heads.distribution(network.classify(cdl[:5])[0] / 8)
    torch.testing.assert_close(distribution.sum((1, 2)), torch.ones(5))
    assert torch.linalg.matrix_rank(distribution).tolist() == [1] * 5


def test_blur_pool_removes_the_frequency_that_would_alias():
    alternating = torch.tensor([1.0, -1.0] * 4).view(1, 8, 1)
    assert torch.equal(blur_pool(alternating + 3), torch.full((1, 4, 1), 3.0))
