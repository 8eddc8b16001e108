"""The regularised CDL set of HybridCVLNet (arXiv 2304.00070, Section IV-C).

These are the clustered delay lines A to E of TR 38.901, clause 7.7.1, with delays scaled by clause
7.7.3 and angles by clause 7.7.5.1. The UE has one isotropic antenna, so arrival angles, speed and
carrier only turn the phases of rays. Those are uniform already, and the three need no setting.
"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field

from fedcsi.config import Commas, OneOrMany
from fedcsi.data.dataset import LABELS
from fedcsi.data.multipath import Paths, Scenario, phasor, random_stream, steer

# TR 38.901, Table 7.5-3: the offsets of a cluster's 20 rays, for an RMS spread of one.
_RAY_OFFSETS = np.outer(
    [0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551], [1, -1]
).ravel()
_PATHS = 24  # of the longest profile; the others are padded with silent paths
_BLOCK = 100

T = TypeVar("T")
_Choices = Annotated[
    tuple[T, ...],
    OneOrMany,
    Commas,
    Field(min_length=1),
]
_SpreadDeg = Annotated[float, Field(gt=0, le=180)]
_SpreadNs = Annotated[float, Field(gt=0, le=1e5)]


@dataclass(frozen=True)
class RayAngles:
    """A profile's ray angles as `mean + offset`, in rad; `offset` is `[ray, path]`.

    The mean and the spread are the circular ones of TR 38.901, Annex A.
    """

    mean: float
    spread: float
    offset: np.ndarray

    def scaled(self, spread: np.ndarray | None) -> np.ndarray:
        """Return `[ray, sample, path]` angles for a `spread` per sample, or the tabulated ones."""
        factor = 1.0 if spread is None else (spread / self.spread).astype(np.float32)[:, None]
        return self.offset[:, None, :] * factor + self.mean


@dataclass(frozen=True)
class Profile:
    """One CDL table: normalised `delay` `[path]`, `amplitude` `[ray, path]` of unit total power."""

    delay: np.ndarray
    amplitude: np.ndarray
    azimuth: RayAngles
    zenith: RayAngles
    label: np.ndarray


@cache
def load_profile(name: str) -> Profile:
    """Read profile "A" to "E" from Sionna's tables, without the seconds its import takes."""
    spec = find_spec("sionna")
    assert spec is not None and spec.submodule_search_locations
    folder = Path(next(iter(spec.submodule_search_locations)), "phy/channel/tr38901/models/v19_2")
    table = json.loads((folder / f"CDL-{name}.json").read_bytes())

    def column(key: str, fill: float = 0.0) -> np.ndarray:
        return np.array(table[key] + [fill] * (_PATHS - len(table[key])))

    offsets = np.tile(_RAY_OFFSETS[:, None], _PATHS)
    power = np.ones_like(offsets) * 10 ** (column("powers", -np.inf) / 10)
    if table["los"]:  # the first path is then one specular ray
        offsets[:, 0] = 0
        power[0, 0] *= len(power)
        power[1:, 0] = 0
    power /= power.sum()

    def angles(centre: str, cluster_spread: str) -> RayAngles:
        direction = np.exp(1j * np.radians(column(centre) + table[cluster_spread] * offsets))
        moment = (power * direction).sum()
        offset = np.angle(direction / moment).astype(np.float32)
        return RayAngles(float(np.angle(moment)), float(np.sqrt(-2 * np.log(abs(moment)))), offset)

    label = np.isin(LABELS, [f"CDL-{name}", "LOS" if table["los"] else "NLOS"]).astype(np.uint8)
    amplitude = np.sqrt(power).astype(np.float32)
    return Profile(column("delays"), amplitude, angles("aod", "cASD"), angles("zod", "cZSD"), label)


class Cdl(Scenario):
    """Samples take the profiles in turn, and each draws its spreads from the lists (Table I).

    Delays are τ·DS, and ray angles (AS/AS_model)·(φ - μ) + μ (eq. 17). An angle spread of `None`
    keeps the tabulated angles. `random_mean_deg` moves each sample's mean azimuth by a uniform
    amount of at most that size.
    """

    profiles: _Choices[Literal["A", "B", "C", "D", "E"]] = ("A", "B", "C", "D", "E")
    delay_spread_ns: _Choices[_SpreadNs] = (20, 39, 45, 59, 65, 93, 129, 153, 240, 316)
    azimuth_spread_deg: _Choices[_SpreadDeg] | None = (5, 15, 25)
    zenith_spread_deg: _Choices[_SpreadDeg] | None = (1, 3, 5, 10)
    random_mean_deg: float = Field(0, ge=0, le=180)

    def paths(self, seed: int) -> Iterator[Paths]:
        """Yield blocks with `labels`."""
        rng = random_stream(seed)
        for first in itertools.count(0, _BLOCK):
            yield self._block(rng, (first + np.arange(_BLOCK)) % len(self.profiles))

    def _block(self, rng: np.random.Generator, turn: np.ndarray) -> Paths:
        shape = (len(_RAY_OFFSETS), len(turn), _PATHS)
        gain = phasor(rng.random(shape, np.float32))
        azimuth, zenith = np.empty((2, *shape), np.float32)
        delay_s = np.empty(shape[1:])
        labels = np.empty((len(turn), len(LABELS)), np.uint8)

        def spreads(choices_deg: tuple[float, ...] | None, count: int) -> np.ndarray | None:
            return None if choices_deg is None else np.radians(rng.choice(choices_deg, count))

        for index, name in enumerate(self.profiles):
            profile, own = load_profile(name), np.flatnonzero(turn == index)
            gain[:, own] *= profile.amplitude[:, None, :]
            delay_s[own] = 1e-9 * rng.choice(self.delay_spread_ns, (len(own), 1)) * profile.delay
            azimuth[:, own] = profile.azimuth.scaled(spreads(self.azimuth_spread_deg, len(own)))
            zenith[:, own] = profile.zenith.scaled(spreads(self.zenith_spread_deg, len(own)))
            labels[own] = profile.label
        azimuth += np.radians(self.random_mean_deg) * rng.uniform(-1, 1, (len(turn), 1))
        # Step 8 of clause 7.5 pairs the azimuths and zeniths of a cluster's rays at random.
        zenith = rng.permuted(zenith.clip(0, np.pi), axis=0)
        cosine = np.sin(zenith) * np.sin(azimuth)
        return Paths(delay_s, steer(gain, cosine, self.antennas), {"labels": labels})
