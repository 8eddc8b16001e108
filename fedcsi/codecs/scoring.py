"""Quality through real bits: every figure of fedcsi comes from encoding and then decoding."""

import math

import numpy as np

from fedcsi.codecs.codec import Codec, Shape
from fedcsi.csi import metrics
from fedcsi.csi.transforms import Csi, unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.records import Scores

_BATCH_CELLS = 2**20


def batch_size(shape: Shape) -> int:
    """Return how many samples of `shape` to code at once, for a few tens of MB of memory."""
    return max(4, _BATCH_CELLS // math.prod(shape))


def round_trip(codec: Codec, h: np.ndarray, bits: int, effort: str | None = None) -> Csi:
    """Return what the gNB makes of `[sample, delay, angle]`, at any scale."""
    reports = codec.encode(unit_energy(h), bits, effort or codec.efforts[0])
    return codec.decode(reports, bits, (h.shape[1], h.shape[2]))


def score(codec: Codec, data: CsiSet, bits: int, effort: str | None = None) -> Scores:
    """Return the summed error and cosine similarity of `data`, which may be empty."""
    parts = []
    step = batch_size(data.shape)
    for start in range(0, len(data), step):
        batch = data.take(slice(start, start + step))
        decoded = round_trip(codec, batch.h, bits, effort)
        error = metrics.squared_error(batch.h, decoded).sum()
        cosine = metrics.cosine(batch.h, decoded, batch.response).sum()
        parts.append(Scores(samples=len(batch), error=error, cosine=cosine))
    return Scores.total(parts)


def label_counts(codec: Codec, data: CsiSet) -> np.ndarray | None:
    """Return `metrics.label_counts`, or None without labels or without a classifier."""
    if data.labels is None or (predicted := codec.classify(unit_energy(data.h))) is None:
        return None
    return metrics.label_counts(data.labels, predicted)
