"""Networks by name, and their weights as named arrays."""

from typing import Literal

import torch
from pydantic import Field, PositiveFloat
from torch import nn

from fedcsi import registry
from fedcsi.arrays import Arrays
from fedcsi.errors import InputError
from fedcsi.models.hybridcvlnet import HybridCvlNet
from fedcsi.validation import Settings

ARCHITECTURES = {
    "hybridcvlnet": "fedcsi.models.hybridcvlnet:HybridCvlNet",
}

#: Arrays whose names start with this stay on the UE. All others are shared.
PRIVATE = "encoder."


class NetworkSettings(Settings):
    """All that is needed to build a network, short of its weights."""

    architecture: str = "hybridcvlnet"
    #: 16 stands for the compression ratio 1/16.
    ratio: Literal[4, 8, 16, 32] = 16
    csra_temperatures: tuple[PositiveFloat, ...] = Field(default=(1, 2, 4, 8), min_length=1)
    csra_residual: float = 0.5
    polar_mask: bool = False

    def build(self) -> HybridCvlNet:
        """Return the network, with weights still to be drawn or loaded."""
        architecture = registry.load(ARCHITECTURES, "architecture", self.architecture)
        return architecture(**self.model_dump(exclude={"architecture"}))


def get_weights(module: nn.Module) -> Arrays:
    """Return a copy of the parameters and running statistics."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Arrays) -> None:
    """Load every array that `module` has; each must be there, with its shape."""
    for name, target in module.state_dict().items():
        if name not in weights or weights[name].shape != target.shape:
            raise InputError(f"the model's weights lack {name} of shape {tuple(target.shape)}")
        target.copy_(torch.from_numpy(weights[name]))


def split_private(weights: Arrays) -> tuple[Arrays, Arrays]:
    """Return the shared and the private arrays."""
    private = {name: array for name, array in weights.items() if name.startswith(PRIVATE)}
    return {name: array for name, array in weights.items() if name not in private}, private
