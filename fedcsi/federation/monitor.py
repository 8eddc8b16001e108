"""A UE on a timeline: its buffer, its reports on each round's new samples, and its alarms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedcsi.codecs.bank import decode_numbered
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.fallback import choose_reports
from fedcsi.codecs.mapped import Maps
from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import compare, round_trip
from fedcsi.csi.eigen import Ports
from fedcsi.csi.transforms import Csi
from fedcsi.data.dataset import CsiSet
from fedcsi.data.streams import TimedStream, Window
from fedcsi.federation import drift
from fedcsi.federation.job import Job
from fedcsi.federation.store import UeStore
from fedcsi.federation.wire import Observation
from fedcsi.records import Scores, Served


@dataclass(frozen=True)
class Monitor:
    """One UE in one round that it is present in."""

    job: Job
    stream: TimedStream
    store: UeStore
    round: int

    @cached_property
    def new(self) -> range:
        """The places of the round's samples."""
        return self.stream.places(self.round)

    def window(self) -> Window:
        """Return the buffer: the latest samples, and none from before the last change."""
        return self.stream.window(self._recent(self.job.config.online.buffer))

    def newest(self) -> CsiSet:
        """Return the round's samples since the last change, which nothing has trained on yet."""
        return CsiSet(self.stream.read("measured", self._recent(len(self.new))))

    def observe(self, codec: Codec, fallback: Model | None) -> Observation:
        """Report each new sample with `codec` or the `fallback`, and look for drift.

        The UE codes what it measures. Only the scores, which the simulation keeps, use the truth.
        """
        measured, bits = self.stream.read("measured", self.new), self.job.bits[self.store.ue]
        if fallback:
            codecs = [codec, fallback.codec()]
            reports, own = choose_reports(codecs[0], codecs[1], measured, bits)
            decoded = decode_numbered(codecs, reports, bits + 1, self.job.shape)
            fallbacks = int((reports[:, 0] >> 7).sum())
        else:
            own = decoded = round_trip(codec, measured, bits)
            fallbacks = 0
        lost, domain = (self.stream.read(name, self.new) for name in ("lost", "domain"))
        received: Csi = np.where(lost[:, None, None], 0, decoded)
        true = CsiSet(self.stream.read("h", self.new))
        domains = {
            int(d): compare(codec, true.take(domain == d), received[domain == d])
            for d in np.unique(domain)
        }
        served = Served(
            scores=Scores.total(domains.values()),
            model=compare(codec, true, own),
            fallbacks=fallbacks,
            lost=int(lost.sum()),
        )
        return Observation(served=served, domains=domains, alarms=self._watch(codec.ports))

    def _watch(self, ports: Ports | None) -> list[int]:
        """Alarms that an interrupted try of this round left are found again, and not twice."""
        online, stored = self.job.config.online, self.store.alarms()
        earlier = stored[stored[:, 0] < self.new.start]
        start = max(self.new.start + 1 - online.buffer, int(earlier[:, 1].max(initial=0)))
        h = self.stream.read("measured", range(start, self.new.stop))
        h = Maps(ports).forward(h, turn=False)[0] if ports else h
        alarms = drift.watch(h, start, self.new, online.buffer, online.alarm_z)
        if alarms:
            self.store.set_alarms(np.vstack([earlier, alarms]))
        return [alarm.raised for alarm in alarms]

    def _recent(self, most: int) -> range:
        since = int(self.store.alarms()[:, 1].max(initial=0))
        return range(max(since, self.new.stop - most), self.new.stop)
