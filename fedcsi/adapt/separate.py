"""3GPP's separate training, gNB first: an encoder learns from (channel, codeword) pairs alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedcsi import arrays, progress, seeds
from fedcsi.adapt.epochs import run_epochs, torch_device
from fedcsi.adapt.learner import Learner, Step
from fedcsi.adapt.objective import Objective
from fedcsi.adapt.recipes import SeparateSettings
from fedcsi.arrays import Arrays
from fedcsi.codecs.model import Model
from fedcsi.codecs.pairs import read_pairs
from fedcsi.data.dataset import CsiSet, hold_out
from fedcsi.models.base import Network, to_map, to_planes
from fedcsi.models.encoder import Encoder
from fedcsi.models.networks import (
    Card,
    build_network,
    get_weights,
    load_network,
    set_weights,
    split_private,
)
from fedcsi.models.settings import NetworkSettings
from fedcsi.models.warmstart import fit_encoder, regress
from fedcsi.records import Scores
from fedcsi.validation import validate

_FIT_SAMPLES = 20_000


class Imitator(Learner):
    """Trains an encoder towards given codewords, which are known for one phase of each sample."""

    def draw(self, data: CsiSet, chosen: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        return self.to_device(data.take(chosen).arrays())

    def loss(self, network: Network, batch: dict[str, Tensor], step: Step) -> Tensor:
        return _error(network, batch["h"], batch["codeword"]).mean()


def _error(network: Network, h: Tensor, wanted: Tensor) -> Tensor:
    """Return each sample's squared distance in ĥ, judged by the decoder's sensitivities.

    Values that belong to an index, the scatterers' peaks, are left out: an encoder finds its own.
    """
    difference = network.encode(h).values - wanted
    weighted = difference.square() * network.quantiser.running_sensitivity
    return weighted[:, network.indexed_values :].sum(1) / h[0].numel()


def pretrain(values: dict[str, Any], work: Path) -> Model:
    """Return a model that has the encoder, and no decoder."""
    settings = validate(SeparateSettings, values)
    pairs, device = read_pairs(Path(settings.pairs)), torch_device(settings)
    card = Card(architecture=settings.encoder, task=pairs.task)
    seed = seeds.derive(settings.seed, "weights")
    network = build_network(validate(NetworkSettings, pairs.settings), card, seed)
    del network.decoder
    set_weights(network, get_weights(network) | pairs.interface)
    order = seeds.generator(settings.seed, "pairs").permutation(len(pairs.data))
    held, train = hold_out(pairs.data.take(order), settings.validation)

    @torch.no_grad()
    def start() -> None:
        h, codeword = _tensors(train.take(slice(_FIT_SAMPLES)))
        dense = codeword[:, -network.dense_values :]
        fit_encoder(network, h, dense)
        if isinstance(network.encoder, Encoder) and network.encoder.explain:
            network.encoder.explain.weight.copy_(regress(dense, to_planes(to_map(h)).flatten(1)).T)

    def learner() -> Learner:
        objective, rate = Objective((1,), 1, 0), settings.dense_rate
        placed = [network.to(device)]
        return Imitator(placed, objective, settings.lr, freeze_shared=True, dense_rate=rate)

    @torch.no_grad()
    def validate_epoch(weights: Arrays, epoch: int) -> float:
        student = load_network(pairs.settings, weights, "validation").eval()
        batches = zip(*(part.split(256) for part in _tensors(held)), strict=True)
        error = sum(float(_error(student, *batch).sum()) for batch in batches)
        level = Scores(samples=len(held), error=error).nmse_db
        progress.say(f"epoch {epoch}: the validation codewords are off by {level:.2f} dB")
        return error

    digest = arrays.digest(pairs.data.arrays())
    weights, epoch = run_epochs(settings, [train], digest, start, learner, validate_epoch, work)
    _, private = split_private(weights)
    model = Model(
        name=settings.name or f"{settings.encoder}-for-{pairs.model}",
        family="neural",
        description=settings.description or f"An encoder for the decoder of {pairs.model}",
        method="frozen",
        settings=pairs.settings,
        shared=pairs.interface,
        private=lambda ue: private,
        foreign_decoder=pairs.fingerprint,
    )
    config = settings.model_dump(mode="json")
    return replace(model, provenance={"config": config, "data_digest": digest, "epoch": epoch})


def _tensors(data: CsiSet) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(data.h), torch.from_numpy(data.arrays()["codeword"])
