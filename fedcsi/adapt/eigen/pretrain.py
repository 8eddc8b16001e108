"""Pretraining: the categories are clusters of the samples, under the encoder's own choice."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fedcsi import arrays, cores, progress, seeds
from fedcsi.adapt.eigen.shard import BUDGETS
from fedcsi.adapt.recipes import EigenTraining
from fedcsi.arrays import Arrays
from fedcsi.codecs.eigen.chart import Chart, to_chart
from fedcsi.codecs.eigen.chooser import Chooser, covariances
from fedcsi.codecs.eigen.codec import MIN_BITS, STREAM_VERSION, check_job
from fedcsi.codecs.eigen.tables import FIELDS, Tables, fold
from fedcsi.codecs.model import Model
from fedcsi.csi.eigen import Ports, unit_subbands
from fedcsi.data.sources import check_source, draw, source_ports
from fedcsi.errors import InputError
from fedcsi.validation import validate

_SHORTLIST = 10
#: The share of the sums that outlasts a step.
_MEMORY = 0.6
#: Every count is at least this share of the mean count, which bounds the header's length.
_LEAST_SHARE = 0.05


def pretrain(values: dict[str, Any], work: Path) -> Model:
    """Fit a model centrally. That takes minutes, and keeps no checkpoint in `work`."""
    settings = validate(EigenTraining, values)
    (ports, shape), *others = {(source_ports(s), check_source(s)) for s in settings.sources}
    if others or ports is None:
        raise InputError("sources: all must be eigenvectors, of one array and number of subbands")
    check_job(MIN_BITS, shape)
    drawn = [
        draw(source, source.drops, 0, seeds.derive(settings.seed, "source", number))[0].h
        for number, source in enumerate(settings.sources)
    ]
    w = np.concatenate(drawn)
    with cores.single_threaded(), progress.bar("clustering", settings.steps) as advance:
        shared = cluster(w, ports, settings, advance)
    return Model(
        name=settings.name,
        family="atc-eigen",
        description=settings.description,
        method="atc-federated",
        settings={"stream_version": STREAM_VERSION},
        shared=shared,
        provenance={
            "config": settings.model_dump(mode="json"),
            "data_digest": arrays.digest({"w": w}),
        },
        ports=ports,
    )


def cluster(
    w: np.ndarray, ports: Ports, settings: EigenTraining, advance: Callable[[int], None]
) -> Arrays:
    """Return the shared arrays. The first categories are single samples, drawn at random."""
    rng = seeds.generator(settings.seed, "clustering")
    grid, side = ports.grid, ports.n1 * ports.n2
    sums = {
        "beams": np.zeros((settings.beams, 2, side, side), complex),
        "bands": np.zeros((settings.bands, w.shape[1], w.shape[1]), complex),
        "counts/beams": np.zeros(settings.beams),
        "counts/direction": np.zeros(grid[0] * grid[1]),
        "counts/band": np.zeros(settings.bands),
    }

    def add(chart: Chart, turn: np.ndarray, header: tuple[int, int, int]) -> None:
        across, along = covariances(Chart(chart.centre * turn, chart.offsets * turn, chart.weight))
        blocks = np.reshape(across, (2, ports.polarisations, side, ports.polarisations, side))
        sums["beams"][header[0]] += np.trace(blocks, axis1=1, axis2=3)
        sums["bands"][header[2]] += along
        for name, value in zip(FIELDS, header, strict=True):
            sums[f"counts/{name}"][value] += 1

    def charts(count: int) -> list[Chart]:
        chosen = unit_subbands(w[np.resize(rng.permutation(len(w)), count)])
        return [to_chart(_mirrored(sample, ports, rng)) for sample in chosen]

    steering = ports.steering()
    for number, chart in enumerate(charts(max(settings.beams, settings.bands))):
        power = np.abs((steering.conj() * chart.centre).reshape(len(steering), -1, side).sum(2))
        direction = int((power**2).sum(1).argmax())
        header = number % settings.beams, direction, number % settings.bands
        add(chart, steering[direction].conj(), header)
    for step in range(settings.steps):
        chooser = Chooser(Tables(_estimate(sums, grid), ports, w.shape[1]))
        # Early steps forget fast, and the last ones add up all that they see.
        memory = min(1, 2 * _MEMORY * step / settings.steps)
        sums = {name: memory * total for name, total in sums.items()}
        for chart in charts(settings.step_samples):
            (header,) = chooser.choose(chart, int(rng.choice(BUDGETS)), _SHORTLIST, 1)
            add(chart, steering[header.direction].conj(), header)
        advance(1)
    return _estimate(sums, grid)


def _mirrored(w: np.ndarray, ports: Ports, rng: np.random.Generator) -> np.ndarray:
    """Reverse the band, mirror the columns, or both with conjugation: each is about as likely."""
    flips = rng.random(3) < 0.5
    w = np.flip(w.reshape(len(w), *ports), tuple(np.array([0, 2])[flips[:2]]))
    return (w[..., ::-1].conj() if flips[2] else w).reshape(len(w), -1)


def _estimate(sums: Arrays, grid: tuple[int, int]) -> Arrays:
    """Return the means, each with one more sample that is the mean of all."""
    shared = {}
    for name, counted in (("beams", "counts/beams"), ("bands", "counts/band")):
        prior = sums[name].sum(0) / max(sums[counted].sum(), 1)
        shared[name] = fold(((sums[name] + prior).T / (sums[counted] + 1)).T)
    for name in (f"counts/{field}" for field in FIELDS):
        shared[name] = np.rint(sums[name] + _LEAST_SHARE * sums[name].mean() + 1).astype(np.int32)
    return shared | {"counts/direction": shared["counts/direction"].reshape(grid)}
