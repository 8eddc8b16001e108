import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fedcsi.csi.transforms import to_angle_delay, to_antenna
from fedcsi.data.cdl import Cdl, load_profile
from fedcsi.data.scenarios import generate

BAND = {"subcarriers": 48, "spacing_hz": 360e3, "taps": 12, "antennas": 16}
UNSCALED = {"azimuth_spread_deg": None, "zenith_spread_deg": None}


def from_sionna(profile, samples):
    from sionna.phy import config
    from sionna.phy.channel import cir_to_ofdm_channel, subcarrier_frequencies, tr38901

    config.seed = 1
    ue, bs = (
        tr38901.PanelArray(1, n, "single", "V", "omni", 3.5e9, device="cpu")
        for n in (1, BAND["antennas"])
    )
    speed = {"min_speed": 30 / 3.6, "max_speed": 30 / 3.6}
    cdl = tr38901.CDL(profile, 129e-9, 3.5e9, ue, bs, "downlink", device="cpu", **speed)
    frequencies = subcarrier_frequencies(BAND["subcarriers"], BAND["spacing_hz"], device="cpu")
    response = cir_to_ofdm_channel(frequencies, *cdl(samples, 1, 1.0))
    return to_angle_delay(response[:, 0, 0, 0, :, 0].mT.numpy(), BAND["taps"])


def disagreement(first, second):
    """The mean squared z-score of each entry's mean magnitude and power; 1 for equal laws."""
    a, b = (np.concatenate([np.abs(h), np.abs(h) ** 2], axis=1) for h in (first, second))
    return np.mean((a.mean(0) - b.mean(0)) ** 2 / (a.var(0) / len(a) + b.var(0) / len(b)))


@pytest.mark.parametrize("profile", "ABCDE")
def test_agrees_with_sionna_without_angle_scaling(profile):
    def ours(spread_ns):
        return generate(
            "cdl", 2000, profiles=profile, delay_spread_ns=spread_ns, **BAND, **UNSCALED
        )

    reference = from_sionna(profile, 600)
    assert disagreement(ours(129).h, reference) < 2
    assert disagreement(ours(120).h, reference) > 4  # the comparison can tell 7 % of delay spread


def test_labels_follow_table_ii_and_take_turns():
    table = [
        [1, 0, 0, 0, 0, 0, 1],
        [0, 1, 0, 0, 0, 0, 1],
        [0, 0, 1, 0, 0, 0, 1],
        [0, 0, 0, 1, 0, 1, 0],
        [0, 0, 0, 0, 1, 1, 0],
    ]
    labels = generate("cdl", 250).labels
    assert labels.dtype == np.uint8
    np.testing.assert_array_equal(labels, table * 50)
    np.testing.assert_array_equal(
        generate("cdl", 300, profiles=list("ABC")).labels, table[:3] * 100
    )


@pytest.mark.parametrize("profile", "ABCDE")
def test_delays_have_the_spread_asked_for(profile):
    delay_s = next(Cdl(profiles=profile, delay_spread_ns=240).paths(0)).delay_s[0]
    power = (load_profile(profile).amplitude ** 2).sum(axis=0)
    assert power.sum() == pytest.approx(1)
    assert np.sqrt(np.cov(delay_s, aweights=power, ddof=0)) == pytest.approx(240e-9, rel=0.01)


@pytest.mark.parametrize("profile", "ABCDE")
def test_angles_scale_by_equation_17(profile):
    table = load_profile(profile)
    tabulated = table.azimuth.scaled(None)[:, 0].astype(float)
    moment = (table.amplitude**2 * np.exp(1j * tabulated)).sum()
    mean, spread = np.angle(moment), np.sqrt(-2 * np.log(abs(moment)))
    expected = np.radians(15) / spread * np.angle(np.exp(1j * (tabulated - mean))) + mean
    np.testing.assert_allclose(table.azimuth.scaled(np.radians([15]))[:, 0], expected, atol=1e-4)


def test_a_narrow_spread_leaves_the_mean_direction_unless_that_is_random():
    def azimuth_deg(**settings):
        narrow = {"azimuth_spread_deg": 0.01, "zenith_spread_deg": 0.01}
        first_row = to_antenna(generate("cdl", 300, profiles="D", **narrow, **settings).h[:, 0])
        cosine = np.angle(first_row[:, 1] / first_row[:, 0]) / np.pi
        return np.degrees(np.arcsin(cosine / np.sin(load_profile("D").zenith.mean)))

    mean_deg = np.degrees(load_profile("D").azimuth.mean)
    np.testing.assert_allclose(azimuth_deg(), mean_deg, atol=0.1)
    moved = azimuth_deg(random_mean_deg=40) - mean_deg
    np.testing.assert_allclose([moved.min(), moved.max()], [-40, 40], atol=1.5)


def test_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: generate("cdl", 200, seed).h, range(8)))
    for seed, h in enumerate(results):
        np.testing.assert_array_equal(h, generate("cdl", 200, seed).h)


def test_needs_neither_torch_nor_sionna_imported():
    code = """
import sys
from fedcsi.data.scenarios import SCENARIOS, check_settings, generate
generate("cdl", 5)
for name in SCENARIOS:
    check_settings(name, {})
assert not {"torch", "sionna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
