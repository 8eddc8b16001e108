"""Central pretraining of a network, for one task or for several that share the decoder.

The loss is HybridCVLNet's eq. 15. Several tasks are trained as in Mourya et al. (arXiv 2211.08173).
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fedcsi import arrays, progress, seeds
from fedcsi.adapt.epochs import run_epochs, torch_device
from fedcsi.adapt.learner import Learner, task_prefix
from fedcsi.adapt.objective import Objective
from fedcsi.adapt.recipes import PretrainSettings
from fedcsi.arrays import Arrays
from fedcsi.codecs.mapped import as_channels
from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import label_counts, pooled_f1, score
from fedcsi.data.dataset import CsiSet, hold_out
from fedcsi.data.sources import check_source, draw, source_ports
from fedcsi.errors import InputError
from fedcsi.models.base import Network
from fedcsi.models.networks import Card, build_network, get_weights, split_private
from fedcsi.models.warmstart import warm_start
from fedcsi.records import Pretraining, Scores
from fedcsi.validation import validate

_WARM_START_SAMPLES = 40_000
_JOINT_ALPHA = 0.3


def _prepare(values: dict[str, Any]) -> tuple[PretrainSettings, list[Network], Model]:
    """Check a config, and return it with each task's network and their untrained model."""
    settings = validate(PretrainSettings, values)
    own, networks = settings.network.architecture, []
    for number, task in enumerate(settings.tasks):
        name = task.encoder or own
        card = Card(architecture=name, task=number, native=name == own)
        seed = seeds.derive(settings.seed, "weights", *[number] * bool(number))
        networks.append(build_network(settings.shared, card, seed))
        networks[-1].share(networks[0])
    weights = get_weights(networks[0])
    for number, network in enumerate(networks):
        weights |= arrays.nest(task_prefix(number), network.private_arrays())
    model = _as_model(settings, weights)
    ports, *others = set(map(source_ports, settings.sources))
    if others:
        raise InputError("all tasks must have channels, or eigenvectors of one array")
    for source in settings.sources:
        shape = check_source(source)
        for bits in settings.bits or [model.codec().default_bits]:
            model.codec().check(bits, Network.shape if ports else shape)
    return settings, networks, replace(model, ports=ports)


def untrained(values: dict[str, Any]) -> Model:
    """Check a config, and return its model with the first weights."""
    return _prepare(values)[2]


def pretrain(values: dict[str, Any], work: Path) -> Model:
    """Train a network, and return it as it was after the epoch that validated best."""
    settings, networks, first = _prepare(values)
    device, quantiser = torch_device(settings), networks[0].quantiser
    bits = tuple(settings.bits) or (quantiser.default_bits, quantiser.unquantised_bits)
    label_weight = (
        networks[0].label_weight if settings.label_weight is None else settings.label_weight
    )
    alpha = (
        _JOINT_ALPHA * (settings.sharing == "joint") if settings.alpha is None else settings.alpha
    )
    objective = Objective(
        bits,
        settings.augment_from,
        settings.augment_sigma,
        label_weight=label_weight,
        previous_weight=alpha if len(networks) > 1 else 0,
    )
    drawn = _draw(settings)
    held, train = zip(*(hold_out(data, settings.validation) for data in drawn), strict=True)
    digest = arrays.digest({f"{task_prefix(k)}h": data.h for k, data in enumerate(drawn)})

    def start() -> None:
        share = _WARM_START_SAMPLES // len(train)
        warm_start(networks, [torch.from_numpy(data.h[:share]) for data in train], settings.seed)

    def learner() -> Learner:
        placed = [network.to(device) for network in networks]
        return Learner(placed, objective, settings.lr, dense_rate=settings.dense_rate)

    def validate_epoch(weights: Arrays, epoch: int) -> float:
        return _validate(_as_model(settings, weights), held, objective, epoch)

    weights, epoch = run_epochs(settings, train, digest, start, learner, validate_epoch, work)
    model = _as_model(settings, weights)
    seen = [data.take(slice(len(other))) for data, other in zip(train, held, strict=True)]
    figures = Pretraining(
        samples=max(map(len, train)),
        epochs=settings.epochs,
        train=_score(model, seen, quantiser.unquantised_bits),
        validation=_score(model, held, quantiser.unquantised_bits),
    )
    provenance = {
        "config": settings.model_dump(mode="json"),
        "data_digest": digest,
        "epoch": epoch,
        "pretraining": figures.model_dump(),
    }
    return replace(model, provenance=provenance, ports=first.ports)


def _draw(settings: PretrainSettings) -> list[CsiSet]:
    """Return each task's samples. Tasks with one source have the same ones.

    Of eigenvectors a network sees only their maps, so its training figures are those of the maps.
    """
    sources, seed = settings.sources, seeds.derive(settings.seed, "pretrain")
    drawn: list[CsiSet] = []
    for number, source in enumerate(sources):
        first = sources.index(source)
        drawn.append(drawn[first] if first < number else draw(source, settings.samples, 0, seed)[0])
    return [as_channels(data, data.ports, Network.shape) for data in drawn]


def _as_model(settings: PretrainSettings, weights: Arrays) -> Model:
    network, tasks = settings.shared, len(settings.tasks)
    shared, _ = split_private({name: a for name, a in weights.items() if "/" not in name})
    encoders = [split_private(arrays.under(task_prefix(k), weights))[1] for k in range(tasks)]
    data = " and ".join(dict.fromkeys(source.name for source in settings.sources))
    kind = f", with {tasks} encoders" if tasks > 1 else ""
    return Model(
        name=settings.name or f"{network.architecture}-{network.ratio}",
        family="neural",
        description=settings.description
        or f"A network at ratio 1/{network.ratio}{kind}, trained on {data}",
        method="da-h",
        settings=network.model_dump(mode="json"),
        shared=shared,
        private=encoders.__getitem__,
        ues=tasks if tasks > 1 else None,
    )


def _score(model: Model, tasks: Sequence[CsiSet], bits: int) -> Scores:
    return Scores.total(score(model.codec(k), data, bits) for k, data in enumerate(tasks))


def _validate(model: Model, tasks: Sequence[CsiSet], objective: Objective, epoch: int) -> float:
    """Print the epoch's figures; return the mean error over payloads plus λ_Rug·(1 − OF1)."""
    scores = {bits: _score(model, tasks, bits) for bits in sorted(set(objective.bits))}
    total = Scores.total(scores.values())
    figures = [f"{s.nmse_db:.2f} dB at {bits} bits" for bits, s in scores.items()]
    of1, _ = pooled_f1(label_counts(model.codec(k), data) for k, data in enumerate(tasks))
    if of1 is not None:
        figures.append(f"OF1 {of1:.2%}")
    progress.say(f"epoch {epoch}: validation {', '.join(figures)}")
    return total.error / total.samples + (0 if of1 is None else objective.label_weight * (1 - of1))
