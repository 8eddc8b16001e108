"""Models and their folders.

A folder holds `model.json`, `shared.safetensors` (what the gNB has) and, where encoders have
weights, one `encoder-K.safetensors` for each UE. `model.json` is written last and lists a digest of
every other file's arrays.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

from fedcsi import arrays, files, registry
from fedcsi.arrays import Arrays
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.folders import MANIFEST, locate
from fedcsi.codecs.mapped import Mapped
from fedcsi.csi.eigen import Ports
from fedcsi.errors import InputError
from fedcsi.validation import parse_versioned

FORMAT_VERSION = 2
#: Private arrays whose names start with this replace the shared ones, for that UE alone.
OWN_DECODER = "own/"
#: Shared arrays whose names start with this serve adaptation, and no decoder needs them.
DISCRIMINATOR = "discriminator."

FAMILIES = {
    "neural": "fedcsi.codecs.neural:NeuralCodec",
    "bank": "fedcsi.codecs.bank:Bank",
    "atc": "fedcsi.codecs.atc.codec:AtcCodec",
    "klt": "fedcsi.codecs.klt:Klt",
    "topk": "fedcsi.codecs.topk:TopK",
    "atc-eigen": "fedcsi.codecs.eigen.codec:AtcEigen",
    "etype2": "fedcsi.codecs.etype2.codec:EType2",
}
#: A family whose shipped model, of the same name, stands for another shipped one on eigenvectors.
ON_EIGENVECTORS = {"atc": "atc-eigen"}


class _Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    family: str
    description: str
    method: str
    ues: int | None
    settings: dict[str, Any]
    provenance: dict[str, Any]
    digests: dict[str, str]
    foreign_decoder: str | None = None
    ports: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None


def _no_encoder(ue: int) -> Arrays:
    return {}


@dataclass(frozen=True)
class Model:
    """A codec family with its settings, its shared arrays and each UE's private ones."""

    name: str
    family: str
    description: str
    #: The method that `adapt` uses unless it is given another.
    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    shared: Arrays = field(default_factory=dict)
    #: Returns the private arrays of a UE, on demand: a fleet's encoders need not fit in memory.
    private: Callable[[int], Arrays] = _no_encoder
    #: The size of the fleet that adapted the model. None: one encoder serves every UE.
    ues: int | None = None
    #: How the model was made: config, seed, data fingerprint.
    provenance: dict[str, Any] = field(default_factory=dict)
    #: If the model has encoders alone: the fingerprint of the model that decodes their reports.
    foreign_decoder: str | None = None
    #: The array whose eigenvectors it codes. None: it codes channels.
    ports: Ports | None = None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decoding depends on."""
        if self.foreign_decoder:
            return self.foreign_decoder
        parts = [self.family, self.settings, arrays.digest(self.shared), *(self.ports or ())]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def kind(self) -> type[Codec]:
        """The class of its codecs."""
        return registry.load(FAMILIES, "model family", self.family)

    def for_data(self, ports: Ports | None) -> "Model":
        """Return the model for channels, or for the eigenvectors of the array `ports`."""
        if self.ports and not ports:
            raise InputError(
                f"{self.name} codes subband eigenvectors ('w'), and the data holds channels ('h')"
            )
        if ports and self.family in ON_EIGENVECTORS:
            if self.fingerprint != load_model(self.family).fingerprint:
                raise InputError(
                    f"{self.name} was fitted to channels ('h'), and the data holds eigenvectors "
                    f"('w'); start from the shipped {self.family}"
                )
            return load_model(ON_EIGENVECTORS[self.family]).for_data(ports)
        return self if ports == self.ports else replace(self, ports=ports)

    def codec(self, ue: int = 0) -> Codec:
        """Build the codec of one UE."""
        if ue < 0 or (self.ues is not None and ue >= self.ues):
            known = f"UEs 0 to {self.ues - 1}" if self.ues else "UEs from 0"
            raise InputError(f"there is no UE {ue}: {self.name} has {known}")
        private = self.private(self.inherited(ue))
        shared = self.shared | arrays.under(OWN_DECODER, private)
        return self._build(shared, private)

    def for_ue(self, ue: int) -> "Model":
        """Return the model that decodes one UE's reports: this one, unless the UE adapted alone."""
        own = arrays.under(OWN_DECODER, self.private(self.inherited(ue)))
        return replace(self, shared=self.shared | own) if own else self

    def decoder(self) -> Codec:
        """Build the gNB's codec, which needs no UE's arrays and is only for decoding."""
        self.check_decoder()
        return self._build(self.shared, {})

    def _build(self, shared: Arrays, private: Arrays) -> Codec:
        codec = build_codec(self.family, self.settings, shared, private)
        if self.ports and not codec.eigenvectors_only:
            return Mapped(codec, self.ports)
        codec.ports = self.ports
        return codec

    def check_decoder(self) -> None:
        """Raise `InputError` if the model has encoders alone."""
        if self.foreign_decoder:
            raise InputError(
                f"{self.name} has an encoder and no decoder: `decode` needs the model that its "
                "pairs came from, and `eval` takes that model as --decoder"
            )

    def inherited(self, ue: int) -> int:
        """Return whose encoder UE `ue` of a new fleet starts from: they are taken in turn."""
        return ue % (self.ues or 1)

    def save(self, folder: Path) -> None:
        """Write the model into `folder`."""
        digests = {}

        def put(part: str, content: Arrays) -> None:
            if content:
                arrays.save(folder / f"{part}.safetensors", content)
                digests[part] = arrays.digest(content)

        put("shared", self.shared)
        for ue in range(self.ues or 1):
            put(f"encoder-{ue}", self.private(ue))
        described = {k: v for k, v in vars(self).items() if k in _Manifest.model_fields}
        described["ports"] = self.ports and tuple(self.ports)
        manifest = _Manifest(**described, digests=digests)
        files.write(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


def build_codec(family: str, settings: dict[str, Any], shared: Arrays, private: Arrays) -> Codec:
    """Return a codec of the registered `family`."""
    return registry.load(FAMILIES, "model family", family)(settings, shared, private)


def load_model(model: files.StrPath | Model) -> Model:
    """Open a shipped model by name, or a folder written by `train` or `adapt`."""
    if isinstance(model, Model):
        return model
    folder = locate(model)
    manifest = parse_versioned(_Manifest, (folder / MANIFEST).read_bytes(), folder, FORMAT_VERSION)

    def get(part: str) -> Arrays:
        if part not in manifest.digests:
            return {}
        path = folder / f"{part}.safetensors"
        content = arrays.load(path)
        if arrays.digest(content) != manifest.digests[part]:
            raise InputError(f"{path} is damaged or belongs to another model")
        return content

    return Model(
        **manifest.model_dump(exclude={"format_version", "digests", "ports"}),
        ports=manifest.ports and Ports(*manifest.ports),
        shared=get("shared"),
        private=lambda ue: get(f"encoder-{ue}"),
    )
