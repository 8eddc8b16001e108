"""The system-level channels of TR 38.901, clause 7.5, drawn by Sionna.

Each sample is an independent drop of one UE with one isotropic antenna. The base station has a
horizontal, vertically polarised linear array. Path loss and shadowing are left out, since a report
carries no gain.
"""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fedcsi import cores
from fedcsi.data.multipath import Paths, Scenario, phasor, random_stream

# Sionna draws from one generator for the whole process.
_SIONNA_LOCK = threading.Lock()
_LINKS_PER_BLOCK = 2048
_HARDWARE = {"precision": "single", "device": "cpu"}


class Panel(NamedTuple):
    """An array, whose ports go by polarisation, then column, then row."""

    rows: int
    columns: int
    #: One vertical polarisation, or two: at 0° and 90°, or at ±45°.
    slants: Literal["V", "VH", "cross"] = "V"
    #: In wavelengths. Columns are half a wavelength apart.
    row_spacing: float = 0.5

    @property
    def ports(self) -> int:
        """The number of ports."""
        return self.rows * self.columns * (1 if self.slants == "V" else 2)


@contextmanager
def _seeded_sionna(rng: np.random.Generator) -> Iterator[None]:
    """Seed Sionna from `rng` for a block, and leave its generator and torch's as they were."""
    import torch

    # Importing Sionna reseeds torch's own generators.
    with _SIONNA_LOCK, torch.random.fork_rng(range(torch.cuda.device_count())), torch.no_grad():
        from sionna.phy import config

        generator = config.torch_rng("cpu")
        state = generator.get_state()
        generator.manual_seed(int(rng.integers(2**63)))
        try:
            with cores.single_threaded():  # torch may have been imported only now
                yield
        finally:
            generator.set_state(state)


class SystemLevel(Scenario):
    """The settings of all four scenarios.

    `pattern` is that of the base station's elements; "directional" is Table 7.3-1. `los` forces
    each UE outside a building (or in the office) into or out of line of sight; `None` draws the
    state by Table 7.4.2-1.
    """

    carrier_hz: float = Field(3.5e9, ge=0.5e9, le=100e9)
    pattern: Literal["omni", "directional"] = "omni"
    los: bool | None = None

    _model: ClassVar[str]  # the name of Sionna's class
    _model_options: ClassVar[dict[str, str]] = {}

    def paths(self, seed: int) -> Iterator[Paths]:
        """Yield blocks with `pos`, the UE's (x, y, z) in m from the foot of the base station."""
        for gain, delay_s, pos in self.links(seed, Panel(1, self.antennas), Panel(1, 1)):
            # Sionna's gains hold at the centre of the band.
            to_edge = phasor(delay_s * self.spacing_hz * (self.subcarriers // 2))
            yield Paths(delay_s, gain[:, 0].mT * to_edge[..., None], {"pos": pos})

    def links(self, seed: int, site: Panel, ue: Panel) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield blocks of gains `[sample, rx, port, path]`, of delays in s and of positions."""
        rng = random_stream(seed)
        with _seeded_sionna(rng):
            channel = self._channel(site, ue)
        while True:
            with _seeded_sionna(rng):
                topology = self._drop(rng, min(64, _LINKS_PER_BLOCK // site.ports))
                channel.reset_topology()  # or each block would reuse the indoor distances
                channel.set_topology(*topology, los="random" if self.los is None else self.los)
                gain, delay = channel(1, 1.0)
            delay_s, pos = delay[:, 0, 0].double(), topology[0][:, 0].double()
            yield gain[:, 0, :, 0, :, :, 0].numpy(), delay_s.numpy(), pos.numpy()

    @abstractmethod
    def _drop(self, rng: np.random.Generator, count: int) -> tuple[Any, ...]:
        """Return the first six arguments of Sionna's `set_topology`, for `count` single links."""

    def _channel(self, site: Panel, ue: Panel) -> Any:
        from sionna.phy.channel import tr38901

        def array(panel: Panel, pattern: str) -> Any:
            return tr38901.PanelArray(
                panel.rows,
                panel.columns,
                "single" if panel.slants == "V" else "dual",
                panel.slants,
                pattern,
                self.carrier_hz,
                element_vertical_spacing=panel.row_spacing,
                **_HARDWARE,
            )

        return getattr(tr38901, self._model)(
            carrier_frequency=self.carrier_hz,
            ut_array=array(ue, "omni"),
            bs_array=array(site, "omni" if self.pattern == "omni" else "38.901"),
            direction="downlink",
            enable_pathloss=False,
            enable_shadow_fading=False,
            **self._model_options,
            **_HARDWARE,
        )


class _Sector(SystemLevel):
    """UEs in one 120° sector of a cell, with the distances and the site's height of clause 7.2.

    Sionna tilts the array down to the sector's middle, turns each UE at random, and puts it 1.5 m
    high even in a building.
    """

    indoor_share: float = Field(0.8, ge=0, le=1)

    def _drop(self, rng: np.random.Generator, count: int) -> tuple[Any, ...]:
        from sionna.phy.channel import gen_single_sector_topology

        return gen_single_sector_topology(
            count, 1, self._model.lower(), indoor_probability=self.indoor_share, **_HARDWARE
        )


class Uma(_Sector):
    """Urban macrocell."""

    _model = "UMa"
    _model_options: ClassVar[dict[str, str]] = {"o2i_model": "low"}


class Umi(_Sector):
    """Urban microcell, street canyon."""

    _model = "UMi"
    _model_options: ClassVar[dict[str, str]] = {"o2i_model": "low"}


class Rma(_Sector):
    """Rural macrocell, which the standard defines up to 7 GHz."""

    carrier_hz: float = Field(3.5e9, ge=0.5e9, le=7e9)
    indoor_share: float = Field(0.5, ge=0, le=1)

    _model = "RMa"


class Inh(SystemLevel):
    """Indoor hotspot, open office (Table 7.2-2): sites 20 m apart and 3 m high, UEs 1 m high.

    A UE is uniform over the half of its site's square that the array faces.
    """

    _model = "InH"

    def _drop(self, rng: np.random.Generator, count: int) -> tuple[Any, ...]:
        import torch

        ue = rng.uniform([0, -10, 1], [10, 10, 1], (count, 1, 3))
        site = np.tile([0, 0, 3], (count, 1, 1))
        upright_at_rest = np.zeros((3, count, 1, 3))
        vectors = torch.tensor(np.stack([ue, site, *upright_at_rest]), dtype=torch.float32)
        return (*vectors, torch.ones(count, 1, dtype=torch.bool))
