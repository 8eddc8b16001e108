"""Central pretraining of a network (HybridCVLNet, eq. 15), resumable after each epoch."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fedcsi import arrays, progress, seeds
from fedcsi.adapt.learner import Learner
from fedcsi.adapt.objective import Objective
from fedcsi.arrays import Arrays
from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import label_counts, score
from fedcsi.config import Bits, Commas, OneOrMany, SampleCount, Share, Source
from fedcsi.csi.metrics import f1_scores
from fedcsi.data.dataset import CsiSet
from fedcsi.data.sources import check_source, draw
from fedcsi.errors import InputError, RunError
from fedcsi.models.layers import randomise
from fedcsi.models.networks import NetworkSettings, get_weights, set_weights, split_private
from fedcsi.models.warmstart import warm_start
from fedcsi.records import Scores
from fedcsi.validation import Settings, validate

_WARM_START_SAMPLES = 10_000


class PretrainSettings(Settings):
    """The keys of a training config whose `trainer` is `neural`."""

    name: str | None = None
    description: str | None = None
    network: NetworkSettings = NetworkSettings()
    data: Source = Source(scenario="cdl")
    samples: SampleCount | None = None
    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.03
    seed: NonNegativeInt = 0
    epochs: PositiveInt = 10
    batch: PositiveInt = 64
    lr: PositiveFloat = 3e-3
    bits: Annotated[list[Bits], OneOrMany, Commas] = []
    label_weight: NonNegativeFloat = 0.3
    augment_from: Share = 0.47
    augment_sigma: NonNegativeFloat = 0.03
    device: Literal["auto", "cpu", "cuda"] = "auto"


def pretrain(values: dict[str, Any], work: Path) -> Model:
    """Train a network, and return it as it was after the epoch that validated best."""
    settings = validate(PretrainSettings, values)
    device = _device(settings.device)
    network = settings.network.build()
    quantiser = network.quantiser
    bits = tuple(settings.bits) or (quantiser.default_bits, quantiser.unquantised_bits)
    shape = check_source(settings.data)
    for payload in bits:
        _as_model(settings, get_weights(network)).codec().check(payload, shape)
    train, validation, digest = _split(settings)

    objective = Objective(
        bits, settings.augment_from, settings.augment_sigma, label_weight=settings.label_weight
    )
    checkpoint = work / "checkpoint.safetensors"
    if checkpoint.exists():
        state = arrays.load(checkpoint)
        if state["data"].tobytes().hex() != digest:
            raise InputError("the training data has changed since this training was begun")
        set_weights(network, arrays.under("now/", state))
        progress.say(f"resuming after epoch {len(state['errors']) - 1}")
    else:
        randomise(network, torch.Generator().manual_seed(seeds.derive(settings.seed, "weights")))
        warm_start(network, torch.from_numpy(train.h[:_WARM_START_SAMPLES]))
        state = {"errors": np.empty(0), "data": np.frombuffer(bytes.fromhex(digest), np.uint8)}
    learner = Learner(network.to(device), objective, settings.lr)
    learner.optimiser.set_state(arrays.under("adam/", state))

    # Epoch 0 trains nothing, so that scoring and saving are tried before the long work.
    for epoch in range(len(state["errors"]), settings.epochs + 1):
        if epoch:
            rng = seeds.generator(settings.seed, "epoch", epoch)
            with progress.bar(f"epoch {epoch}/{settings.epochs}", len(train)) as advance:
                learner.epoch(train, settings.batch, epoch - 1, settings.epochs, rng, advance)
        weights = learner.get_weights()
        error = _validate(settings, weights, validation, bits, epoch)
        state["errors"] = np.append(state["errors"], error)
        if error <= state["errors"].min():
            state |= arrays.nest("best/", weights)
        state |= arrays.nest("now/", weights) | arrays.nest("adam/", learner.optimiser.get_state())
        arrays.save(checkpoint, state)

    provenance = {
        "config": settings.model_dump(mode="json"),
        "data_digest": digest,
        "epoch": int(state["errors"].argmin()),
    }
    return replace(_as_model(settings, arrays.under("best/", state)), provenance=provenance)


def _device(name: str) -> str:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device: PyTorch finds no CUDA device here; use device=cpu")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


def _split(settings: PretrainSettings) -> tuple[CsiSet, CsiSet, str]:
    """Return the training and validation samples, and a digest of both."""
    data, _ = draw(settings.data, settings.samples, 0, seeds.derive(settings.seed, "pretrain"))
    held = math.ceil(settings.validation * len(data))
    if len(data) <= held:
        raise InputError("training needs at least 2 samples: one of them validates")
    train, validation = data.take(slice(held, None)), data.take(slice(held))
    return train, validation, arrays.digest({"h": data.h})


def _as_model(settings: PretrainSettings, weights: Arrays) -> Model:
    shared, private = split_private(weights)
    network, data = settings.network, settings.data.scenario or Path(settings.data.file or "").name
    return Model(
        name=settings.name or f"{network.architecture}-{network.ratio}",
        family="neural",
        description=settings.description
        or f"A network at ratio 1/{network.ratio}, trained on {data}",
        method="da-h",
        settings=network.model_dump(mode="json"),
        shared=shared,
        private=lambda ue: private,
    )


def _validate(
    settings: PretrainSettings, weights: Arrays, data: CsiSet, bits: tuple[int, ...], epoch: int
) -> float:
    """Print the epoch's figures; return the mean error over payloads plus λ_Rug·(1 − OF1)."""
    codec = _as_model(settings, weights).codec()
    with np.errstate(all="ignore"):  # a diverged network gets the message below
        scores = {payload: score(codec, data, payload) for payload in sorted(set(bits))}
    total = Scores.total(scores.values())
    error = total.error / total.samples
    if not math.isfinite(error):
        raise RunError(
            f"training diverged in epoch {epoch}; start in another folder with a lower lr"
        )
    figures = [f"{s.nmse_db:.2f} dB at {payload} bits" for payload, s in scores.items()]
    if (counts := label_counts(codec, data)) is not None:
        of1, _ = f1_scores(counts)
        figures.append(f"OF1 {of1:.2%}")
        error += settings.label_weight * (1 - of1)
    progress.say(f"epoch {epoch}: validation {', '.join(figures)}")
    return error
