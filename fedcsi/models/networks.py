"""Networks and encoders by name, and their weights as named arrays."""

import json
import re
from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from pydantic import NonNegativeInt
from torch import nn

from fedcsi import registry, spares
from fedcsi.arrays import Arrays
from fedcsi.errors import InputError
from fedcsi.models import ENCODERS, check_encoder
from fedcsi.models.layers import randomise
from fedcsi.models.settings import NetworkSettings
from fedcsi.validation import Settings, validate

if TYPE_CHECKING:
    from fedcsi.models.base import Network

#: Arrays whose names start with this stay on the UE. All others are shared.
PRIVATE = "encoder."
#: Finds the task's number in the name of an array that belongs to one stem.
STEM = re.compile(r"(?<=\.stems\.)\d+")

_CARD = PRIVATE + "card"
# torch's own layers draw their first weights from its one global generator.
_GLOBAL_GENERATOR = Lock()


class Card(Settings):
    """What an encoder is. It is stored among the encoder's arrays, as JSON."""

    architecture: str
    #: The task that it was trained for. A decoder with a stem for each task is told this number.
    task: NonNegativeInt = 0
    #: Whether it was made together with a decoder of its own architecture.
    native: bool = False

    @classmethod
    def of(cls, private: Arrays, decoder: str) -> Self:
        """Return the card in a UE's arrays. Without one, it is the `decoder`'s own encoder."""
        if _CARD not in private:
            return cls(architecture=decoder, native=True)
        return validate(cls, json.loads(private[_CARD].tobytes()))

    def arrays(self) -> Arrays:
        """Return the card as `of` reads it."""
        return {_CARD: np.frombuffer(self.model_dump_json().encode(), np.uint8).copy()}


def build_network(
    settings: NetworkSettings, card: Card | None = None, seed: int | None = None
) -> "Network":
    """Return the network with the encoder of `card`, or its own.

    With a `seed` its weights are ready for training, and otherwise for `set_weights`.
    """
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed or 0)
        network = settings.kind(settings, card or Card.of({}, settings.architecture))
    if seed is not None:
        randomise(network, torch.Generator().manual_seed(seed))
    return network


def encoder_class(name: str) -> Callable[[int], nn.Module]:
    """Return what builds the encoder `name`, or raise `InputError`."""
    check_encoder(name)
    return registry.load(ENCODERS, "encoder", name)


def load_network(settings: dict[str, Any], weights: Arrays, use: str = "coding") -> "Network":
    """Return the network that has `weights`. A side whose arrays are all absent is left out.

    Any `use` but coding names a kind of training. A spare network serves only the use that it had.
    """
    checked = validate(NetworkSettings, settings)
    card = Card.of(weights, checked.architecture)
    absent = {"encoder", "decoder"} - {name.partition(".")[0] for name in weights}

    def build() -> tuple["Network", dict[str, torch.Tensor]]:
        network = build_network(checked, card)
        for side in absent:
            delattr(network, side)
        return network, (network.for_coding() if use == "coding" else network).state_dict()

    key = checked, card, ENCODERS.get(card.architecture), frozenset(absent), use
    network, tensors = spares.take(key, build)
    _fill(tensors, weights)
    return network


def get_weights(module: nn.Module) -> Arrays:
    """Return a copy of the parameters and running statistics."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Arrays) -> None:
    """Load every array that `module` has; each must be there, with its shape."""
    _fill(module.state_dict(), weights)


def _fill(tensors: dict[str, torch.Tensor], weights: Arrays) -> None:
    for name, target in tensors.items():
        if name not in weights or weights[name].shape != target.shape:
            raise InputError(f"the model's weights lack {name} of shape {tuple(target.shape)}")
        target.copy_(torch.from_numpy(weights[name]))


def split_private(weights: Arrays) -> tuple[Arrays, Arrays]:
    """Return the shared and the private arrays."""
    private = {name: array for name, array in weights.items() if name.startswith(PRIVATE)}
    return {name: array for name, array in weights.items() if name not in private}, private
