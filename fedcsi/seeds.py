"""Random streams keyed by what they are for, such as (seed, "train", UE, round)."""

import hashlib

import numpy as np


def derive(*keys: int | str) -> int:
    """Return a 63-bit seed that other keys, and the small seeds people type, do not share."""
    text = "/".join(map(str, keys))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


def generator(*keys: int | str) -> np.random.Generator:
    """Return the generator of `keys`."""
    return np.random.default_rng(derive(*keys))
