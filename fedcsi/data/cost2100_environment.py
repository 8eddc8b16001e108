"""The fixed part of the COST 2100 model: visibility regions, clusters and the line of sight.

The model is that of Liu et al., "The COST 2100 MIMO channel model", IEEE Wireless Communications
19(6), 2012, for a single link. The base station (BS) is at the origin, the UE at height zero, and
lengths are in m.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

LIGHT_SPEED_MPS = 3e8

_BEARING_OFFSET_RAD = (np.radians(43), np.radians(39))  # mean and deviation


class LogNormal(NamedTuple):
    """The variable median·10^(deviation_db·x/10), for a standard normal x."""

    median: float
    deviation_db: float

    def at(self, normal: np.ndarray) -> np.ndarray:
        """Return the variable's values at those of x."""
        return self.median * 10 ** (self.deviation_db * normal / 10)


class Spreads(NamedTuple):
    """Each cluster's power factor, its half-depth cD/2, and tan(spread/2) of its four angles."""

    shadowing: np.ndarray
    depth_m: np.ndarray
    azimuth_bs: np.ndarray
    azimuth_ue: np.ndarray
    elevation_bs: np.ndarray
    elevation_ue: np.ndarray


@dataclass(frozen=True)
class Parameters:
    """One parameter set of the model."""

    carrier_hz: float
    side_m: float  # of the square that holds the UEs
    cell_radius_m: float
    density: float  # of far clusters
    poisson_density: bool  # each environment then draws max(1, Poisson(density))
    region_radius_m: float
    transition_m: float
    extra_regions: float  # the mean number that a cluster has beyond one
    single_share: float  # of far clusters; the others are twins
    components: int  # of each cluster
    decay_per_s: float
    decay_end_s: float
    link_min_s: float
    link_mean_extra_s: float
    shadowing: LogNormal
    delay_spread_s: LogNormal
    azimuth_bs_deg: LogNormal
    azimuth_ue_deg: LogNormal
    elevation_bs_deg: LogNormal
    elevation_ue_deg: LogNormal
    spread_correlation: float  # of each pair among the delay and azimuth spreads
    shadowing_correlation: float  # with each of those
    bs_local_cluster: bool = False
    los_factor: LogNormal = LogNormal(0, 0)  # noqa: RUF009
    los_distance_m: float = 0
    los_radius_m: float = 0

    @property
    def wavelength_m(self) -> float:
        """The wavelength at the carrier."""
        return LIGHT_SPEED_MPS / self.carrier_hz

    def draw_spreads(self, rng: np.random.Generator, clusters: int) -> Spreads:
        """Draw the correlated spreads of some clusters."""
        normal = self._colouring @ rng.standard_normal((6, clusters))
        angles = (
            self.azimuth_bs_deg,
            self.azimuth_ue_deg,
            self.elevation_bs_deg,
            self.elevation_ue_deg,
        )
        return Spreads(
            self.shadowing.at(normal[0]),
            self.delay_spread_s.at(normal[1]) * LIGHT_SPEED_MPS / 2,
            *(np.tan(np.radians(a.at(x)) / 2) for a, x in zip(angles, normal[2:], strict=True)),
        )

    def draw_weights(self, rng: np.random.Generator, shadowing: np.ndarray) -> np.ndarray:
        """Draw complex `[cluster, component]` weights whose powers sum to `shadowing`."""
        weights = rng.standard_normal((len(shadowing), 2 * self.components)).view(complex)
        return weights * (np.sqrt(shadowing) / np.linalg.norm(weights, axis=1))[:, None]

    @cached_property
    def _colouring(self) -> np.ndarray:
        correlation = np.zeros((6, 6))
        correlation[1:4, 1:4] = self.spread_correlation
        correlation[0, 1:4] = correlation[1:4, 0] = self.shadowing_correlation
        np.fill_diagonal(correlation, 1)
        return np.linalg.cholesky(correlation)


class Components(NamedTuple):
    """Paths as a UE sees them: length in m, cos(azimuth) at the BS, and complex amplitude."""

    length_m: np.ndarray
    cosine: np.ndarray
    amplitude: np.ndarray


class LocalCluster:
    """Scatterers around the BS or a UE, which are always visible."""

    def __init__(self, model: Parameters, centre: np.ndarray, rng: np.random.Generator) -> None:
        spreads = model.draw_spreads(rng, 1)
        self.radius_m = spreads.depth_m[0]
        self.weights = model.draw_weights(rng, spreads.shadowing)[0]
        self.points = centre + self._offsets(rng, model.components)

    def follow(self, ue: np.ndarray, rng: np.random.Generator) -> None:
        """Draw again, near the UE, the scatterers that it has left behind."""
        left = np.flatnonzero(_norm((self.points - ue)[:, :2]) > self.radius_m)
        while len(left):
            offsets = self._offsets(rng, len(left))
            self.points[left] = ue + offsets
            left = left[_norm(offsets) > self.radius_m]

    def components(self, ue: np.ndarray) -> Components:
        """Return the single-bounce paths to a UE at (x, y, 0)."""
        length_m = _norm(self.points) + _norm(self.points - ue)
        return Components(length_m, _cosine(self.points), self.weights)

    def _offsets(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.standard_normal((count, 3)) * self.radius_m / (3, 3, 60)


class Environment:
    """One draw of everything that stays fixed, for UEs whose x and y lie within `span_m`."""

    def __init__(
        self, model: Parameters, span_m: tuple[float, float], rng: np.random.Generator
    ) -> None:
        self.model = model
        self._draw_clusters(self._draw_regions(span_m, rng), rng)
        self.local = [LocalCluster(model, np.zeros(3), rng)] if model.bs_local_cluster else []
        self.los_factor = model.los_factor.at(rng.standard_normal(()))
        self.los_centre = rng.uniform(0, model.los_distance_m - model.los_radius_m, 3) * (1, 1, 0)

    def covers(self, ue: np.ndarray) -> bool:
        """Tell whether a position lies in any visibility region."""
        return bool((self._to_regions(ue) < self.model.region_radius_m).any())

    def components(self, ue: np.ndarray, around_ue: LocalCluster) -> Components:
        """Return every path to a UE at (x, y, 0), with free-space loss and no carrier phase."""
        distance_m = _norm(ue)
        parts = [self._far(ue, distance_m), *(c.components(ue) for c in (*self.local, around_ue))]
        in_region = _norm(ue - self.los_centre) < self.model.los_radius_m
        if in_region and distance_m <= self.model.los_distance_m:
            power = self.los_factor * sum(np.linalg.norm(part.amplitude) ** 2 for part in parts)
            parts.append(Components(distance_m, _cosine(ue), np.sqrt(power)))
        length_m, cosine, amplitude = (
            np.concatenate(c, axis=None) for c in zip(*parts, strict=True)
        )
        loss = self.model.wavelength_m / (4 * np.pi * distance_m)
        return Components(length_m, cosine, amplitude * loss)

    def _far(self, ue: np.ndarray, distance_m: np.ndarray) -> Components:
        model = self.model
        to_regions = self._to_regions(ue)
        inside = np.flatnonzero(to_regions < model.region_radius_m)
        # The gain falls with distance, so a cluster's nearest region is its strongest.
        inside = inside[to_regions[inside].argsort()]
        seen, nearest = np.unique(self._owner[inside], return_index=True)
        into_ring_m = to_regions[inside[nearest]] - model.region_radius_m + model.transition_m
        sharpness = np.sqrt(8 / (model.wavelength_m * model.transition_m))
        visibility = 0.5 - np.arctan(sharpness * into_ring_m) / np.pi

        delay_s = (self._lead_in_m[seen] + _norm(self._centres[seen] - ue)) / LIGHT_SPEED_MPS
        excess_s = np.minimum(delay_s, model.decay_end_s) - distance_m / LIGHT_SPEED_MPS
        gain = visibility * np.exp(-model.decay_per_s * excess_s / 2)
        length_m = self._point_lead_in_m[seen] + _norm(self._points[seen] - ue)
        return Components(length_m, self._cosines[seen], gain[:, None] * self._weights[seen])

    def _to_regions(self, ue: np.ndarray) -> np.ndarray:
        return np.abs(self._regions - complex(ue[0], ue[1]))

    def _draw_regions(self, span_m: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
        """Keep the regions that reach the UEs, and return their clusters' anchors as x + jy."""
        model = self.model
        density = max(1, rng.poisson(model.density)) if model.poisson_density else model.density
        core_m = model.region_radius_m - model.transition_m
        count = round(density * (model.cell_radius_m / core_m) ** 2)
        radius_m = model.cell_radius_m * np.sqrt(rng.random(count))
        regions = radius_m * np.exp(2j * np.pi * rng.random(count))
        sizes = 1 + rng.poisson(model.extra_regions, count)
        anchor = np.repeat(np.cumsum(sizes) - sizes, sizes)[:count]  # the first of each group

        nearest = regions.real.clip(*span_m) + 1j * regions.imag.clip(*span_m)
        reach = np.abs(regions - nearest) < model.region_radius_m
        anchors, self._owner = np.unique(anchor[reach], return_inverse=True)
        self._regions = regions[reach]
        return regions[anchors]

    def _draw_clusters(self, anchors: np.ndarray, rng: np.random.Generator) -> None:
        model, count = self.model, len(anchors)
        spreads = model.draw_spreads(rng, count)
        bearings = np.angle(anchors) + rng.normal(*_BEARING_OFFSET_RAD, (2, count))
        heading_bs, heading_ue = np.exp(1j * bearings)
        range_bs_m = rng.uniform(0, model.cell_radius_m, count)
        width_m = range_bs_m * spreads.azimuth_bs
        range_ue_m = width_m / spreads.azimuth_ue
        twin = rng.random(count) >= model.single_share
        link_s = twin * (model.link_min_s + rng.exponential(model.link_mean_extra_s, count))

        # Both sides of a twin place a component by the same three numbers.
        along, across, up = rng.standard_normal((3, model.components, count)) / 3
        offset = -spreads.depth_m * along - 1j * width_m * across
        centre_bs, centre_ue = range_bs_m * heading_bs, anchors + range_ue_m * heading_ue
        at_bs = _xyz(centre_bs + offset * heading_bs, range_bs_m * spreads.elevation_bs * up)
        at_ue = _xyz(centre_ue + offset * heading_ue, range_ue_m * spreads.elevation_ue * up)

        # A "lead-in" is the length from the BS to the UE-side end, link delay included.
        link_m = link_s * LIGHT_SPEED_MPS
        self._centres = _xyz(np.where(twin, centre_ue, centre_bs), np.zeros(count))
        self._lead_in_m = range_bs_m + link_m
        self._points = _by_cluster(np.where(twin[:, None], at_ue, at_bs))
        self._point_lead_in_m = _by_cluster(_norm(at_bs) + link_m)
        self._cosines = _by_cluster(_cosine(at_bs))
        self._weights = model.draw_weights(rng, spreads.shadowing).astype(np.complex64)


def _by_cluster(values: np.ndarray) -> np.ndarray:
    """Store `[component, cluster, ...]` by cluster. Rounding only moves a random point a little."""
    return np.ascontiguousarray(values.swapaxes(0, 1), np.float32)


def _xyz(plane: np.ndarray, height: np.ndarray) -> np.ndarray:
    return np.stack([plane.real, plane.imag, height], axis=-1)


def _norm(points: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", points, points))


def _cosine(points: np.ndarray) -> np.ndarray:
    return points[..., 0] / np.hypot(points[..., 0], points[..., 1])
