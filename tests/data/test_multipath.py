import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcsi.csi.transforms import to_angle_delay
from fedcsi.data.multipath import Paths, Scenario, phasor, steer


class Fixed(Scenario):
    """Rays of unit gain, at delays given in rows."""

    rows: list[float]
    cosines: list[float]

    def paths(self, seed):
        delay_s = np.array([self.rows]) / (self.subcarriers * self.spacing_hz)
        cosine = np.array([[self.cosines]])
        yield Paths(delay_s, steer(np.ones_like(cosine), cosine, self.antennas))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rays=st.lists(
        st.tuples(st.floats(0, 2000) | st.integers(0, 2000), st.floats(-1, 1)),
        min_size=1,
        max_size=4,
    ),
    subcarriers=st.sampled_from([1, 7, 64, 612]),
    taps=st.integers(1, 612),
    antennas=st.integers(1, 70),
)
def test_closed_form_equals_the_transform_of_the_response(rays, subcarriers, taps, antennas):
    rows, cosines = np.array(rays, float).T
    taps = min(taps, subcarriers)
    size = {"subcarriers": subcarriers, "taps": taps, "antennas": antennas}
    data = next(Fixed(rows=rows, cosines=cosines, full_response=True, **size).batches(0))
    over_band = np.exp(-2j * np.pi * np.outer(np.arange(subcarriers), rows) / subcarriers)
    response = over_band @ np.exp(1j * np.pi * np.outer(cosines, np.arange(antennas)))
    np.testing.assert_allclose(data.response[0], response, atol=1e-4)
    peak = np.sqrt(subcarriers * antennas)
    np.testing.assert_allclose(data.h[0], to_angle_delay(response, taps), atol=2e-4 * peak)


@pytest.mark.parametrize(("row", "cosine", "column"), [(0, 0, 0), (5, 0.25, 4), (31, -0.5, 24)])
def test_a_path_on_the_grid_fills_one_entry(row, cosine, column):
    h = next(Fixed(rows=[row], cosines=[cosine]).batches(0)).h[0]
    expected = np.zeros((32, 32))
    expected[row, column] = np.sqrt(612 * 32)
    np.testing.assert_allclose(h, expected, atol=1e-3)


def test_phase_survives_a_million_turns():
    np.testing.assert_allclose(phasor(np.array([1e6 + 0.01])), np.exp(0.02j * np.pi), atol=1e-6)
