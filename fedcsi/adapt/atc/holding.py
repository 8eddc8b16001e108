"""What a UE does with its samples in any adaptation of `atc`, for channels or for eigenvectors.

A sample's own values decide whether it is held out, whether a sum uses it and at which budget. The
fleet's sums are therefore the same however the samples are dealt to UEs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fedcsi.arrays import Arrays
from fedcsi.csi.transforms import Csi

HOLDING, TAKING, BUDGET = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
#: The census's flag: whether the samples look like white noise.
DEAF = "deaf"
#: The form of a reply to the census. `samples` counts those for fitting, and the held-out ones.
CENSUS: Arrays = {"samples": np.zeros(2, np.int64), DEAF: np.array(0, np.int8)}

Steps = dict[str, Callable[[Arrays], Arrays]]


def lots(h: Csi, purpose: int) -> np.ndarray:
    """Return a number in [0, 1) for each sample, from a hash of its bits."""
    words = np.ascontiguousarray(h).reshape(len(h), h.shape[1] * h.shape[2]).view(np.uint32)
    mixed = words.sum(axis=1, dtype=np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(purpose)
    return (mixed >> np.uint64(11)) / 2.0**53


class Holding(ABC):
    """One UE's samples, of which the share `held_out` only votes.

    Copies of a sample count once, or a vote would take them for independent evidence. The samples
    keep their order, or are put `by_lot`.
    """

    def __init__(self, h: Csi, held_out: float, by_lot: bool) -> None:
        holding = lots(h, HOLDING)
        distinct = np.unique(holding, return_index=True)[1]
        order = distinct if by_lot else np.sort(distinct)
        self._h, self._held = h[order], holding[order] < held_out

    def answer(self, step: str, request: Arrays) -> Arrays:
        """Run one step."""
        return (self._steps() | {"census": self._census})[step](request)

    @abstractmethod
    def _steps(self) -> Steps:
        """Return the steps that follow the census."""

    @abstractmethod
    def _is_deaf(self) -> bool:
        """Tell whether the samples look like white noise."""

    def _census(self, request: Arrays) -> Arrays:
        samples = np.bincount(self._held, minlength=2).astype(np.int64)
        return {"samples": samples, DEAF: np.array(self._is_deaf(), np.int8)}

    def _taken(self, request: Arrays, held: bool) -> Csi:
        """Return the `share` that a request asks for, of the held-out samples or of the others."""
        return self._h[(self._held == held) & (lots(self._h, TAKING) < request["share"])]
