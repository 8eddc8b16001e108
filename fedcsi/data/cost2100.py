"""COST 2100 scenarios, with the array and band of CsiNet (Wen, Shih and Jin, arXiv 1712.08919)."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fedcsi.data.cost2100_environment import (
    LIGHT_SPEED_MPS,
    Components,
    Environment,
    LocalCluster,
    LogNormal,
    Parameters,
)
from fedcsi.data.dataset import MAX_ROWS
from fedcsi.data.multipath import Paths, Scenario, phasor, random_stream, steer

# IndoorHall_5GHz: Poutanen et al., EuCAP 2011. It has no direct path.
INDOOR_HALL = Parameters(
    carrier_hz=5.3e9,
    side_m=20,
    cell_radius_m=30,
    density=3.8,
    poisson_density=True,
    region_radius_m=2.72,
    transition_m=1,
    extra_regions=4,
    single_share=0,
    components=3,
    decay_per_s=16e6,
    decay_end_s=math.inf,
    link_min_s=33.6e-9,
    link_mean_extra_s=107e-9,
    shadowing=LogNormal(1, 0),
    delay_spread_s=LogNormal(2.9417e-9, 0.8601),
    azimuth_bs_deg=LogNormal(2.4962, 2.6336),
    azimuth_ue_deg=LogNormal(3.5777, 2.0515),
    elevation_bs_deg=LogNormal(1.0607, 3.6157),
    elevation_ue_deg=LogNormal(0.7071, 3.6157),
    spread_correlation=0,
    shadowing_correlation=0,
    bs_local_cluster=True,
)

# SemiUrban_300MHz: Zhu, Eriksson and Tufvesson, IEEE Trans. Wireless Communications, 2013.
SEMI_URBAN = Parameters(
    carrier_hz=285e6,
    side_m=400,
    cell_radius_m=500,
    density=6,
    poisson_density=False,
    region_radius_m=24.5,
    transition_m=12.2,
    extra_regions=0,
    single_share=0.2,
    components=48,
    decay_per_s=1.6579e6,
    decay_end_s=4.2e-6,
    link_min_s=52.4e-9,
    link_mean_extra_s=1020e-9,
    shadowing=LogNormal(1, 2.27),
    delay_spread_s=LogNormal(317e-9, 2.5),
    azimuth_bs_deg=LogNormal(18.644, 2.02),
    azimuth_ue_deg=LogNormal(19.011, 2.03),
    elevation_bs_deg=LogNormal(90.413, 0),
    elevation_ue_deg=LogNormal(1.578, 0),
    spread_correlation=0.9,
    shadowing_correlation=-0.1,
)

SEMI_URBAN_LOS = replace(
    SEMI_URBAN,
    region_radius_m=32.8,
    transition_m=16.8,
    single_share=0.1,
    components=27,
    decay_per_s=2.7861e6,
    decay_end_s=2.4e-6,
    link_min_s=47.9e-9,
    link_mean_extra_s=854e-9,
    shadowing=LogNormal(1, 2.05),
    delay_spread_s=LogNormal(139e-9, 3.66),
    azimuth_bs_deg=LogNormal(14.610, 2.43),
    azimuth_ue_deg=LogNormal(14.754, 2.68),
    shadowing_correlation=0,
    los_factor=LogNormal(0.3388, 2.0),
    los_distance_m=350,
    los_radius_m=343,
)


class _Snapshot(NamedTuple):
    env: int
    pos: np.ndarray
    components: Components


class Cost2100(Scenario):
    """UEs in a square, which visit the environments in turn.

    Each UE starts at a uniform position and gives `track_length` consecutive samples, `interval_s`
    apart. It keeps a uniformly drawn heading at `speed_mps`, and bounces off the square's sides.
    `environment_seed` fixes the environments apart from the UEs; `None` takes the set's seed.
    """

    subcarriers: int = Field(1024, ge=1, le=MAX_ROWS)
    spacing_hz: float = Field(20e6 / 1024, gt=0, le=1e8)
    environments: int = Field(6, ge=1, le=256)
    environment_seed: int | None = Field(None, ge=0)
    bs_position: Literal["corner", "centre"] = "centre"
    track_length: int = Field(1, ge=1)
    speed_mps: float = Field(0, ge=0, le=1000)
    interval_s: float = Field(0.005, gt=0, le=3600)

    _model: ClassVar[Parameters]
    _block: ClassVar[int] = 4

    @model_validator(mode="after")
    def _moves_or_not(self) -> Self:
        if (self.track_length > 1) != (self.speed_mps > 0):
            raise ValueError("moving UEs need both speed_mps above 0 and track_length above 1")
        return self

    def paths(self, seed: int) -> Iterator[Paths]:
        """Yield blocks with `env` and `pos`, the UE's (x, y) in m. The array lies along x."""
        snapshots = self._snapshots(seed)
        lowest_hz = self._model.carrier_hz - self.subcarriers * self.spacing_hz / 2
        while True:
            env, pos, components = zip(*itertools.islice(snapshots, self._block), strict=True)
            length_m, cosine, amplitude = map(_padded, zip(*components, strict=True))
            delay_s = length_m / LIGHT_SPEED_MPS
            gain = amplitude * phasor(-lowest_hz * delay_s)
            extras = {"env": np.array(env), "pos": np.array(pos)}
            yield Paths(delay_s, steer(gain[None], -cosine[None], self.antennas), extras)

    @property
    def _span_m(self) -> tuple[float, float]:
        side_m = self._model.side_m
        return (0, side_m) if self.bs_position == "corner" else (-side_m / 2, side_m / 2)

    def _snapshots(self, seed: int) -> Iterator[_Snapshot]:
        rng = random_stream(seed)
        environment_seed = seed if self.environment_seed is None else self.environment_seed

        @cache
        def environment(index: int) -> Environment:
            return Environment(self._model, self._span_m, random_stream(environment_seed, index))

        for index in itertools.cycle(range(self.environments)):
            for ue, around_ue in self._track(environment(index), rng):
                yield _Snapshot(index, ue[:2], environment(index).components(ue, around_ue))

    def _track(
        self, environment: Environment, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, LocalCluster]]:
        low_m, high_m = self._span_m
        while not environment.covers(start := np.append(rng.uniform(low_m, high_m, 2), 0)):
            pass
        around_ue = LocalCluster(self._model, start, rng)
        yield start, around_ue
        heading = rng.uniform(0, 2 * np.pi)
        step_m = self.speed_mps * self.interval_s * np.array([np.cos(heading), np.sin(heading)])
        side_m = high_m - low_m
        for steps in range(1, self.track_length):
            unfolded = (start[:2] + steps * step_m - low_m) % (2 * side_m)
            ue = np.append(high_m - np.abs(unfolded - side_m), 0)
            around_ue.follow(ue, rng)
            yield ue, around_ue


class Indoor(Cost2100):
    """A hall at 5.3 GHz."""

    environments: int = Field(6, ge=1, le=10_000)
    bs_position: Literal["corner", "centre"] = "corner"

    _model = INDOOR_HALL
    _block = 32


class Outdoor(Cost2100):
    """A semi-urban cell at 285 MHz, with no line of sight."""

    _model = SEMI_URBAN


class OutdoorLos(Cost2100):
    """A semi-urban cell at 285 MHz, with a line of sight."""

    _model = SEMI_URBAN_LOS


def _padded(rows: tuple[np.ndarray, ...]) -> np.ndarray:
    """Stack rows of unequal length, with zeros after the short ones."""
    stacked = np.zeros((len(rows), max(map(len, rows))), rows[0].dtype)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row
    return stacked
