"""A UE's private state on disk, keyed by model version.

Version v is the state that the UE had at the end of round v; version 0 is the pretrained encoder.
A round stages its version beside the committed one. The server's next request names the version
that goes with its model, and that one word both commits and aborts: so a rolled-back round, a
rejected reply and a server that resumes from its checkpoint all find the right encoder.
"""

from dataclasses import dataclass
from pathlib import Path

from fedcsi import arrays, files
from fedcsi.arrays import Arrays
from fedcsi.codecs.model import Model
from fedcsi.errors import RunError


@dataclass(frozen=True)
class UeStore:
    """The store of UE `ue`, which started from `model`."""

    folder: Path
    model: Model
    ue: int

    def load(self, version: int) -> Arrays:
        """Return the private arrays of a committed or staged version."""
        if version == 0:
            return self.model.private(self.model.inherited(self.ue))
        return arrays.load(self._existing(version))

    def stage(self, version: int, private: Arrays) -> None:
        """Keep `private` as `version`, leaving the committed one as it is."""
        arrays.save(self._path(version), private)

    def commit(self, version: int) -> None:
        """Keep `version` alone: drop older ones, and abort any that was staged after it."""
        keep = self._existing(version) if version else None
        for path in self.folder.glob("private-*.safetensors"):
            if path != keep:
                path.unlink()

    def receive(self, model: bytes) -> None:
        """Keep the shared arrays that came with a round's first exchange, for its later ones."""
        files.write(self.folder / "received.safetensors", model)

    def received(self) -> bytes:
        """Return what `receive` was last given."""
        return (self.folder / "received.safetensors").read_bytes()

    def close(self, version: int, private: Arrays) -> None:
        """After the last round, keep only `private` as the committed `version`."""
        (self.folder / "received.safetensors").unlink()
        if version:
            self.stage(version, private)

    def _path(self, version: int) -> Path:
        return self.folder / f"private-{version}.safetensors"

    def _existing(self, version: int) -> Path:
        if not self._path(version).is_file():
            raise RunError(f"UE {self.ue} has lost its state of round {version}")
        return self._path(version)
