"""What a UE draws its samples from, round by round."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedcsi import arrays
from fedcsi.data.dataset import CsiSet


@dataclass(frozen=True)
class Window:
    """The samples that a UE holds in one round."""

    train: CsiSet
    #: Scored, and never trained on.
    validation: CsiSet


@dataclass(frozen=True)
class ShardStream:
    """The simplest stream: the same samples in every round, kept in one file."""

    path: Path

    @classmethod
    def create(cls, path: Path, window: Window) -> Self:
        """Write the stream's file."""
        parts = [arrays.nest(f"{name}/", data.arrays()) for name, data in vars(window).items()]
        arrays.save(path, parts[0] | parts[1])
        return cls(path)

    def window(self, round: int) -> Window:
        """Return the samples of a round."""
        stored = arrays.load(self.path)
        parts: list[dict[str, Any]] = [arrays.under(n, stored) for n in ("train/", "validation/")]
        return Window(*(CsiSet(**part) for part in parts))
