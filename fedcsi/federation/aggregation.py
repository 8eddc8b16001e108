"""How the server turns the UEs' trained weights into the next shared network."""

import math

import numpy as np

from fedcsi import arrays
from fedcsi.arrays import Arrays
from fedcsi.config import FederationSettings
from fedcsi.federation import AGGREGATORS as AGGREGATORS  # plugins import it from here
from fedcsi.federation.method import Reply


def is_statistic(name: str) -> bool:
    """Tell running statistics, which no server optimiser may touch, from parameters."""
    return name.rpartition(".")[2].startswith("running_")


class FedAvg:
    """The mean, weighted by training samples (McMahan et al., arXiv 1602.05629)."""

    #: μ of the term (μ/2)·‖w − w_server‖² in each UE's loss.
    proximal = 0.0

    def __init__(self, settings: FederationSettings) -> None:
        self.settings = settings

    def aggregate(
        self, current: Arrays, replies: list[Reply], memory: Arrays
    ) -> tuple[Arrays, Arrays]:
        """Return new values for the arrays of `current`, and the memory for the next round.

        Each array is merged among the replies that have it, as a task's stem needs.
        """
        merged = dict(current)
        for name, array in current.items():
            if senders := [reply for reply in replies if name in reply.arrays]:
                weights = np.array([reply.samples * reply.emphasis for reply in senders])
                values = [reply.arrays[name] for reply in senders]
                merged[name] = np.asarray(self.merge(values, weights / weights.sum()), array.dtype)
        return merged, {}

    def merge(self, values: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
        """Return one array for the UEs' `values`, whose `shares` add up to one."""
        return np.asarray(sum(value * share for value, share in zip(values, shares, strict=True)))


class FedProx(FedAvg):
    """FedAvg, with UEs pulled towards the server's weights (Li et al., arXiv 1812.06127)."""

    def __init__(self, settings: FederationSettings) -> None:
        super().__init__(settings)
        self.proximal = settings.prox_mu


class TrimmedMean(FedAvg):
    """Each weight's mean over the UEs, without its extremes (Yin et al., arXiv 1803.01498)."""

    def merge(self, values: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
        cut = min(math.ceil(self.settings.trim * len(values)), (len(values) - 1) // 2)
        return np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0)


class Median(FedAvg):
    """Each weight's median over the UEs (Yin et al., arXiv 1803.01498)."""

    def merge(self, values: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
        return np.median(values, axis=0)


class FedAdam(FedAvg):
    """Adam on the mean change Δ of each parameter (Reddi et al., arXiv 2003.00295).

    m ← β₁m + (1 − β₁)Δ,  v ← β₂v + (1 − β₂)Δ²,  w ← w + η·m/(√v + τ), from m = 0 and v = τ².
    """

    beta1, beta2, tau = 0.9, 0.99, 1e-3

    def aggregate(
        self, current: Arrays, replies: list[Reply], memory: Arrays
    ) -> tuple[Arrays, Arrays]:
        result, _ = super().aggregate(current, replies, memory)
        first, second = arrays.under("m/", memory), arrays.under("v/", memory)
        for name in current:
            if is_statistic(name):
                continue
            change = result[name] - current[name]
            first[name] = self.beta1 * first.get(name, 0) + (1 - self.beta1) * change
            second[name] = self.beta2 * second.get(name, self.tau**2) + (1 - self.beta2) * change**2
            step = self.settings.server_lr * first[name] / (np.sqrt(second[name]) + self.tau)
            result[name] = current[name] + step
        return result, arrays.nest("m/", first) | arrays.nest("v/", second)
