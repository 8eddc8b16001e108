"""What every codec offers: CSI to bits, and bits to CSI."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcsi.arrays import Arrays
from fedcsi.csi.eigen import Ports
from fedcsi.csi.transforms import Csi
from fedcsi.errors import InputError
from fedcsi.records import Complexity

Reports = NDArray[np.uint8]
Shape = tuple[int, int]


def report_bytes(bits: int) -> int:
    """Return ceil(bits/8), the bytes that hold one report."""
    return -(-bits // 8)


def check_stream_version(family: str, settings: dict[str, Any], readable: int) -> None:
    """Raise `InputError` unless a model's reports have the layout that this fedcsi reads."""
    if settings.get("stream_version") != readable:
        raise InputError(
            f"this {family} model is for stream version {settings.get('stream_version')}, and this "
            f"fedcsi reads version {readable}"
        )


class Codec(ABC):
    """One UE's encoder and the gNB's decoder.

    A codec is built from a model's `settings`, its `shared` arrays and one UE's `private` arrays.
    Decoding needs none of the private ones. Callers run `check` before they code anything.

    A codec that has `ports` codes eigenvectors, `[sample, subband, port]`, in place of channels.
    It takes them at any norm and phase, and decodes each to unit norm.
    """

    default_bits: int = 512
    #: The budget from which values travel as float32, if the codec has one.
    unquantised_bits: int | None = None
    #: The encoder's effort levels, the default first. One decoder reads them all.
    efforts: tuple[str, ...] = ("default",)
    #: Whether it is a network whose decoder can be paired with any registered encoder.
    any_encoder = False
    #: The one size that it codes, if there is but one.
    shape: Shape | None = None
    ports: Ports | None = None
    #: Whether it codes eigenvectors itself. Other codecs get a map of them, as `Mapped` makes it.
    eigenvectors_only = False

    @abstractmethod
    def __init__(self, settings: dict[str, Any], shared: Arrays, private: Arrays) -> None: ...

    @abstractmethod
    def check(self, bits: int, shape: Shape) -> None:
        """Raise `InputError` unless CSI of this (delay, angle) shape can be coded in `bits`."""

    @abstractmethod
    def encode(self, h: Csi, bits: int, effort: str = "default") -> Reports:
        """Code unit-energy `[sample, delay, angle]` as `[sample, ceil(bits/8)]`.

        The high bit comes first, unused bits are zero, and each row depends on its sample alone.
        """

    @abstractmethod
    def decode(self, reports: Reports, bits: int, shape: Shape) -> Csi:
        """Return the finite estimate of h/‖h‖, `[sample, delay, angle]`, for any bit strings."""

    def describe(self, bits: int, shape: Shape) -> str | None:
        """Return what the budget selects, if a user would want to know."""
        return None

    def classify(self, h: Csi) -> np.ndarray | None:
        """Return `[sample, 7]` predicted CDL labels, or None if the codec has no classifier."""
        return None

    def category_maps(self, h: Csi) -> np.ndarray | None:
        """Return f_DMB, `[sample, delay, angle]`, or None if the decoder has no such map."""
        return None

    def complexity(self) -> Complexity | None:
        """Return the size of a network's two sides, or None if the codec is not a network."""
        return None

    def is_unquantised(self, bits: int) -> bool:
        """Tell whether values travel as float32 in a report of `bits`."""
        return self.unquantised_bits is not None and bits >= self.unquantised_bits


class EigenCodec(Codec):
    """A codec for eigenvectors alone. Its model gives it the array's layout."""

    default_bits = 128
    eigenvectors_only = True
    ports: Ports
