"""The two ways to adapt `atc`: from the UEs' sums and updates, or from their ordinary reports."""

import math
from dataclasses import replace

import numpy as np

from fedcsi.adapt.atc.holding import DEAF, Holding
from fedcsi.adapt.atc.reports import ReportShard
from fedcsi.adapt.atc.server import Adaptation, Ask
from fedcsi.adapt.atc.shard import Shard
from fedcsi.adapt.eigen import server as eigen_server
from fedcsi.adapt.eigen.shard import Shard as EigenShard
from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.parameters import MAX_BITS, MIN_BITS
from fedcsi.codecs.codec import report_bytes
from fedcsi.codecs.eigen.codec import MIN_BITS as MIN_EIGEN_BITS
from fedcsi.config import AtcSettings
from fedcsi.federation.method import Method, Outcome, Round, Ue, non_negative
from fedcsi.federation.screening import drop_deaf, screen_sums

#: The replies whose values may be negative.
_SIGNED = ("covariance", "moments", "beams", "bands")


class _AtcMethod(Method):
    families = ("atc", "atc-eigen")
    default_rounds = 1
    votes = True

    def _adapt(self, ask: Ask, round: Round, settings: AtcSettings) -> Outcome:
        if ports := self.model.ports:
            return Outcome(eigen_server.adapt(ask, round.shared, ports, round.shape[0], settings))
        adaptation = Adaptation(ask, round.shared, round.memory, round.shape, settings)
        return Outcome(adaptation.run(), adaptation.memory)


class Federated(_AtcMethod):
    """Adapt from sums over the UEs' samples, and from their mean change to the context model."""

    def serve(self, round: Round) -> Outcome:
        def ask(step: str, request: Arrays, template: Arrays) -> list[Arrays]:
            replies = round.exchange(step, request, non_negative(template, _SIGNED))
            deaf = [bool(reply.arrays.pop(DEAF, False)) for reply in replies]
            if self.config.federation.screen:
                replies = drop_deaf(round, replies, deaf)
            return [reply.arrays for reply in screen_sums(round, replies, self.config.federation)]

        return self._adapt(ask, round, self.config.atc)

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        h, held_out = ue.train.h, self.config.atc.held_out
        if ports := self.model.ports:
            return EigenShard(h, ue.shared, ports, held_out).answer(step, request)
        return Shard(h, ue.shared, held_out, MAX_BITS, ue.rng).answer(step, request)


class FromReports(_AtcMethod):
    """Adapt at the gNB alone, with decoded reports in place of the samples.

    It fits categories and tables. The context model stays: decoded reports would teach it that
    channels have no fine detail.
    """

    alone = False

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
                and (MIN_EIGEN_BITS if self.model.ports else MIN_BITS) <= int(bits) <= MAX_BITS
                and len(reports) <= most
                and reports.shape[1] == report_bytes(int(bits))
            )

        replies = round.exchange("reports", {"most": np.array(most)}, accept, feedback=True)
        reports = [(int(r.arrays["bits"]), row) for r in replies for row in r.arrays["reports"]]
        if not reports:  # all were lost
            return Outcome(None, round.memory)
        settings = self.config.atc.model_copy(update={"context_exchanges": 0})
        shard = self._received(reports, round)
        return self._adapt(lambda step, request, _: [shard.answer(step, request)], round, settings)

    def _received(self, reports: list[tuple[int, np.ndarray]], round: Round) -> Holding:
        """Decoded reports lack all finer detail, so they are coded again at half their bits."""
        held_out = self.config.atc.held_out
        if not self.model.ports:
            return ReportShard(reports, round.shared, round.shape, held_out, round.rng)
        codec = replace(self.model, shared=round.shared).decoder()
        w = [codec.decode(report[None], bits, round.shape) for bits, report in reports]
        budgets = [max(bits // 2, MIN_EIGEN_BITS) for bits, _ in reports]
        decoded = np.array(w, np.complex64).reshape(-1, *round.shape)
        return EigenShard(decoded, round.shared, self.model.ports, held_out, budgets)

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        codec = replace(self.model, shared=ue.shared).codec()
        received = ue.rng.random(len(ue.train)) >= self.config.stream.report_loss
        reports = codec.encode(ue.train.h[received][-int(request["most"]) :], ue.bits)
        return {"reports": reports, "bits": np.array(ue.bits, np.int32)}
