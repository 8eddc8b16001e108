"""Counts of symbols, which add up over samples, and the probability tables fitted to them."""

from collections.abc import Iterable

import numpy as np

from fedcsi.arrays import Arrays, under
from fedcsi.codecs.atc import header as headers
from fedcsi.codecs.atc.context import INDEX, STATE
from fedcsi.codecs.atc.header import Header
from fedcsi.codecs.atc.integer import kernel
from fedcsi.codecs.atc.parameters import DELAY_SHIFTS, blank, native_shape
from fedcsi.codecs.atc.symbols import (
    ESCAPE,
    FLAG_KINDS,
    ODDS_BINS,
    SIZE_BINS,
    TOKEN_KINDS,
    TOKENS,
    advance,
    flag_context,
    fold,
    token_context,
)

ROW_TOTAL = 1 << 20  # of each row of a fitted table
#: How many observations the earlier table is worth in each context.
PRIOR_WEIGHT = {"flag": 300, "token": 100, "basis": 8, "direction": 400, "row": 20, "step": 40}
STEP_BLUR = 2.5  # steps


def zeros(arrays: Arrays) -> Arrays:
    """Return empty counts for a model, by field."""
    return under("counts.", blank(native_shape(arrays), len(arrays["category.rows"])))


def tally(arrays: Arrays, reports: Iterable[tuple[int, Header, np.ndarray]]) -> Arrays:
    """Count the symbols of (bits, header, grid) reports made with the model `arrays`."""
    counts = zeros(arrays)
    for bits, header, grid in reports:
        for field, context, symbol in headers.fields(header, bits):
            counts[field][context, symbol] += 1
        _tally(grid, counts["flag"], counts["token"])
    return counts


@kernel
def _tally(grid: np.ndarray, flags: np.ndarray, tokens: np.ndarray) -> None:
    for i in range(1, grid.shape[0]):
        for j in range(1, grid.shape[1]):
            record = grid[i, j]
            state, first = record[STATE], record[INDEX]
            some = int(first != 0 or record[INDEX + 1] != 0)
            flags[flag_context(record, state), some] += 1
            for part in range(2 * some):
                context, shift = token_context(record, state, first, part)
                tokens[context, min(fold(record[INDEX + part]) >> shift, ESCAPE)] += 1
                state = advance(state, record[INDEX + part])


def compress(counts: Arrays) -> Arrays:
    """Return counts in 16 bits. A context with more is scaled down, which keeps its proportions."""
    peaks = {field: count.max(axis=1, keepdims=True).clip(65535) for field, count in counts.items()}
    return {f: np.rint(count * (65535 / peaks[f])).astype(np.uint16) for f, count in counts.items()}


def with_categories(arrays: Arrays, categories: Arrays) -> Arrays:
    """Return the model with new categories, each as likely as the generic bases together."""
    generic = arrays["counts.basis"].reshape(-1, 2)[: len(DELAY_SHIFTS)]
    added = np.tile(generic.sum(axis=0), (len(categories["category.basis"]), 1))
    weights = np.vstack([generic, added]).reshape(1, -1) + 1e-3
    return arrays | categories | {"counts.basis": _rounded(weights)}


def fit(arrays: Arrays, counts: Arrays) -> Arrays:
    """Return the model's `counts.*` arrays, moved towards the observed `counts`."""
    fitted = {}
    for field, count in counts.items():
        seen = count.astype(np.float64)
        if field == "step":
            distance = np.subtract.outer(*2 * [np.arange(seen.shape[1])]) / STEP_BLUR
            seen = seen @ _shares(np.exp(-(distance**2) / 2))
        if field == "token":  # where tokens are whole indices, both signs are alike
            signed = seen.reshape(TOKEN_KINDS, SIZE_BINS, TOKENS)[:, : SIZE_BINS - 4, 1:-1]
            signed[:] = np.repeat((signed[..., ::2] + signed[..., 1::2]) / 2, 2, axis=-1)
        prior = PRIOR_WEIGHT[field] * _shares(arrays[f"counts.{field}"] + 1e-3)
        fitted[f"counts.{field}"] = _rounded(prior + seen)
    return fitted


def first_guess() -> Arrays:
    """Return the tables of flags and tokens that pretraining starts from."""
    odds = np.exp((np.arange(ODDS_BINS) + 0.5) * 0.4 - 11)
    flags = np.tile(np.stack([np.ones_like(odds), odds], axis=1), (FLAG_KINDS, 1))
    spread = 0.6 * 2 ** (np.arange(SIZE_BINS)[:, None] / 4)
    tokens = (1 + ((np.arange(TOKENS) + 1) // 2 / spread) ** 2 / 4) ** -3
    return {
        "counts.flag": _rounded(flags),
        "counts.token": _rounded(np.tile(tokens, (TOKEN_KINDS, 1))),
    }


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)


def _rounded(weights: np.ndarray) -> np.ndarray:
    return np.rint(_shares(weights) * ROW_TOTAL).astype(np.int32)
