import subprocess
import sys

import numpy as np
import pytest

from fedcsi.csi.transforms import unit_energy
from fedcsi.data.scenarios import generate
from fedcsi.data.systemlevel import Uma, _seeded_sionna


def test_response_equals_sionnas_own_for_the_same_drop(monkeypatch):
    from sionna.phy.channel import cir_to_ofdm_channel, subcarrier_frequencies, tr38901

    drawn, draw = [], tr38901.UMa.__call__

    def recording(channel, *arguments):
        drawn.append(draw(channel, *arguments))
        return drawn[-1]

    monkeypatch.setattr(tr38901.UMa, "__call__", recording)
    ours = next(Uma(antennas=4, full_response=True).batches(0)).response
    gain, delay = (array[: len(ours)] for array in drawn[0])
    theirs = cir_to_ofdm_channel(subcarrier_frequencies(612, 30e3, device="cpu"), gain, delay)
    np.testing.assert_allclose(ours, theirs[:, 0, 0, 0, :, 0].mT.numpy(), atol=1e-3)


@pytest.mark.parametrize(
    ("scenario", "settings", "bs_height_m", "facing_deg"),
    [
        ("uma", {"indoor_share": 0}, 25, 60),
        ("umi", {"indoor_share": 0}, 10, 60),
        ("rma", {"indoor_share": 0}, 35, 60),
        ("inh", {}, 3, 0),
    ],
)
def test_a_line_of_sight_points_at_the_ue(scenario, settings, bs_height_m, facing_deg):
    data = generate(scenario, 64, los=True, **settings)
    towards = data.pos - [0, 0, bs_height_m]
    axis = [-np.sin(np.radians(facing_deg)), np.cos(np.radians(facing_deg)), 0]
    expected = 16 * (towards @ axis) / np.linalg.norm(towards, axis=1)
    error = (np.abs(data.h[:, 0]).argmax(axis=1) - expected + 16) % 32 - 16
    assert (np.abs(error) < 1).mean() > 0.85


def test_larger_cells_have_longer_delays():
    def late_share(scenario):
        return (np.abs(unit_energy(generate(scenario, 64, antennas=2).h)[:, 4:]) ** 2).sum() / 64

    assert late_share("inh") < late_share("umi") < late_share("uma")


def test_sionnas_generator_is_put_back_after_an_error():
    from sionna.phy import config

    before = config.torch_rng("cpu").get_state()
    with pytest.raises(KeyError), _seeded_sionna(np.random.default_rng(0)):
        assert not config.torch_rng("cpu").get_state().equal(before)
        raise KeyError
    assert config.torch_rng("cpu").get_state().equal(before)


def test_a_fresh_process_gives_the_same_samples_and_keeps_torchs_seed():
    code = """
import torch
from fedcsi.data.scenarios import generate
before = torch.manual_seed(3).get_state()
print(abs(generate("umi", 2, antennas=2).h).sum())
assert torch.get_rng_state().equal(before)
"""
    printed = subprocess.check_output([sys.executable, "-c", code])
    assert float(printed) == pytest.approx(abs(generate("umi", 2, antennas=2).h).sum(), rel=1e-4)


def test_directional_elements_weaken_the_sides():
    def endfire_share(pattern):
        h = unit_energy(generate("umi", 256, antennas=8, pattern=pattern).h)
        return (np.abs(h[..., 4]) ** 2).sum() / 256

    assert endfire_share("directional") < 0.8 * endfire_share("omni")
