"""Models and channels for the `atc` tests."""

import hashlib

import numpy as np
import pytest

from fedcsi.codecs.atc.codec import STREAM_VERSION
from fedcsi.codecs.atc.parameters import blank
from fedcsi.codecs.model import Model, load_model
from fedcsi.csi.transforms import to_angle, unit_energy


def draw_channels(samples, shape=(32, 32), paths=5, seed=0, spread=1.0):
    """Paths between the bins, within the first `spread` of the taps, from the closed form."""
    rng, (delays, angles) = np.random.default_rng(seed), shape
    tau = rng.uniform(0, spread * delays, (samples, 1, paths))
    offset = np.arange(delays)[:, None] - tau
    gain = rng.normal(size=(samples, paths, 1, 2)) @ [1, 1j]
    steering = np.exp(2j * np.pi * rng.random((samples, paths, 1)) * np.arange(angles))
    return unit_energy(np.exp(1j * np.pi * offset) * np.sinc(offset) @ to_angle(gain * steering))


def hashed_model():
    """A model whose integers come from SHAKE-128, so no library version can change them."""
    ranges = {"weight": (-500, 500), "bias": (-(2**17), 2**17), "counts": (0, 1000)}
    arrays = blank((6, 10), categories=2)
    for name, array in arrays.items():
        low, high = next((r for kind, r in ranges.items() if kind in name), (-900, 0))
        words = np.frombuffer(hashlib.shake_128(name.encode()).digest(4 * array.size), "<u4")
        array[...] = (words.astype(np.int64) % (high - low) + low).reshape(array.shape)
    arrays["category.basis"][:] = np.eye(6), np.eye(6)[::-1]
    return Model("hashed", "atc", "", "atc-federated", {"stream_version": STREAM_VERSION}, arrays)


@pytest.fixture(scope="session")
def channels():
    return draw_channels


@pytest.fixture(scope="session")
def models():
    return {"shipped": load_model("atc"), "hashed": hashed_model()}


@pytest.fixture(scope="session")
def codec(models):
    return models["shipped"].codec()
