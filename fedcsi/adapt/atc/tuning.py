"""Federated tuning of the context model: a UE's local steps, and their 4-bit form on the uplink."""

import numpy as np

from fedcsi.adapt.atc import network, objectives
from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.integer import LAYERS

LOCAL_STEPS, SMALLEST_BATCH = 24, 64
METRIC_EXAMPLES, DAMPING = 4096, 0.03
RATE = 0.02  # of a Newton step
TRUST = 0.075  # the longest step, in the Fisher metric
LEVELS = 7  # on each side of zero
LARGEST_CHANGE = 4.0  # of a weight, that the server accepts


def local_change(
    layers: network.Layers,
    examples: objectives.Examples,
    pace: float,
    rng: np.random.Generator,
) -> network.Layers:
    """Return what one epoch of natural-gradient steps, shortened by `pace`, adds to `layers`.

    These steps are nearly linear in the gradient, so the UEs' mean change is close to the change
    that their pooled examples would make. Adam's steps are not.
    """
    count, moved = len(examples.targets), [layer.copy() for layer in layers]
    if count:
        sample = rng.permutation(count)[:METRIC_EXAMPLES]
        metric = network.natural_metric(
            objectives.backward("context", moved, examples, sample), DAMPING
        )
        batches = min(max(count // SMALLEST_BATCH, 1), LOCAL_STEPS)
        for chosen in np.array_split(rng.permutation(count), batches):
            gradients = network.gradients(objectives.backward("context", moved, examples, chosen))
            steps = [left @ g @ right for g, (left, right) in zip(gradients, metric, strict=True)]
            length = abs(sum(map(np.vdot, gradients, steps))) ** 0.5
            for layer, step in zip(moved, steps, strict=True):
                layer -= np.float32(pace * TRUST / max(length, TRUST / RATE)) * step
    return [new - old for new, old in zip(moved, layers, strict=True)]


def compress(change: network.Layers) -> Arrays:
    """Round a change to two weights a byte, with one scale for each neuron."""
    scales = [np.abs(layer).max(axis=0).clip(1e-4, LARGEST_CHANGE) for layer in change]
    levels = [
        np.rint((c / s).clip(-1, 1) * LEVELS).ravel() for c, s in zip(change, scales, strict=True)
    ]
    nibbles = (np.concatenate(levels) + LEVELS).astype(np.uint8)
    return {
        "levels": nibbles[::2] << 4 | nibbles[1::2],
        "scales": np.concatenate(scales).astype(np.float16),
    }


def expand(update: Arrays) -> network.Layers:
    """Invert `compress`."""
    levels = np.stack([update["levels"] >> 4, update["levels"] & 15], axis=1).ravel()
    scales = update["scales"].astype(np.float32).clip(0, LARGEST_CHANGE)
    change = []
    for inputs, outputs in LAYERS:
        own, levels = np.split(levels, [(inputs + 1) * outputs])
        scale, scales = np.split(scales, [outputs])
        change.append((own.reshape(-1, outputs).astype(np.float32) / LEVELS - 1) * scale)
    return change


def no_change() -> Arrays:
    """Return the update of a UE that has no examples."""
    return compress([np.zeros((inputs + 1, outputs), np.float32) for inputs, outputs in LAYERS])
