"""A network whose codeword is M plain values: CsiNet and its successors."""

from collections.abc import Callable
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from fedcsi.errors import InputError
from fedcsi.models.base import (
    CELLS,
    SIDE,
    Classes,
    Codeword,
    Network,
    from_map,
    from_planes,
    to_map,
    to_planes,
)
from fedcsi.models.categories import CLASS_CHANNELS, Csra
from fedcsi.models.encoder import Encoder
from fedcsi.models.layers import components
from fedcsi.models.networks import Card
from fedcsi.models.quantiser import Quantiser
from fedcsi.models.settings import NetworkSettings


class Decoder(nn.Module):
    """A dense layer to `[batch, 2, angle, delay]`, and then `refine`, which starts as nothing."""

    def __init__(self, values: int, refine: nn.Module) -> None:
        super().__init__()
        self.dense = nn.Linear(values, CELLS)
        self.refine = refine

    def forward(self, values: Tensor, *task: Tensor) -> Tensor:
        planes = self.dense(values).view(-1, 2, SIDE, SIDE)
        return self.refine(planes.to(torch.float32, memory_format=torch.channels_last), *task)


class Autoencoder(Network):
    """With several `stems`, the codeword's one index is the task, which is part of the payload."""

    encoder: Encoder
    decoder: Decoder
    #: Builds the decoder's layers after the dense one. It takes `stems` if `has_stems`.
    refinement: ClassVar[Callable[..., nn.Module]]
    has_stems = False

    def __init__(self, settings: NetworkSettings, card: Card) -> None:
        super().__init__(settings, card)
        name, stems = settings.architecture, settings.stems
        if stems > 1 and not self.has_stems:
            raise InputError(f"{name} has no stem for each task; hard sharing needs stnet")
        if settings.polar_mask:
            raise InputError(f"{name} has no polar-star mask; that is part of hybridcvlnet")
        if 1 < stems <= card.task:
            raise InputError(f"there is no task {card.task}: the decoder has 0 to {stems - 1}")
        self.dense_values = self.entries
        self.encoder = Encoder(card.architecture, self.entries)
        classifier = Csra(CLASS_CHANNELS, settings.csra_temperatures, settings.csra_residual)
        self.heads = nn.ModuleDict({"classifier": classifier})
        self.quantiser = Quantiser(self.entries, [stems] if stems > 1 else [], self.entries)
        self.decoder = Decoder(self.entries, type(self).refinement(*[stems] * self.has_stems))

    def classify(self, h: Tensor) -> Classes:
        return self.encoder.classify(to_map(h), self.classifier)

    def encode(self, h: Tensor, classes: Classes | None = None) -> Codeword:
        values = classes.features if classes else self.encoder.dense_values(to_map(h))
        return self.bare_codeword(values)

    def decode(self, code: Codeword) -> Tensor:
        return from_map(from_planes(self.decoder(code.values, *code.indices.T)))

    def for_coding(self) -> Self:
        """No bit depends on the decoder's convolutions, and they are slow in float64."""
        super().for_coding()
        if hasattr(self, "decoder"):
            self.decoder.refine.float()
        return self

    def bare_codeword(self, values: Tensor) -> Codeword:
        code = super().bare_codeword(values)
        return code._replace(indices=code.indices + self.card.task)

    @torch.no_grad()
    def start_decoder(self, h: Tensor) -> None:
        """Values 2k and 2k + 1 become the real and imaginary part of component k."""
        basis = components(to_map(h).flatten(1), self.entries // 2).mH.reshape(-1, SIDE, SIDE)
        maps = torch.stack([basis, basis * 1j], 1).flatten(0, 1)
        self.decoder.dense.weight.copy_(to_planes(maps).flatten(1).T)
        self.decoder.dense.bias.zero_()
