"""A gNB with a decoder for each model, and reports that start with the model's number.

This is the baseline of Mourya et al. (arXiv 2211.08173, Fig. 1). The number is part of the payload.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedcsi import arrays
from fedcsi.arrays import Arrays
from fedcsi.codecs.bitfields import split_number, with_number
from fedcsi.codecs.codec import Codec, Reports, Shape
from fedcsi.codecs.model import Model, build_codec
from fedcsi.csi.transforms import Csi
from fedcsi.errors import InputError
from fedcsi.records import Complexity


class Bank(Codec):
    """A UE codes with the one member that its private arrays name."""

    def __init__(self, settings: dict[str, Any], shared: Arrays, private: Arrays) -> None:
        self.number = int(private.get("member", 0))
        self.members = [
            build_codec(**member, **_parts(number, shared, private))
            for number, member in enumerate(settings["members"])
        ]
        self.own = self.members[self.number]
        self.width = (len(self.members) - 1).bit_length()
        self.default_bits = self.own.default_bits
        self.shape = next((member.shape for member in self.members if member.shape), None)
        if exact := self.own.unquantised_bits:
            self.unquantised_bits = exact + self.width

    def check(self, bits: int, shape: Shape) -> None:
        self.own.check(bits - self.width, shape)

    def encode(self, h: Csi, bits: int, effort: str = "default") -> Reports:
        reports = self.own.encode(h, bits - self.width, self.own.efforts[0])
        return with_number(reports, self.number, self.width, bits)

    def decode(self, reports: Reports, bits: int, shape: Shape) -> Csi:
        return decode_numbered(self.members, reports, bits, shape)

    def classify(self, h: Csi) -> np.ndarray | None:
        return self.own.classify(h)

    def complexity(self) -> Complexity | None:
        """The gNB holds every decoder, and runs one."""
        sizes = [member.complexity() for member in self.members]
        held, own = sum(size.gnb_parameters for size in sizes if size), sizes[self.number]
        return own and own.model_copy(update={"gnb_parameters": held})


def decode_numbered(codecs: Sequence[Codec], reports: Reports, bits: int, shape: Shape) -> Csi:
    """Decode each report with the codec whose number it starts with."""
    width = (len(codecs) - 1).bit_length()
    numbers, rest = split_number(reports, width, bits)
    numbers %= len(codecs)
    decoded = np.empty((len(reports), *shape), np.complex64)
    for number in np.unique(numbers):
        own = numbers == number
        decoded[own] = codecs[number].decode(rest[own], bits - width, shape)
    return decoded


def _parts(number: int, shared: Arrays, private: Arrays) -> dict[str, Any]:
    prefix = f"{number}/"
    return {"shared": arrays.under(prefix, shared), "private": arrays.under(prefix, private)}


def make_bank(models: Sequence[Model]) -> Model:
    """Return one model that has the encoders of all `models`, in order."""
    if alone := [model.name for model in models if model.kind.eigenvectors_only]:
        raise InputError(f"a list of models cannot have {alone[0]}, a codec for eigenvectors alone")
    seats = [(k, ue) for k, model in enumerate(models) for ue in range(model.ues or 1)]

    def private(seat: int) -> Arrays:
        number, ue = seats[seat]
        return arrays.nest(f"{number}/", models[number].private(ue)) | {"member": np.array(number)}

    shared = (arrays.nest(f"{k}/", model.shared) for k, model in enumerate(models))
    return Model(
        name=" & ".join(model.name for model in models),
        family="bank",
        description="A decoder for each of several models",
        method="frozen",
        settings={"members": [{"family": m.family, "settings": m.settings} for m in models]},
        shared={name: array for part in shared for name, array in part.items()},
        private=private,
        ues=len(seats),
        ports=models[0].ports,
    )
