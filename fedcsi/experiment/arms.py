"""An arm's starting model: its decoder or decoders, and an encoder for each UE."""

from collections.abc import Sequence

from fedcsi.codecs.bank import make_bank
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.model import Model
from fedcsi.config import Group
from fedcsi.errors import InputError
from fedcsi.federation.method import Method


def starting_model(
    models: Sequence[Model], method: type[Method], groups: Sequence[Group]
) -> tuple[Model, list[int]]:
    """Return one model, and the encoder in it that each UE starts from.

    Several `models` stand for one each group. Codecs that have no encoder weights ignore a group's
    `encoder` and `task`, so that they can run beside the networks.
    """
    if len(models) == 1:
        return _seat(*method.prepare(models[0], groups))
    if len(models) != len(groups):
        raise InputError(f"a list of models needs one for each of the {len(groups)} groups")
    members: list[Model] = []
    seats: list[int] = []
    for model, group in zip(models, groups, strict=True):
        member, own = _seat(model, [group.model_copy(update={"task": None})])
        seats += [sum(m.ues or 1 for m in members) + seat for seat in own]
        members.append(member)
    return make_bank(members), seats


def _seat(model: Model, groups: Sequence[Group]) -> tuple[Model, list[int]]:
    model.check_decoder()
    if model.kind.any_encoder and any(g.encoder or g.task is not None for g in groups):
        from fedcsi.adapt.seating import seat  # torch is slow to import

        return seat(model, groups)
    return model, [model.inherited(ue) for ue in range(sum(group.ues for group in groups))]


def payload_bits(payload: int | str | None, codec: Codec) -> int:
    """Return the bits that a config's payload stands for."""
    if not isinstance(payload, str):
        return payload or codec.default_bits
    if codec.unquantised_bits is None:
        raise InputError("bits: only a network can be unquantised")
    return codec.unquantised_bits
