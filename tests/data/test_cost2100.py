import numpy as np
import pytest

from fedcsi.data.cost2100 import INDOOR_HALL, SEMI_URBAN, SEMI_URBAN_LOS, Indoor
from fedcsi.data.cost2100_environment import Environment, LocalCluster
from fedcsi.data.scenarios import check_settings, generate

# Measured on version 3.1 of the model's reference implementation, in 12 environments of 500
# positions: the 10, 50 and 90 % quantiles, then each one's deviation between environments.
# Twelve environments understate that of the indoor angular spread, so it is at least 1.2 here.
INDOOR_CENTRE = {
    "mean delay": (24.1, 55.0, 73.2, 6.8, 5.1, 8.1),
    "delay spread": (64.2, 89.5, 101.6, 6.1, 3.1, 4.2),
    "angular spread": (3.64, 5.89, 8.85, 1.2, 1.2, 1.2),
    "top 8": (0.663, 0.785, 0.886, 0.058, 0.048, 0.032),
    "top 32": (0.900, 0.942, 0.973, 0.021, 0.015, 0.009),
    "top 128": (0.9841, 0.9912, 0.9966, 0.0031, 0.0023, 0.0012),
    "kept energy": (0.905, 0.929, 0.971, 0.003, 0.004, 0.002),
    "excess gain": (1.00, 2.90, 4.69, 0.26, 0.19, 0.18),
}
INDOOR_CORNER = {
    "mean delay": (50.8, 70.7, 103.4, 4.9, 5.2, 5.6),
    "delay spread": (46.9, 79.6, 98.5, 7.2, 3.5, 3.2),
    "angular spread": (2.45, 5.31, 8.39, 1.33, 1.36, 1.27),
    "top 8": (0.669, 0.803, 0.913, 0.046, 0.036, 0.029),
    "top 32": (0.895, 0.946, 0.982, 0.018, 0.011, 0.005),
    "top 128": (0.9839, 0.9923, 0.9984, 0.0024, 0.0015, 0.0007),
    "kept energy": (0.921, 0.968, 0.996, 0.005, 0.002, 0.001),
    "excess gain": (1.04, 3.27, 5.29, 0.34, 0.27, 0.23),
}
OUTDOOR = {
    "mean delay": (423, 683, 916, 19, 12, 12),
    "delay spread": (114, 219, 342, 4, 7, 10),
    "angular spread": (1.73, 3.59, 7.11, 0.06, 0.19, 0.33),
    "top 8": (0.356, 0.543, 0.772, 0.009, 0.013, 0.014),
    "top 32": (0.690, 0.834, 0.931, 0.010, 0.008, 0.003),
    "top 128": (0.9296, 0.9653, 0.9858, 0.0032, 0.0014, 0.0011),
    "kept energy": (0.786, 0.922, 0.974, 0.011, 0.004, 0.002),
    "excess gain": (-1.24, 2.25, 5.47, 0.27, 0.15, 0.23),
}


def statistics(scenario, samples, carrier_hz, seed=0, **settings):
    data = generate(scenario, samples, seed, **settings)
    total = total_energy(scenario, samples, seed, settings)
    power = np.abs(data.h).astype(float) ** 2
    energy = power.sum(axis=(1, 2))
    p = power / energy[:, None, None]
    delay_ns, by_row = 50.0 * np.arange(32), p.sum(axis=2)
    resultant = np.abs(p.sum(axis=1) @ np.exp(2j * np.pi * np.arange(32) / 32))
    top = np.sort(p.reshape(samples, -1))[:, ::-1].cumsum(axis=1)
    free_space = 3e8 / carrier_hz / (4 * np.pi * np.linalg.norm(data.pos, axis=1))
    return {
        "mean delay": by_row @ delay_ns,
        "delay spread": np.sqrt(by_row @ delay_ns**2 - (by_row @ delay_ns) ** 2),
        "angular spread": 16 / np.pi * np.sqrt(-2 * np.log(resultant)),
        **{f"top {k}": top[:, k - 1] for k in (8, 32, 128)},
        "kept energy": energy / total,
        "excess gain": 10 * np.log10(energy / (32 * 1024 * free_space**2)),
    }


def total_energy(scenario, samples, seed, settings):
    """The energy of all 1,024 rows, by Parseval from the same paths on 128 subcarriers.

    Their period of 6.4 µs still exceeds the delays that carry energy.
    """
    coarse = {"subcarriers": 128, "spacing_hz": 20e6 / 128, "taps": 128}
    batches = check_settings(scenario, settings | coarse).batches(seed)
    energies = (np.linalg.norm(h) ** 2 for batch in batches for h in batch.h)
    return 8 * np.fromiter(energies, float, samples)


@pytest.mark.parametrize(
    ("scenario", "carrier_hz", "environments", "bs_position", "reference"),
    [
        ("cost2100-indoor", 5.3e9, 12, "centre", INDOOR_CENTRE),
        ("cost2100-indoor", 5.3e9, 12, "corner", INDOOR_CORNER),
        ("cost2100-outdoor", 285e6, 6, "centre", OUTDOOR),
    ],
)
def test_meets_the_reference_statistics(scenario, carrier_hz, environments, bs_position, reference):
    settings = {"environments": environments, "bs_position": bs_position}
    measured = statistics(scenario, 500 * environments, carrier_hz, **settings)
    for name, row in reference.items():
        tolerance = 3 * np.array(row[3:]) * np.sqrt(1 / 12 + 1 / environments)
        quantiles = np.quantile(measured[name], [0.1, 0.5, 0.9])
        assert (np.abs(quantiles - row[:3]) <= tolerance).all(), (name, quantiles)


def test_environments_take_turns_inside_the_square():
    corner = generate("cost2100-indoor", 300, environments=7)
    np.testing.assert_array_equal(corner.env, np.arange(300) % 7)
    np.testing.assert_allclose([corner.pos.min(), corner.pos.max()], [0, 20], atol=0.3)
    centre = generate("cost2100-indoor", 300, bs_position="centre")
    np.testing.assert_allclose([centre.pos.min(), centre.pos.max()], [-10, 10], atol=0.3)


def test_environment_seed_keeps_the_scatterers_and_moves_the_ues():
    def drawn(seed, **settings):
        data = generate("cost2100-indoor", 1200, seed, **settings)
        power = (np.abs(data.h) ** 2).sum(axis=1)
        power /= power.sum(axis=1, keepdims=True)
        return data.pos, power.reshape(-1, 6 * 32).mean(axis=0)  # each environment's directions

    (pos, first), (fresh, same), (_, other) = drawn(0), drawn(1, environment_seed=0), drawn(1)
    assert not np.isin(fresh, pos).any()
    assert np.corrcoef(first, same)[0, 1] > 0.98
    assert np.corrcoef(first, other)[0, 1] < 0.8


def test_tracks_keep_their_speed_and_bounce_off_the_sides():
    data = generate("cost2100-indoor", 600, track_length=200, speed_mps=2, interval_s=0.1)
    np.testing.assert_array_equal(data.env, np.repeat([0, 1, 2], 200))
    steps = np.linalg.norm(np.diff(data.pos.reshape(3, 200, 2), axis=1), axis=-1)
    assert steps.max() == pytest.approx(0.2)
    assert 0.95 < np.isclose(steps, 0.2).mean() < 1
    assert data.pos.min() >= 0 and data.pos.max() <= 20


def test_doppler_reaches_but_does_not_pass_speed_over_wavelength():
    gain = next(Indoor(track_length=32, speed_mps=1, interval_s=1e-4).paths(0)).gain[..., 0]
    seen = gain[:, gain.all(axis=0)]
    doppler_hz = np.abs(np.angle(seen[1:] / seen[:-1])) / (2 * np.pi * 1e-4)
    assert 0.8 < doppler_hz.max() / (5.29e9 / 3e8) < 1.001


def test_local_scatterers_stay_until_they_are_left_behind():
    rng = np.random.default_rng(0)
    cluster = LocalCluster(SEMI_URBAN, np.zeros(3), rng)
    points, weights = cluster.points.copy(), cluster.weights.copy()
    ue = np.array([cluster.radius_m, 0, 0])
    cluster.follow(ue, rng)
    near = np.linalg.norm((points - ue)[:, :2], axis=1) <= cluster.radius_m
    assert 0 < near.sum() < 48
    np.testing.assert_array_equal(cluster.points[near], points[near])
    assert (np.linalg.norm(cluster.points[~near] - ue, axis=1) <= cluster.radius_m).all()
    np.testing.assert_array_equal(cluster.weights, weights)


@pytest.mark.parametrize(
    ("model", "ue", "direct"),
    [
        (SEMI_URBAN_LOS, (60, 80, 0), True),
        (SEMI_URBAN_LOS, (240, 320, 0), False),
        (SEMI_URBAN, (60, 80, 0), False),
        (INDOOR_HALL, (6, 8, 0), False),
    ],
)
def test_line_of_sight(model, ue, direct):
    rng, ue = np.random.default_rng(0), np.array(ue, float)
    environment = Environment(model, (0, model.side_m), rng)
    length_m, cosine, amplitude = environment.components(ue, LocalCluster(model, ue, rng))
    assert (length_m[-1] == np.linalg.norm(ue)) == direct
    if direct:
        assert cosine[-1] == pytest.approx(0.6)
        power = np.abs(amplitude) ** 2
        assert power[-1] / power[:-1].sum() == pytest.approx(environment.los_factor)
