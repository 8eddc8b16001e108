"""How evenly a sample's energy is spread."""

import numpy as np
from scipy.special import entr

from fedcsi.csi.transforms import Csi


def entropy(shares: np.ndarray) -> np.ndarray:
    """Return each sample's entropy in nats, from `[sample, ...]` shares that add up to one."""
    return entr(shares).reshape(len(shares), -1).sum(1)


def is_noise(h: Csi) -> bool:
    """Tell whether most unit-energy samples are spread as evenly as white noise.

    Over N cells, the shares of white noise's energy have the entropy ln N − 0.42.
    """
    return bool(len(h) and np.median(entropy(h.real**2 + h.imag**2)) > np.log(h[0].size) - 0.6)
