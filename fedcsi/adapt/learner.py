"""The one training loop, for pretraining and for a UE's share of a round."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from fedcsi import arrays
from fedcsi.adapt.adam import Adam
from fedcsi.adapt.adamatch import distribution_loss, label_loss
from fedcsi.adapt.objective import Objective, lsgan_losses, nmse_loss
from fedcsi.arrays import Arrays
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.data.scenarios import generate
from fedcsi.models.discriminator import Discriminator
from fedcsi.models.hybridcvlnet import HybridCvlNet
from fedcsi.models.layers import BatchNorm
from fedcsi.models.networks import PRIVATE, get_weights

#: The scenario that supplies labelled source samples to distribution alignment.
SOURCE = "cdl"
DISCRIMINATOR = "discriminator."

_WARM_UP_SHARE, _LEAST_WARM_UP_STEPS = 0.03, 10
_MAX_GRADIENT_NORM = 1.0
_STEPS_PER_PROBE = 10
_LEAST_SOURCE_BATCH = 5  # one of each CDL profile


def rate_factor(progress: float, steps: int) -> float:
    """The schedule of `steps`: a short linear rise, then half a cosine down to zero.

    Adam's first steps move every weight by the whole rate, so even a brief schedule rises slowly.
    """
    warm_up = max(_WARM_UP_SHARE, _LEAST_WARM_UP_STEPS / steps)
    return min(1.0, progress / warm_up) * (1 + math.cos(math.pi * progress)) / 2


class Learner:
    """A network, its discriminator if the objective has one, and Adam.

    `momentum` is Adam's β₁. `freeze_shared_norms` keeps the shared BatchNorm layers on their
    running statistics.
    """

    def __init__(
        self,
        network: HybridCvlNet,
        objective: Objective,
        lr: float,
        momentum: float = 0.9,
        discriminator: Discriminator | None = None,
        freeze_shared_norms: bool = False,
    ) -> None:
        self.network = network
        self.objective = objective
        self.lr = lr
        self.discriminator = discriminator
        self.parameters = dict(network.named_parameters())
        self.autoencoder = list(self.parameters.values())
        self.shared = [p for name, p in self.parameters.items() if not name.startswith(PRIVATE)]
        self.anchors = [p.detach().clone() for p in self.shared]
        modules = dict(network.train().named_modules())
        if discriminator:
            self.parameters |= discriminator.named_parameters(DISCRIMINATOR.rstrip("."))
            modules |= discriminator.train().named_modules(prefix=DISCRIMINATOR.rstrip("."))
        for name, module in modules.items():
            if isinstance(module, BatchNorm) and not name.startswith(PRIVATE):
                module.train(not freeze_shared_norms)
        self.optimiser = Adam(self.parameters, momentum)

    def get_weights(self) -> Arrays:
        """Return the network's arrays and the discriminator's."""
        critic = get_weights(self.discriminator) if self.discriminator else {}
        return get_weights(self.network) | arrays.nest(DISCRIMINATOR, critic)

    def epoch(
        self,
        data: CsiSet,
        batch: int,
        number: int,
        total: int,
        rng: np.random.Generator,
        advance: Callable[[int], None] = lambda samples: None,
    ) -> None:
        """Train once on unit-energy `data`, as epoch `number` (from 0) of a schedule of `total`.

        Each sample gets a fresh common phase, which leaves it an equally likely channel.
        """
        device = self.network.quantiser.running_power.device
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        batches = np.array_split(rng.permutation(len(data)), math.ceil(len(data) / batch))
        sources = _source_batches(
            len(batches), max(len(batches[0]), _LEAST_SOURCE_BATCH), int(rng.integers(2**63))
        )
        for step, chosen in enumerate(batches):
            phase = np.exp(2j * np.pi * rng.random((len(chosen), 1, 1), np.float32))
            h = torch.from_numpy(data.h[chosen] * phase).to(device)
            labels = None if data.labels is None else torch.from_numpy(data.labels[chosen])
            bits = self.objective.bits[(number + step) % len(self.objective.bits)]
            progress = (number + (step + 0.5) / len(batches)) / total
            self.optimiser.zero_grad()
            probe = step % _STEPS_PER_PROBE == 0
            self._backward(h, labels, sources, bits, progress, probe, generator)
            nn.utils.clip_grad_norm_(self.autoencoder, _MAX_GRADIENT_NORM, foreach=True)
            self.optimiser.step(self.lr * rate_factor(progress, total * len(batches)))
            advance(len(chosen))

    def _backward(
        self,
        h: Tensor,
        labels: Tensor | None,
        sources: Iterator[tuple[Tensor, Tensor]],
        bits: int,
        progress: float,
        probe: bool,
        generator: torch.Generator,
    ) -> None:
        network, objective = self.network, self.objective
        terms = []
        if objective.distribution_weight:
            source, source_labels = (part.to(h.device) for part in next(sources))
            loss, classes = distribution_loss(
                network, h, source, source_labels, objective.confidence, progress, generator
            )
            terms.append(objective.distribution_weight * loss)
        else:
            classes = network.classify(h)
        if objective.label_weight and labels is not None:
            terms.append(objective.label_weight * label_loss(classes[0], labels.to(h.device)))

        code = network.encode(h, classes)
        code = code._replace(values=network.quantiser(code.values, bits))
        if progress >= objective.augment_from:
            decoded, augmented = network.decode_augmented(code, objective.augment_sigma, generator)
            terms.append(nmse_loss(augmented, h))
        else:
            decoded = network.decode(code)
        terms.append(nmse_loss(decoded, h))
        if probe:
            network.quantiser.track_sensitivity(code.values, decoded, generator)

        if objective.proximal:
            pairs = zip(self.shared, self.anchors, strict=True)
            terms += [objective.proximal / 2 * (now - start).square().sum() for now, start in pairs]
        if self.discriminator:
            # One pass serves both players; each loss reaches only its own player's parameters.
            critic, fooling = lsgan_losses(*self.discriminator(torch.cat([h, decoded])).chunk(2))
            critic.backward(inputs=list(self.discriminator.parameters()), retain_graph=True)
            terms.append(objective.adversarial_weight * fooling)
        torch.stack(terms).sum().backward(inputs=self.autoencoder)


def _source_batches(count: int, size: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield fresh labelled source batches. Nothing is generated until the first is asked for."""
    source = generate(SOURCE, count * size, seed)
    h, labels = torch.from_numpy(unit_energy(source.h)), torch.from_numpy(source.labels)
    yield from zip(h.split(size), labels.split(size), strict=True)
