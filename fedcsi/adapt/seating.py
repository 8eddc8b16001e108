"""Which encoder each UE of a new fleet starts from.

A group that names no encoder takes the model's in turn. One that names an encoder which the model
lacks gets a new one, fitted in closed form to the decoder. A UE could do that by itself, from the
shared model and the seeded source generator, so it costs no traffic.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fedcsi import cores, seeds
from fedcsi.adapt.learner import SOURCE
from fedcsi.arrays import Arrays
from fedcsi.codecs.model import Model
from fedcsi.config import Group
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.scenarios import generate
from fedcsi.errors import InputError
from fedcsi.models.networks import STEM, Card, build_network, get_weights, set_weights
from fedcsi.models.settings import NetworkSettings
from fedcsi.models.warmstart import FIT_SAMPLES, match_decoder
from fedcsi.validation import validate


def seat(model: Model, groups: Sequence[Group]) -> tuple[Model, list[int]]:
    """Return the network with any new encoders after its own, and each UE's encoder in it."""
    settings, known = validate(NetworkSettings, model.settings), model.ues or 1
    cards = [Card.of(model.private(k), settings.architecture) for k in range(known)]
    added: list[Arrays] = []
    seats: list[int] = []
    for group in groups:
        alike = [k for k, card in enumerate(cards) if group.encoder in (None, card.architecture)]
        pool = [k for k in alike if group.task in (None, cards[k].task)]
        if not pool:
            if alike:
                private = added[alike[0] - known] if alike[0] >= known else model.private(alike[0])
                card = cards[alike[0]].model_copy(update={"task": group.task})
            else:
                card = Card(architecture=str(group.encoder), task=group.task or 0)
                private = newcomer(model, card)
            pool = [len(cards)]
            cards.append(card)
            added.append(private | card.arrays())
        seats += [pool[ue % len(pool)] for ue in range(len(seats), len(seats) + group.ues)]
    if not added:
        return model, seats

    def private_of(k: int) -> Arrays:
        return model.private(k) if k < known else added[k - known]

    return replace(model, private=private_of, ues=len(cards)), seats


def newcomer(model: Model, card: Card) -> Arrays:
    """Return the private arrays of a new encoder for the model's decoder."""
    seed = seeds.derive("newcomer", card.architecture)
    network = build_network(validate(NetworkSettings, model.settings), card, seed)
    set_weights(network, get_weights(network) | model.shared)
    with cores.single_threaded():
        h = unit_energy(generate(SOURCE, FIT_SAMPLES, seed).h)
        match_decoder(network, torch.from_numpy(h), seed)
    return network.private_arrays()


def with_stems(model: Model, stems: int) -> Model:
    """Return the network with `stems` copies of its one stem, unless it has that many already."""
    present = validate(NetworkSettings, model.settings).stems
    if present >= stems:
        return model
    if present > 1:
        raise InputError(f"{model.name} has stems for {present} tasks, and the groups need {stems}")
    copies = {STEM.sub(str(k), n): a for n, a in model.shared.items() for k in range(stems)}
    return replace(model, settings=model.settings | {"stems": stems}, shared=copies)
