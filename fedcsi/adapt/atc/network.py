"""The codec's two small networks in floating point, and their optimiser.

They are three matrix products each, so they are trained in NumPy: a UE needs no torch.
A layer is one float32 `[input + 1, output]` matrix whose last row is the bias.
"""

from collections.abc import Callable

import numpy as np

from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.integer import LAYERS, OUTPUT_BITS, WEIGHT_BITS

Layers = list[np.ndarray]
#: From a batch's `[example, output]` outputs to the slope of each example's loss in them.
Slopes = Callable[[np.ndarray], np.ndarray]
Pass = list[tuple[np.ndarray, np.ndarray]]


def random_layers(rng: np.random.Generator) -> Layers:
    """Return a network whose outputs start near zero."""
    layers = [rng.standard_normal((a + 1, b), np.float32) / a**0.5 for a, b in LAYERS]
    layers[-1] *= 0.02
    return layers


def from_arrays(arrays: Arrays, name: str) -> Layers:
    """Read the network `name` from a model's integer arrays."""
    return [
        np.vstack(
            [
                arrays[f"{name}.{k}.weight"] / 2**WEIGHT_BITS,
                arrays[f"{name}.{k}.bias"] / 2**OUTPUT_BITS,
            ]
        ).astype(np.float32)
        for k in range(len(LAYERS))
    ]


def to_arrays(layers: Layers, name: str) -> Arrays:
    """Round a network to the integer arrays that the codec runs."""
    arrays = {}
    for k, layer in enumerate(layers):
        weight, bias = layer[:-1].clip(-7.99, 7.99), layer[-1].clip(-1000, 1000)
        arrays[f"{name}.{k}.weight"] = np.rint(weight * 2**WEIGHT_BITS).astype(np.int16)
        arrays[f"{name}.{k}.bias"] = np.rint(bias * 2**OUTPUT_BITS).astype(np.int32)
    return arrays


def forward(layers: Layers, inputs: np.ndarray) -> list[np.ndarray]:
    """Return the `[example, width]` input of each layer, and last the output."""
    values = [inputs]
    for layer in layers:
        value = values[-1] @ layer[:-1]
        value += layer[-1]
        values.append(value if layer is layers[-1] else np.maximum(value, 0, out=value))
    return values


def backward(layers: Layers, inputs: np.ndarray, slopes: Slopes) -> Pass:
    """Return each layer's input, and the slope of each example's loss in the layer's output."""
    *values, outputs = forward(layers, inputs)
    result = [slopes(outputs)]
    for layer, value in zip(layers[:0:-1], values[:0:-1], strict=True):
        result.insert(0, result[0] @ layer[:-1].T)
        result[0] *= value > 0
    return list(zip(values, result, strict=True))


def gradients(batch: Pass) -> Layers:
    """Return the gradient of the mean loss in each layer."""
    ones = np.ones(len(batch[0][0]), np.float32)
    return [np.vstack([value.T @ slope, ones @ slope]) / ones.sum() for value, slope in batch]


def natural_metric(batch: Pass, damping: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each layer's (L, R) such that L·gradient·R is about a Newton step.

    They are the damped inverses of the Fisher matrix's Kronecker factors (Martens and Grosse,
    arXiv 1503.05671).
    """

    def inverse(values: np.ndarray) -> np.ndarray:
        gram = values.T @ values / len(values)
        ridge = damping * gram.diagonal().mean() + 1e-6
        return np.linalg.inv(gram + ridge * np.eye(len(gram))).astype(np.float32)

    return [
        (inverse(np.pad(value, ((0, 0), (0, 1)), constant_values=1)), inverse(slope))
        for value, slope in batch
    ]


class Soap:
    """Adam in the eigenbasis of each layer's gradient statistics (Vyas et al., arXiv 2409.11321).

    The networks' inputs are strongly correlated, which slows plain Adam badly.
    """

    MOMENTUM, MEMORY, REFRESH, DECAY = 0.9, 0.98, 20, 0.01

    def __init__(self, layers: Layers) -> None:
        self.layers, self._steps = layers, 0
        self._mean = [np.zeros_like(layer) for layer in layers]
        self._square = [np.zeros_like(layer) for layer in layers]
        self._grams = [[np.zeros((n, n), np.float32) for n in layer.shape] for layer in layers]
        self._bases: list[list[np.ndarray]] = [[] for _ in layers]

    def step(self, gradients: Layers, rate: float) -> None:
        """Move the layers, in place."""
        self._steps += 1
        refresh = self._steps % self.REFRESH == 1 or self._steps in (2, 4, 8)
        for k, gradient in enumerate(gradients):
            mean, square, grams = self._mean[k], self._square[k], self._grams[k]
            for gram, side in zip(grams, (gradient, gradient.T), strict=True):
                gram += (1 - self.MEMORY) * (side @ side.T - gram)
            if refresh:
                self._bases[k] = [np.linalg.eigh(gram)[1] for gram in grams]
            left, right = self._bases[k]
            mean += (1 - self.MOMENTUM) * (gradient - mean)
            square += (1 - self.MEMORY) * ((left.T @ gradient @ right) ** 2 - square)
            spread = np.sqrt(square / (1 - self.MEMORY**self._steps)) + 1e-7
            move = left.T @ mean @ right / (spread * (1 - self.MOMENTUM**self._steps))
            self.layers[k] -= rate * (left @ move @ right.T + self.DECAY * self.layers[k])
