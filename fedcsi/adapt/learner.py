"""The one training loop, for pretraining and for a UE's share of a round."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedcsi import arrays
from fedcsi.adapt.adam import Adam
from fedcsi.adapt.adamatch import distribution_loss, label_loss
from fedcsi.adapt.objective import Objective, lsgan_losses, nmse_loss
from fedcsi.arrays import Arrays
from fedcsi.codecs.model import DISCRIMINATOR
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.data.scenarios import generate
from fedcsi.models.base import CELLS, Network
from fedcsi.models.discriminator import Discriminator
from fedcsi.models.layers import batch_norms
from fedcsi.models.networks import PRIVATE, get_weights, set_weights

#: The scenario that supplies labelled source samples to distribution alignment.
SOURCE = "cdl"

_WARM_UP_SHARE, _LEAST_WARM_UP_STEPS = 0.03, 10
_STEPS_PER_PROBE = 10
_LEAST_SOURCE_BATCH = 5  # one of each CDL profile
_WIDE_LAYER = CELLS // 2


def rate_factor(progress: float, steps: int) -> float:
    """The schedule of `steps`: a short linear rise, then half a cosine down to zero.

    Adam's first steps move every weight by the whole rate, so even a brief schedule rises slowly.
    """
    warm_up = max(_WARM_UP_SHARE, _LEAST_WARM_UP_STEPS / steps)
    return min(1.0, progress / warm_up) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True)
class Step:
    """What the losses of one step share."""

    bits: int
    #: The share of the schedule that is done.
    progress: float
    #: Whether to update the quantiser's sensitivities.
    probe: bool
    generator: torch.Generator
    #: Labelled source batches.
    sources: Iterator[tuple[Tensor, Tensor]]


class Learner:
    """One network for each task, which share all but their encoders; a discriminator; and Adam.

    `momentum` is Adam's β₁. `freeze_shared_norms` keeps the shared BatchNorm layers on their
    running statistics, and `freeze_shared` trains nothing but the encoders. `dense_rate` scales
    the rate of dense layers over a whole sample, whose weights are small, and `resample_rate` that
    of the strided convolutions on HybridCVLNet's linear path.
    """

    def __init__(
        self,
        networks: Sequence[Network],
        objective: Objective,
        lr: float,
        momentum: float = 0.9,
        discriminator: Discriminator | None = None,
        freeze_shared_norms: bool = False,
        freeze_shared: bool = False,
        dense_rate: float = 1.0,
        resample_rate: float = 1.0,
    ) -> None:
        self.networks = networks
        self.objective = objective
        self.lr = lr
        self.discriminator = discriminator
        #: Every module that has weights, by the prefix of their names.
        self.parts: dict[str, nn.Module] = {"": networks[0]}
        self.parts |= {task_prefix(k) + PRIVATE: n.encoder for k, n in enumerate(networks) if k}
        if discriminator:
            self.parts[DISCRIMINATOR] = discriminator
        self.parameters: dict[str, nn.Parameter] = {}
        rates = {}
        for prefix, part in self.parts.items():
            part.train()
            for name, norm in batch_norms(part).items():
                norm.train(PRIVATE in prefix + name or not (freeze_shared_norms or freeze_shared))
            for name, parameter in part.named_parameters():
                if freeze_shared and PRIVATE not in prefix + name:
                    parameter.requires_grad_(False)
                if parameter.requires_grad:
                    self.parameters[prefix + name] = parameter
            for name, layer in part.named_modules():
                if isinstance(layer, nn.Linear) and max(layer.weight.shape) >= _WIDE_LAYER:
                    rates[f"{prefix}{name}.weight"] = dense_rate
                elif name.endswith("resample"):
                    rates[f"{prefix}{name}.weight"] = resample_rate
        networks[0].quantiser.train(not freeze_shared)
        trained = {n: p for n, p in self.parameters.items() if not n.startswith(DISCRIMINATOR)}
        self.autoencoder = list(trained.values())
        self.shared = [p for name, p in trained.items() if PRIVATE not in name]
        self.anchors = [p.detach().clone() for p in self.shared] if objective.proximal else []
        self.optimiser = Adam(self.parameters, momentum, rates, clipped=trained)

    def get_weights(self) -> Arrays:
        """Return the first network's arrays, the other tasks' encoders and the discriminator's."""
        nested = (arrays.nest(prefix, get_weights(part)) for prefix, part in self.parts.items())
        cards = (arrays.nest(task_prefix(k), n.card.arrays()) for k, n in enumerate(self.networks))
        return {name: array for weights in (*nested, *cards) for name, array in weights.items()}

    def set_weights(self, weights: Arrays) -> None:
        """Undo `get_weights`."""
        for prefix, part in self.parts.items():
            set_weights(part, arrays.under(prefix, weights))

    def epoch(
        self,
        tasks: Sequence[CsiSet],
        batch: int,
        number: int,
        total: int,
        rng: np.random.Generator,
        advance: Callable[[int], None] = lambda samples: None,
        endless: bool = False,
    ) -> None:
        """Train once on each task's unit-energy samples, as epoch `number` (from 0) of `total`.

        The tasks take turns, a batch each; a smaller one repeats its samples. Each step adds
        `previous_weight` times the loss of the batch before it, on the current weights. An
        `endless` training has no schedule: once Adam has warmed up, its rate stays whole.
        """
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        longest, objective = max(map(len, tasks)), self.objective
        turns = math.ceil(longest / batch)
        orders = [np.array_split(np.resize(rng.permutation(len(t)), longest), turns) for t in tasks]
        size = max(len(orders[0][0]), _LEAST_SOURCE_BATCH)
        sources = _source_batches(turns * len(tasks), size, int(rng.integers(2**63)))
        previous = None
        # Naming the parameters slows the backward pass, and only a discriminator needs keeping out.
        players = self.autoencoder if self.discriminator else None
        for turn in range(turns):
            bits = objective.bits[(number + turn) % len(objective.bits)]
            progress = (number + (turn + 0.5) / turns) / total
            step = Step(bits, progress, turn % _STEPS_PER_PROBE == 0, generator, sources)
            for network, data, order in zip(self.networks, tasks, orders, strict=True):
                samples = self.draw(data, order[turn], rng)
                self.optimiser.zero_grad()
                self.loss(network, samples, step).backward(inputs=players)
                if previous and objective.previous_weight:
                    before = objective.previous_weight * self.loss(*previous, step)
                    before.backward(inputs=players)
                previous = network, samples
                factor = rate_factor(progress, total * turns)
                if endless:
                    factor = min(1, (self.optimiser.steps + 1) / _LEAST_WARM_UP_STEPS)
                self.optimiser.step(self.lr * factor)
                advance(len(order[turn]))

    def draw(self, data: CsiSet, chosen: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        """Return a batch. Each sample gets a fresh phase, which leaves it as likely a channel.

        Maps of eigenvectors keep theirs, which is fixed in every report too.
        """
        phase = 1 if data.ports else np.exp(2j * np.pi * rng.random((len(chosen), 1, 1), "f"))
        labelled = {} if data.labels is None else {"labels": data.labels[chosen]}
        return self.to_device({"h": data.h[chosen] * phase} | labelled)

    def to_device(self, batch: Arrays) -> dict[str, Tensor]:
        """Return arrays as tensors where the networks are."""
        device = self.networks[0].quantiser.running_power.device
        return {name: torch.from_numpy(array).to(device) for name, array in batch.items()}

    def loss(self, network: Network, batch: dict[str, Tensor], step: Step) -> Tensor:
        """Return the objective of one batch. The discriminator gets its gradients here."""
        objective, h = self.objective, batch["h"]
        terms, classes = [], None
        if objective.distribution_weight:
            source, labels = (part.to(h.device) for part in next(step.sources))
            loss, classes = distribution_loss(
                network, h, source, labels, objective.confidence, step.progress, step.generator
            )
            terms.append(objective.distribution_weight * loss)
        if objective.label_weight and "labels" in batch:
            classes = classes or network.classify(h)
            terms.append(objective.label_weight * label_loss(classes.logits, batch["labels"]))

        code = network.encode(h, classes)
        terms += network.side_losses(h, code)
        code = code._replace(values=network.quantiser(code.values, step.bits))
        if step.progress >= objective.augment_from:
            estimates = network.decode_augmented(code, objective.augment_sigma, step.generator)
        else:
            estimates = [network.decode(code)]
        decoded = estimates[0]
        terms += [nmse_loss(estimate, h) for estimate in reversed(estimates)]
        if objective.extra:
            terms.append(objective.extra(decoded, h))
        if step.probe and network.quantiser.training:
            network.quantiser.track_sensitivity(code.values, decoded, step.generator)

        if objective.proximal:
            pairs = zip(self.shared, self.anchors, strict=True)
            terms += [objective.proximal / 2 * (now - start).square().sum() for now, start in pairs]
        if self.discriminator:
            # One pass serves both players; each loss reaches only its own player's parameters.
            critic, fooling = lsgan_losses(*self.discriminator(torch.cat([h, decoded])).chunk(2))
            critic.backward(inputs=list(self.discriminator.parameters()), retain_graph=True)
            terms.append(objective.adversarial_weight * fooling)
        return torch.stack(terms).sum()


def task_prefix(task: int) -> str:
    """Return what `Learner.get_weights` puts before the names of a task's encoder."""
    return f"{task}/" if task else ""


def _source_batches(count: int, size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield fresh labelled source batches. Nothing is generated until the first is asked for."""
    source = generate(SOURCE, count * size, seed)
    h, labels = torch.from_numpy(unit_energy(source.h)), torch.from_numpy(source.labels)
    yield from zip(h.split(size), labels.split(size), strict=True)
