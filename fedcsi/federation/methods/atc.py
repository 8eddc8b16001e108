"""The two ways to adapt `atc`: from the UEs' sums and updates, or from their ordinary reports."""

import math

import numpy as np

from fedcsi.adapt.atc.server import Adaptation, Ask
from fedcsi.adapt.atc.shard import Shard
from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.codec import AtcCodec
from fedcsi.codecs.atc.parameters import MAX_BITS, MIN_BITS
from fedcsi.codecs.codec import report_bytes
from fedcsi.csi.transforms import unit_energy
from fedcsi.federation.method import Method, Outcome, Round, Ue, like

#: The replies whose values may be negative.
_SIGNED = ("covariance", "moments")


class _AtcMethod(Method):
    families = ("atc",)
    default_rounds = 1

    def _adapt(self, ask: Ask, round: Round) -> Outcome:
        adaptation = Adaptation(ask, round.shared, round.memory, round.shape, self.config.atc)
        return Outcome(adaptation.run(), adaptation.memory)


class Federated(_AtcMethod):
    """Adapt from sums over the UEs' samples, and from the mean of their changes to the networks."""

    def serve(self, round: Round) -> Outcome:
        def ask(step: str, request: Arrays, template: Arrays) -> list[Arrays]:
            def accept(reply: Arrays) -> bool:
                unsigned = (array for name, array in reply.items() if name not in _SIGNED)
                return like(template)(reply) and all((array >= 0).all() for array in unsigned)

            return [reply.arrays for reply in round.exchange(step, request, accept)]

        return self._adapt(ask, round)

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        shard = Shard(ue.train.h, ue.shared, self.config.atc.held_out, MAX_BITS, ue.rng)
        return shard.answer(step, request)


class FromReports(_AtcMethod):
    """Adapt at the gNB alone, with decoded reports in place of the samples.

    A decoded report lacks all detail below its own step, so it is practised on at no more than half
    its bits.
    """

    def serve(self, round: Round) -> Outcome:
        ues = sum(group.ues for group in self.config.fleet)
        most = math.ceil(5 * self.config.atc.samples / ues)

        def accept(reply: Arrays) -> bool:
            bits, reports = reply.get("bits"), reply.get("reports")
            return (
                bits is not None
                and reports is not None
                and (bits.shape, bits.dtype, reports.dtype, reports.ndim)
                == ((), np.int32, np.uint8, 2)
                and MIN_BITS <= int(bits) <= MAX_BITS
                and 1 <= len(reports) <= most
                and reports.shape[1] == report_bytes(int(bits))
            )

        replies = round.exchange("reports", {"most": np.array(most)}, accept, feedback=True)
        codec, decoded, budgets = self._codec(round.shared), [], []
        for reply in replies:
            budgets.append(int(reply.arrays["bits"]))
            decoded.append(codec.decode(reply.arrays["reports"], budgets[-1], round.shape))
        shard = Shard(
            unit_energy(np.concatenate(decoded)),
            round.shared,
            self.config.atc.held_out,
            max(int(np.median(budgets)) // 2, MIN_BITS),
            round.rng,
        )
        return self._adapt(lambda step, request, _: [shard.answer(step, request)], round)

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        h = ue.train.h[-int(request["most"]) :]
        reports = self._codec(ue.shared).encode(h, ue.bits)
        return {"reports": reports, "bits": np.array(ue.bits, np.int32)}

    def _codec(self, shared: Arrays) -> AtcCodec:
        return AtcCodec(self.model.settings, shared, {})
