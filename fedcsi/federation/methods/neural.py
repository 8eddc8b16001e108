"""DT and the three DA modes of HybridCVLNet, federated: local training, then aggregation."""

from dataclasses import replace

import numpy as np
import torch

from fedcsi import arrays, registry, seeds, spares
from fedcsi.adapt.catchup import catch_up
from fedcsi.adapt.learner import Learner
from fedcsi.adapt.objective import Objective
from fedcsi.arrays import Arrays
from fedcsi.codecs.mapped import as_channels, channel_bits
from fedcsi.codecs.model import DISCRIMINATOR, OWN_DECODER, Model
from fedcsi.config import RunConfig
from fedcsi.federation import AGGREGATORS
from fedcsi.federation.aggregation import FedAvg, is_statistic
from fedcsi.federation.compression import Packer
from fedcsi.federation.method import TRAINING_STATE, Method, Outcome, Reply, Round, Ue, like
from fedcsi.federation.screening import SUSPECTS, screen_changes
from fedcsi.models.discriminator import Discriminator
from fedcsi.models.layers import randomise
from fedcsi.models.networks import STEM, get_weights, load_network, set_weights, split_private
from fedcsi.models.settings import NetworkSettings
from fedcsi.validation import validate

#: A UE whose whole schedule has fewer samples lowers its rate in proportion. At the full rate it
#: would undo the pretraining, and have no time to recover.
_FULL_RATE_SAMPLES = 1400
#: At the whole rate, a network's linear path is torn down and built anew. It gets this share of the
#: rate where each round's model has to serve, or the decoder is frozen.
_GENTLE_RATE = 0.1
#: On shards, the share for an encoder's wide dense layer if the decoder has none to move with it.
_LONE_DENSE_RATE = 0.03
#: Adam's moments, and what compression has left out of the changes so far.
_ADAM, _UNSENT = TRAINING_STATE + "adam/", TRAINING_STATE + "unsent/"
_STEM = "stem"


class DirectTransfer(Method):
    """`dt`: fine-tune on the reconstruction loss alone."""

    families = ("neural",)
    default_rounds = 20
    #: Whether the loss has ML-AdaMatch's term, and the adversarial one with its polar-star mask.
    distribution = adversarial = False
    encoder_only = False

    def __init__(self, model: Model, config: RunConfig, seed: int) -> None:
        super().__init__(model, config, seed)
        kind = registry.load(AGGREGATORS, "aggregator", config.federation.aggregator)
        self.aggregator: FedAvg = kind(config.federation)
        self.packer = Packer(config.federation.update_bits, config.federation.update_share)
        self.frozen_norms = config.federation.batch_norm == "frozen"
        self.local_norms = config.federation.batch_norm == "local"
        self.network = validate(NetworkSettings, model.settings)
        self.masked = self.adversarial and self.network.kind.hybrid
        # Server and UEs draw the same first discriminator from the seed, so it is never sent.
        self.newcomers: Arrays = {}
        if self.adversarial:
            critic = Discriminator()
            randomise(critic, torch.Generator().manual_seed(seeds.derive(seed, "discriminator")))
            self.newcomers = arrays.nest(DISCRIMINATOR, get_weights(critic))

    def adapted_settings(self) -> dict[str, object]:
        masked = {"polar_mask": self.config.da.mask == "always"} if self.masked else {}
        return self.model.settings | masked

    def serve(self, round: Round) -> Outcome:
        current = self._travelling(self.newcomers | round.shared)
        parts = self._parts(current)
        forms = [self.packer.pack(part)[0] | self._stem_mark(k) for k, part in enumerate(parts)]

        def accept(reply: Arrays) -> bool:
            shaped = [like(form)(reply) for form in forms]
            return any(shaped) and _stem(reply) < len(forms) and shaped[_stem(reply)]

        changes = [
            replace(reply, arrays=self.packer.unpack(reply.arrays, parts[_stem(reply.arrays)]))
            for reply in round.exchange("train", {}, accept)
        ]
        if self.config.federation.screen:
            changes = screen_changes(round, changes)
        for change in changes:  # in place, so that the fleet's weights are held once
            for name, array in change.arrays.items():
                change.arrays[name] = current[name] + array
        merged, memory = self.aggregator.aggregate(
            current, self.weigh(round, changes), round.memory
        )
        memory |= {name: array for name, array in round.memory.items() if name == SUSPECTS}
        merged = {n: a for n, a in merged.items() if not (self.local_norms and _is_norm(n))}
        powers = (name for name in merged if is_statistic(name) and not name.endswith("mean"))
        return Outcome(round.shared | merged | {n: merged[n].clip(0) for n in powers}, memory)

    def weigh(self, round: Round, replies: list[Reply]) -> list[Reply]:
        """Return the replies with the emphasis that each has in the mean."""
        return replies

    def objective(self, ue: Ue) -> Objective:
        """Return the loss that a UE trains on."""
        local, da = self.config.local, self.config.da
        return Objective(
            bits=(channel_bits(ue.bits, self.model.ports),),
            augment_from=local.augment_from,
            augment_sigma=local.augment_sigma,
            distribution_weight=da.distribution_weight * self.distribution,
            confidence=da.confidence,
            adversarial_weight=da.adversarial_weight * self.adversarial,
            proximal=self.aggregator.proximal,
        )

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        local, da = self.config.local, self.config.da
        weights = self.newcomers | ue.shared | ue.private | arrays.under(OWN_DECODER, ue.private)
        masked = {"polar_mask": da.mask != "never"} if self.masked else {}
        network = load_network(self.model.settings | masked, weights, type(self).__name__)
        critic = spares.take(Discriminator, Discriminator) if self.adversarial else None
        if critic:
            set_weights(critic, arrays.under(DISCRIMINATOR, weights))
        endless, epochs = bool(self.config.duration), local.epochs * ue.effort
        total = epochs if endless else self.rounds * epochs
        pace = ue.pace if endless else min(1, total * len(ue.train) / _FULL_RATE_SAMPLES)
        linear = _GENTLE_RATE if endless or self.encoder_only else 1.0
        lone = not endless and (network.hybrid or self.encoder_only)
        learner = Learner(
            [network],
            self.objective(ue),
            local.lr * pace,
            local.momentum,
            critic,
            freeze_shared_norms=self.frozen_norms,
            freeze_shared=self.encoder_only,
            dense_rate=_LONE_DENSE_RATE if lone else linear,
            resample_rate=linear,
        )
        learner.optimiser.set_state(arrays.under(_ADAM, ue.private))
        done = 0 if endless else (ue.round - 1) * epochs
        train = as_channels(ue.train, self.model.ports, network.shape)
        for epoch in range(done, done + epochs):
            learner.epoch([train], local.batch, epoch, total, ue.rng, lambda _: ue.poll(), endless)

        shared, encoder = split_private(learner.get_weights())
        trained = self._parts(self._travelling(shared))[network.card.task % self.network.stems]
        owed = arrays.under(_UNSENT, ue.private)
        change = {n: array - weights[n] + owed.get(n, 0) for n, array in trained.items()}
        update, unsent = self.packer.pack(change)
        state = arrays.nest(_ADAM, learner.optimiser.get_state()) | arrays.nest(_UNSENT, unsent)
        own = {n: array for n, array in trained.items() if self.local_norms and _is_norm(n)}
        ue.private = encoder | state | arrays.nest(OWN_DECODER, own)
        return update | self._stem_mark(network.card.task)

    def catch_up(self, ue: int, shared: Arrays, private: Arrays) -> Arrays | None:
        settings, own = self.adapted_settings(), arrays.under(OWN_DECODER, private)
        fitted = catch_up(settings, shared | own, self.model.private(ue), private)
        return fitted and fitted | arrays.nest(OWN_DECODER, own)

    def _parts(self, shared: Arrays) -> list[Arrays]:
        """Return, for each stem, the arrays that are not another task's."""
        owners = {name: int(stem[0]) for name in shared if (stem := STEM.search(name))}
        return [
            {name: array for name, array in shared.items() if owners.get(name, task) == task}
            for task in range(self.network.stems)
        ]

    def _stem_mark(self, task: int) -> Arrays:
        return {_STEM: np.array(task, np.uint8)} if self.network.stems > 1 else {}

    def _travelling(self, shared: Arrays) -> Arrays:
        """Return the shared arrays that this method trains, and so sends."""

        def sent(name: str) -> bool:
            if self.encoder_only or (name.startswith(DISCRIMINATOR) and not self.adversarial):
                return False
            return not (self.frozen_norms and _is_norm(name))

        return {name: array for name, array in shared.items() if sent(name)}


def _is_norm(name: str) -> bool:
    """Tell BatchNorm's running statistics from the quantiser's, which are always averaged."""
    return is_statistic(name) and name.endswith(("mean", "var"))


def _stem(reply: Arrays) -> int:
    return int(reply.get(_STEM, 0))


class EncoderOnly(DirectTransfer):
    """`encoder-only`: DT against the frozen decoder. Nothing is sent, and no other UE changes."""

    encoder_only = True


class DistributionAdaptation(DirectTransfer):
    """`da-d`: DT with ML-AdaMatch (eqs. 21-25)."""

    distribution = True


class FeatureAdaptation(DirectTransfer):
    """`da-f`: DT with the adversarial term (eq. 28)."""

    adversarial = True


class HybridAdaptation(DirectTransfer):
    """`da-h`: DT with both (eq. 29)."""

    distribution = adversarial = True
