"""Federated `klt`: covariances, then energies, then a vote on held-out samples."""

import numpy as np

from fedcsi.adapt import klt
from fedcsi.arrays import Arrays
from fedcsi.codecs.mapped import as_channels, channel_bits
from fedcsi.federation.method import Method, Outcome, Round, Ue, like, non_negative
from fedcsi.federation.screening import screen_sums

#: With fewer held-out samples in all, a vote is chance, and the model stays as it is.
_MIN_VOTES = 5


class KltFit(Method):
    """Refit the model to the samples of the round's UEs. The sums make this equal to pooling."""

    families = ("klt",)
    default_rounds = 1
    votes = True

    def serve(self, round: Round) -> Outcome:
        delay, angle = round.shared["levels"].shape
        squares = {"delay": _empty(delay, delay), "angle": _empty(angle, angle)}
        replies = round.exchange("covariances", {}, like(squares))
        replies = screen_sums(round, replies, self.config.federation)
        if sum(_held_out(reply.ue, reply.samples).sum() for reply in replies) < _MIN_VOTES:
            return Outcome(None)
        fitted = klt.bases(klt.total(reply.arrays for reply in replies))

        maps = {"energy": _empty(klt.CANDIDATES, delay, angle)}
        replies = round.exchange("energies", fitted, non_negative(maps))
        replies = screen_sums(round, replies, self.config.federation)
        fitted |= klt.scales(klt.total(reply.arrays for reply in replies))

        ballot = {"error": np.empty(1 + klt.CANDIDATES)}
        replies = round.exchange("vote", fitted, non_negative(ballot))
        best = klt.total(reply.arrays for reply in replies)["error"].argmin()
        return Outcome([None, *klt.candidates(fitted, round.shared)][best])

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        h = as_channels(ue.train, self.model.ports, ue.shared["levels"].shape).h
        held_out, bits = _held_out(ue.index, len(h)), channel_bits(ue.bits, self.model.ports)
        if step == "covariances":
            return klt.covariances(h[~held_out])
        if step == "energies":
            return klt.energies(h[~held_out], request)
        return klt.errors(h[held_out], [ue.shared, *klt.candidates(request, ue.shared)], bits)


def _held_out(ue: int, samples: int) -> np.ndarray:
    """Mark every fifth sample, or about 64 of many. UEs take turns, so small shards vote too."""
    return (np.arange(samples) + ue + 1) % max(5, samples // 64) == 0


def _empty(*shape: int) -> np.ndarray:
    return np.empty(shape, np.float32)
