"""A network's settings. They are checked without importing torch."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveFloat

from fedcsi import registry
from fedcsi.models import ARCHITECTURES
from fedcsi.validation import Settings

if TYPE_CHECKING:
    from fedcsi.models.base import Network

MAX_TASKS = 64


class NetworkSettings(Settings):
    """All that is needed to build the shared part of a network, short of its weights."""

    architecture: str = "hybridcvlnet"
    #: 16 stands for the compression ratio 1/16.
    ratio: Literal[4, 8, 16, 32, 64] = 16
    #: The tasks that have a part of the decoder to themselves.
    stems: int = Field(default=1, ge=1, le=MAX_TASKS)
    csra_temperatures: tuple[PositiveFloat, ...] = Field(default=(1, 2, 4, 8), min_length=1)
    csra_residual: float = 0.5
    polar_mask: bool = False
    fpb_channels: int = Field(default=28, ge=14, le=64)

    @property
    def kind(self) -> "type[Network]":
        """The network's class."""
        return registry.load(ARCHITECTURES, "architecture", self.architecture)
