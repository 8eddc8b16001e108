"""A UE's drift detector: a rank test for a change point, on the shape of its own channels.

It reads no model, so adapting never raises an alarm, and ranks need no assumption about how the
features are distributed (Hawkins and Deng, Journal of Quality Technology 42(2), 2010).
"""

from typing import NamedTuple

import numpy as np

from fedcsi.csi.spread import entropy
from fedcsi.csi.transforms import Csi

#: The test runs on every fifth sample.
STRIDE = 5
#: The fewest samples before a change, and the fewest and the most after it.
_BEFORE, _AFTER, _LOOK_BACK = 15, 5, 60
_SECTORS = 8


class Alarm(NamedTuple):
    """Places in a UE's stream."""

    #: The last sample that the test had seen.
    raised: int
    #: The first sample of the new regime, as estimated.
    since: int


def features(h: Csi) -> np.ndarray:
    """Describe unit-energy samples as `[sample, feature]`.

    The features are the energy in each octave of delay and each sector of angle, and the entropy of
    the delay profile, the angle profile and the whole map.
    """
    power = h.real**2 + h.imag**2
    delays, angles = power.sum(2), power.sum(1)
    octaves = [0, *2 ** np.arange((delays.shape[1] - 1).bit_length())]
    sectors = np.unique(np.arange(_SECTORS) * angles.shape[1] // _SECTORS)
    shares = np.add.reduceat(delays, octaves, 1), np.add.reduceat(angles, sectors, 1)
    entropies = map(entropy, (delays, angles, power))
    return np.column_stack([*shares, *entropies])


def change_point(history: np.ndarray) -> tuple[float, int]:
    """Return the largest Mann-Whitney |z| of any feature and split, and the samples after it."""
    from scipy.stats import rankdata  # slow to import, and fixed shards do without

    count = len(history)
    after = np.arange(_AFTER, min(_LOOK_BACK, count - _BEFORE) + 1)
    if not len(after):
        return 0.0, 0
    sums = (rankdata(history, axis=0)[::-1] - (count + 1) / 2).cumsum(0)[after - 1]
    scores = np.abs(sums).max(1) / np.sqrt(after * (count - after) * (count + 1) / 12)
    return float(scores.max()), int(after[scores.argmax()])


def watch(h: Csi, start: int, new: range, memory: int, threshold: float) -> list[Alarm]:
    """Return the alarms at the `new` places of a stream, whose samples from `start` on are `h`.

    Each test sees at most `memory` samples, and none from before the last change.
    """
    described, alarms, since = features(h), [], start
    for place in new:
        if place % STRIDE == STRIDE - 1:
            oldest = max(since, place + 1 - memory)
            score, after = change_point(described[oldest - start : place + 1 - start])
            if score > threshold:
                since = place + 1 - after
                alarms.append(Alarm(place, since))
    return alarms
