"""Fitting `klt` from sums over samples, which add up over batches and over UEs alike.

1. `covariances` give the eigenvector `bases` of the two axes.
2. `energies` give the `scales` for four candidates: each axis takes its eigenvectors or stays as it
   is. Eigenvectors decorrelate, but they also smear a sparse channel, so they do not always pay.
3. `errors` on held-out samples choose among the `candidates`.
"""

import itertools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fedcsi import seeds
from fedcsi.adapt.recipes import KltTraining
from fedcsi.arrays import Arrays, digest
from fedcsi.codecs import klt_stream
from fedcsi.codecs.klt import MAX_SIDE, MIN_BITS, Klt, transform
from fedcsi.codecs.mapped import as_channels
from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import batch_size, round_trip
from fedcsi.csi.metrics import squared_error
from fedcsi.csi.transforms import Csi
from fedcsi.data.dataset import hold_out
from fedcsi.data.sources import check_source, draw
from fedcsi.errors import InputError
from fedcsi.validation import validate

CANDIDATES = 4

_AXES = ("delay", "angle")
# The scale of a coefficient's Student t over its RMS. Most of the energy lies in the tails.
_SCALE = 0.15
_PRODUCT_SAMPLES, _FLAT_SAMPLES = 300, 0.1


def covariances(h: Csi) -> Arrays:
    """Return Σ h·hᴴ and Σ hᴴ·h, each Hermitian matrix as float32 real plus imaginary part."""
    delay = np.tensordot(h, h.conj(), ([0, 2], [0, 2]))
    angle = np.tensordot(h.conj(), h, ([0, 1], [0, 1]))
    return {"delay": delay.real + delay.imag, "angle": angle.real + angle.imag}


def bases(sums: Arrays) -> Arrays:
    """Return the eigenvectors of summed `covariances` as columns, the strongest first."""
    return {
        axis: np.linalg.eigh(m + m.T + 1j * (m - m.T))[1][:, ::-1].astype(np.complex64)
        for axis, m in sums.items()
    }


def energies(h: Csi, learned: Arrays) -> Arrays:
    """Return Σ |c|² as float32 `[candidate, delay, angle]`."""
    maps = [(np.abs(transform(h, **pair)) ** 2).sum(axis=0) for pair in _pairs(learned)]
    return {"energy": np.stack(maps)}


def scales(sums: Arrays) -> Arrays:
    """Turn summed `energies` into `levels`, `[candidate, delay, angle]`.

    Each map is shrunk towards the product of its row and column sums, and towards a flat one, by
    a fixed number of imagined samples.
    """
    energy = sums["energy"]
    samples = np.maximum(energy.sum(axis=(1, 2), keepdims=True), 1e-9)
    product = energy.sum(axis=2, keepdims=True) * energy.sum(axis=1, keepdims=True) / samples**2
    variance = energy + _PRODUCT_SAMPLES * product + _FLAT_SAMPLES / energy[0].size
    variance /= variance.sum(axis=(1, 2), keepdims=True)
    levels = klt_stream.OCTAVE * np.log2(_SCALE * np.sqrt(variance))
    return {"levels": np.rint(levels).astype(np.int16)}


def candidates(fitted: Arrays, shared: Arrays) -> list[Arrays]:
    """Return the models that `bases` and `scales` describe, with the counts of `shared`."""
    pairs = zip(_pairs(fitted), fitted["levels"], strict=True)
    return [shared | pair | {"levels": levels} for pair, levels in pairs]


def errors(h: Csi, models: list[Arrays], bits: int) -> Arrays:
    """Return Σ ‖h − ĥ‖² for each model, through real reports of `bits` bits."""
    decoded = (round_trip(Klt({}, shared, {}), h, bits) for shared in models)
    return {"error": np.array([squared_error(h, estimate).sum() for estimate in decoded])}


def total(parts: Iterable[Arrays]) -> Arrays:
    """Add statistics up, in float64."""
    sums: Arrays = {}
    for part in parts:
        sums = {name: sums.get(name, 0) + array.astype(np.float64) for name, array in part.items()}
    return sums


def _pairs(learned: Arrays) -> list[Arrays]:
    delay, angle = ([np.eye(len(learned[a]), dtype=np.complex64), learned[a]] for a in _AXES)
    return [{"delay": d, "angle": a} for d, a in itertools.product(delay, angle)]


def pretrain(values: dict[str, Any], work: Path) -> Model:
    """Fit a model centrally. That is too quick to need a checkpoint in `work`."""
    settings = validate(KltTraining, values)
    shape = check_source(settings.data)
    if max(shape) > MAX_SIDE:
        raise InputError(
            f"klt codes CSI of up to {MAX_SIDE} x {MAX_SIDE}, not {shape[0]} x {shape[1]}"
        )
    if settings.bits < MIN_BITS:
        raise InputError(f"bits: klt needs at least {MIN_BITS} (got {settings.bits})")
    data = draw(settings.data, settings.samples, 0, seeds.derive(settings.seed, "pretrain"))[0]
    maps = as_channels(data, data.ports)
    held, train = (part.h for part in hold_out(maps, settings.validation))

    def batches(part: Csi) -> list[Csi]:
        return np.array_split(part, math.ceil(len(part) / batch_size(shape)))

    learned = bases(total(map(covariances, batches(train))))
    levels = scales(total(energies(batch, learned) for batch in batches(train)))
    models = candidates(learned | levels, klt_stream.counts())
    votes = total(errors(batch, models, settings.bits) for batch in batches(held))
    return Model(
        name=settings.name,
        family="klt",
        description=settings.description,
        method="klt",
        shared=models[votes["error"].argmin()],
        provenance={
            "config": settings.model_dump(mode="json"),
            "data_digest": digest({"h": maps.h}),
        },
        ports=data.ports,
    )
