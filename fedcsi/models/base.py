"""What all networks have: an encoder, a category head, a quantiser and a decoder.

The decoder decides what a codeword holds, and any encoder can be made to fill it.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from fedcsi import arrays
from fedcsi.arrays import Arrays
from fedcsi.models.categories import Csra
from fedcsi.models.networks import PRIVATE, Card, get_weights
from fedcsi.models.quantiser import Quantiser
from fedcsi.models.settings import NetworkSettings

SIDE = 32
#: The real numbers in one sample.
CELLS = 2 * SIDE * SIDE


class Codeword(NamedTuple):
    """What a report holds, before quantisation."""

    #: Real `[batch, value]`.
    values: Tensor
    #: Whole `[batch, index]`: scatterers' places, or the task.
    indices: Tensor


class Classes(NamedTuple):
    """The first half of encoding, which is all that classification needs."""

    #: `[batch, 7]`
    logits: Tensor
    #: `[batch, ...]`: what the encoder goes on from.
    features: Tensor


def to_map(h: Tensor) -> Tensor:
    """Turn unit-energy `[batch, delay, angle]` into `[batch, angle, delay]` at unit mean power."""
    return h.mT.contiguous() * SIDE


def from_map(x: Tensor) -> Tensor:
    """Undo `to_map`."""
    return x.mT * (1 / SIDE)


def to_planes(x: Tensor) -> Tensor:
    """Turn a complex map into real `[batch, 2, angle, delay]`: real part, then imaginary."""
    return torch.stack([x.real, x.imag], 1)


def from_planes(planes: Tensor) -> Tensor:
    """Undo `to_planes`."""
    return torch.complex(planes[:, 0], planes[:, 1])


class Network(nn.Module, ABC):
    """A network for 32 x 32 CSI, with a codeword of M = 2048/ratio entries.

    `encoder` is private to a UE. `heads`, `quantiser` and `decoder` are shared.
    """

    shape = (SIDE, SIDE)
    #: Whether the decoder has HybridCVLNet's feature augmentation and polar-star mask.
    hybrid = False
    #: λ_Rug in pretraining. A small one trains the category head and leaves the encoder alone.
    label_weight = 0.001

    encoder: nn.Module
    heads: nn.Module
    quantiser: Quantiser
    decoder: nn.Module
    #: The values that come from the encoder's dense layers: the last ones of the codeword.
    dense_values: int
    #: The values that mean something only with their index: the first ones.
    indexed_values = 0

    def __init__(self, settings: NetworkSettings, card: Card) -> None:
        super().__init__()
        self.entries = CELLS // settings.ratio
        self.card = card

    @abstractmethod
    def classify(self, h: Tensor) -> Classes:
        """Classify unit-energy `[batch, delay, angle]`."""

    @abstractmethod
    def encode(self, h: Tensor, classes: Classes | None = None) -> Codeword:
        """Encode unit-energy `[batch, delay, angle]`. `classes` is `classify(h)`, if known."""

    @abstractmethod
    def decode(self, code: Codeword) -> Tensor:
        """Return ĥ, `[batch, delay, angle]`."""

    @abstractmethod
    def start_decoder(self, h: Tensor) -> None:
        """Fit the decoder's linear path to the principal components of unit-energy samples."""

    def decode_augmented(
        self, code: Codeword, sigma: float, generator: torch.Generator
    ) -> list[Tensor]:
        """Return ĥ and then, if the decoder has feature augmentation, its augmented estimate."""
        return [self.decode(code)]

    def category_map(self, code: Codeword) -> Tensor | None:
        """Return f_DMB, `[batch, angle, delay]`, if the decoder has one."""
        return None

    def side_losses(self, h: Tensor, code: Codeword) -> list[Tensor]:
        """Return the losses of layers that the reconstruction does not train."""
        return []

    def bare_codeword(self, values: Tensor) -> Codeword:
        """Return the codeword that has these `dense_values`, and nothing else to say."""
        padded = nn.functional.pad(values, (self.quantiser.values - self.dense_values, 0))
        indices = values.new_zeros(len(values), len(self.quantiser.index_sizes), dtype=torch.long)
        return Codeword(padded, indices)

    @property
    def classifier(self) -> Csra:
        """The shared category head."""
        return cast(Csra, self.heads.classifier)

    def for_coding(self) -> Self:
        """Switch to inference, in double precision.

        Matrix products round differently with the batch size and the thread count. In float32 that
        would now and then move a value into the next cell or a peak to another place.
        """
        return self.double().eval()

    def private_arrays(self) -> Arrays:
        """Return what a UE stores of this network: the encoder's weights and its card."""
        return arrays.nest(PRIVATE, get_weights(self.encoder)) | self.card.arrays()

    def share(self, other: "Network") -> None:
        """Use the very decoder, heads and quantiser of `other`."""
        self.heads, self.quantiser, self.decoder = other.heads, other.quantiser, other.decoder
