"""The arrays of an `atc` model, and the tables that coding derives from them.

    context.L.weight, filter.L.weight   int16 [input, output], in 2^-12
    context.L.bias, filter.L.bias       int32 [output], in 2^-20
    counts.FIELD                        int32 [context, symbol]: how often each symbol occurs
    category.basis                      float32 [K, delay, delay], real and orthogonal
    category.rows                       int16 [K, delay]: 64·log2 of each basis vector's energy
    category.relative, .absolute        int16 [K, angle]: the same for each column's share of it,
                                        after and before the strongest is moved to the centre
    site.NAME                           what adaptation made of NAME, for all but the filter

Categories, the counts of directions and all `site.` arrays describe one array size. Other sizes are
coded without them, as before adaptation.
"""

import numpy as np

from fedcsi.arrays import Arrays, nest, under, without
from fedcsi.codecs.atc import symbols
from fedcsi.codecs.atc.integer import LAYERS, pack
from fedcsi.codecs.codec import Shape
from fedcsi.errors import InputError

MIN_BITS, MAX_BITS, MAX_SIDE = 64, 4096, 256
NETWORKS = ("context", "filter")
#: Shifts of the delay axis, in taps: the bases that every model has, before its categories.
DELAY_SHIFTS = (0.0, 0.25, 0.5, -0.25)
FRACTIONS = 4  # of an angle bin
MAX_CATEGORIES = 8
STEPS_PER_OCTAVE, STEPS = 8, 112
BUDGET_CLASSES = 13
HEADER_FIELDS = ("basis", "direction", "row", "step")
SITE = "site."


def blank(shape: Shape, categories: int = 0) -> Arrays:
    """Return all the arrays of a model, filled with zeros."""
    delays, angles = shape
    counts = {
        "flag": (symbols.FLAG_KINDS * symbols.ODDS_BINS, 2),
        "token": (symbols.TOKEN_KINDS * symbols.SIZE_BINS, symbols.TOKENS),
        "basis": (1, 2 * (len(DELAY_SHIFTS) + categories)),
        "direction": (1, FRACTIONS * angles),
        "row": (1, MAX_SIDE),
        "step": (BUDGET_CLASSES, STEPS),
    }
    arrays: Arrays = {f"counts.{field}": np.zeros(size, np.int32) for field, size in counts.items()}
    for network in NETWORKS:
        for layer, size in enumerate(LAYERS):
            arrays[f"{network}.{layer}.weight"] = np.zeros(size, np.int16)
            arrays[f"{network}.{layer}.bias"] = np.zeros(size[1], np.int32)
    return arrays | {
        "category.basis": np.zeros((categories, delays, delays), np.float32),
        "category.rows": np.zeros((categories, delays), np.int16),
        "category.relative": np.zeros((categories, angles), np.int16),
        "category.absolute": np.zeros((categories, angles), np.int16),
    }


def native_shape(arrays: Arrays) -> Shape:
    """Return the (delay, angle) size that the categories and directions describe."""
    return arrays["category.rows"].shape[-1], arrays["category.relative"].shape[-1]


def for_shape(arrays: Arrays, shape: Shape) -> Arrays:
    """Return the model as it applies to `shape`: without all that was fitted to another."""
    site = under(SITE, arrays)
    arrays = without(SITE, arrays)
    if site and native_shape(site) == shape:
        return arrays | site
    if native_shape(arrays) == shape:
        return arrays
    empty = blank(shape)
    dropped = [name for name in empty if name.startswith(("category.", "counts.direction"))]
    generic = arrays["counts.basis"][:, : 2 * len(DELAY_SHIFTS)]
    return arrays | {name: empty[name] for name in dropped} | {"counts.basis": generic}


def with_site(arrays: Arrays, adapted: Arrays) -> Arrays:
    """Return the model that is `adapted` at that one's array size, and `arrays` at any other."""
    return arrays | nest(SITE, without("filter.", adapted))


def check_arrays(arrays: Arrays) -> None:
    """Raise `InputError` unless the kernels, which check no index, can run on `arrays`."""
    _check(arrays)
    if site := under(SITE, arrays):
        _check(nest("filter.", under("filter.", arrays)) | site)


def _check(arrays: Arrays) -> None:
    for name in ("category.rows", "category.relative"):
        if name not in arrays or arrays[name].ndim != 2:
            raise InputError(f"this is not an atc model: it has no matrix {name}")
    categories, shape = len(arrays["category.rows"]), native_shape(arrays)
    if categories > MAX_CATEGORIES or max(shape) > MAX_SIDE:
        raise InputError(
            "the atc model has more categories, or larger ones, than the format allows"
        )
    for name, model in blank(shape, categories).items():
        found = arrays.get(name)
        if found is None or (found.shape, found.dtype) != (model.shape, model.dtype):
            raise InputError(f"the atc model needs {name} as {model.dtype} {list(model.shape)}")
        if not np.isfinite(found).all() or (name.startswith("counts.") and found.min() < 0):
            raise InputError(f"the atc model has impossible values in {name}")


def check_job(bits: int, shape: Shape) -> None:
    """Raise `InputError` unless the budget and the array size are within the format's limits."""
    if not MIN_BITS <= bits <= MAX_BITS:
        raise InputError(f"atc codes reports of {MIN_BITS} to {MAX_BITS:,} bits, not {bits:,}")
    if not 1 <= min(shape) <= max(shape) <= MAX_SIDE:
        raise InputError(
            f"atc codes up to {MAX_SIDE} delays by {MAX_SIDE} angles, not {shape[0]} by {shape[1]}"
        )


def _header_table(counts: np.ndarray) -> symbols.Table:
    """Spread 1/32 of the probability evenly, so that no header can exceed 50 bits."""
    counts = counts.astype(np.int64)
    return symbols.table(counts + counts.sum(axis=1, keepdims=True) // (31 * counts.shape[1]))


class Parameters:
    """A model, ready to code CSI of one shape."""

    def __init__(self, arrays: Arrays, shape: Shape) -> None:
        self.shape = shape
        self.arrays = arrays = for_shape(arrays, shape)
        self.context, self.filter = (
            pack([(arrays[f"{name}.{k}.weight"], arrays[f"{name}.{k}.bias"]) for k in range(3)])
            for name in NETWORKS
        )
        self.flags = symbols.table(arrays["counts.flag"])
        self.tokens = symbols.table(arrays["counts.token"])
        counts = {field: arrays[f"counts.{field}"] for field in HEADER_FIELDS}
        counts["row"] = counts["row"][:, : shape[0]]
        self.header = {field: _header_table(count) for field, count in counts.items()}
