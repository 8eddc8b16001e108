"""The same method without a federation: on each UE alone, or at the gNB on uploaded samples."""

from collections.abc import Callable, Collection, Container
from dataclasses import replace
from functools import cached_property

import numpy as np

from fedcsi import arrays, seeds
from fedcsi.arrays import Arrays
from fedcsi.codecs.codec import Codec, Shape, report_bytes
from fedcsi.codecs.model import DISCRIMINATOR, OWN_DECODER, Model, load_model
from fedcsi.csi.transforms import Csi, unit_energy
from fedcsi.data.dataset import CsiSet
from fedcsi.federation.job import Job, build_method
from fedcsi.federation.method import (
    LASTING,
    TRAINING_STATE,
    Method,
    Outcome,
    Reply,
    Round,
    Ue,
    encoder_of,
    like,
)
from fedcsi.federation.server import sample_ues

_OWN_MEMORY = TRAINING_STATE + "memory/"
#: In a pooled gNB's memory: the method's own, and the model that has not been sent yet.
_INNER, _KEPT = "inner/", "kept/"


class InnerRound:
    """A `Round` whose UEs are in this very process, so that nothing is sent."""

    def __init__(self, method: Method, ues: list[Ue], memory: Arrays, shape: Shape) -> None:
        self.number, self.shared, self.rng = ues[0].round, ues[0].shared, ues[0].rng
        self.memory, self.shape = memory, shape
        self.pace, self.effort = ues[0].pace, ues[0].effort
        self._method, self._ues = method, ues

    def limit(self, ues: Container[int]) -> None:
        self._ues = [ue for ue in self._ues if ue.index in ues]

    def reject(self, ue: int, reason: str) -> None:
        self._ues = [other for other in self._ues if other.index != ue]

    def tell(self, step: str, request: Arrays, ues: Container[int]) -> None:
        for ue in self._ues:
            if ue.index in ues:
                self._method.answer(step, request, ue)

    def exchange(
        self, step: str, request: Arrays, accept: Callable[[Arrays], bool], feedback: bool = False
    ) -> list[Reply]:
        answer = self._method.answer
        return [Reply(ue.index, len(ue.train), answer(step, request, ue)) for ue in self._ues]


class _Control(Method):
    """Wraps `method`, whose updates cross no air and so are neither compressed nor screened."""

    families = None

    def __init__(self, method: Method, job: Job) -> None:
        super().__init__(method.model, method.config, method.seed)
        exact: dict[str, object] = {"update_bits": 32, "update_share": 1.0, "screen": False}
        if method.config.federation.batch_norm == "local" and not self.one_decoder:
            # The statistics are the UE's own in any case, and go up with the rest of its decoder.
            exact["batch_norm"] = "average"
        config = method.config.model_copy(
            update={"federation": method.config.federation.model_copy(update=exact)}
        )
        self.inner = build_method(job.method, method.model, config, method.seed)
        self.default_rounds, self.votes, self.job = method.rounds, method.votes, job

    def adapted_settings(self) -> dict[str, object]:
        return self.inner.adapted_settings()

    def catch_up(self, ue: int, shared: Arrays, private: Arrays) -> Arrays | None:
        return self.inner.catch_up(ue, shared, private)

    @cached_property
    def _last_rounds(self) -> dict[int, int]:
        """For each UE, the last round that samples it."""
        fleet = len(self.job.bits), self.config.federation.participation, self.seed
        return {ue: r for r in range(1, self.rounds + 1) for ue in sample_ues(*fleet, r)}


class LocalOnly(_Control):
    """`local`: each UE adapts a decoder of its own.

    The gNB needs that decoder, so the UE uploads it: after its last round on shards, and after each
    adaptation on a timeline.
    """

    one_decoder = False

    def model_with(self, shared: Arrays, private: Callable[[int], Arrays]) -> Model:
        own = self.inner.model_with(shared | arrays.under(OWN_DECODER, private(0)), private)
        return replace(own, shared=shared)

    def serve(self, round: Round) -> Outcome:
        round.exchange("alone", {}, lambda reply: True)
        return Outcome(round.shared)

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        shared = ue.shared | arrays.under(OWN_DECODER, ue.private)
        alone = replace(ue, shared=shared)
        memory = arrays.under(_OWN_MEMORY, ue.private)
        outcome = self.inner.serve(InnerRound(self.inner, [alone], memory, self.job.shape))
        own = arrays.changed(outcome.shared or shared, ue.shared)
        ue.private = (
            alone.private | arrays.nest(OWN_DECODER, own) | arrays.nest(_OWN_MEMORY, outcome.memory)
        )
        if self.config.duration:
            due = outcome.shared is not None
        else:
            due = ue.round == self._last_rounds[ue.index]
        return arrays.without(DISCRIMINATOR, own) if due else {}


class Pooled(_Control):
    """`pooled`: UEs upload each sample once, at 8 bits a value, and the gNB trains.

    It plays one UE for each group, with all the group's samples, and sends the encoders down.
    On shards only the last model is used, so the gNB keeps the earlier ones to itself, and a UE
    gets its encoder in the last round that it takes part in.
    """

    def serve(self, round: Round) -> Outcome:
        memory = round.memory | self._upload(round)
        start = round.shared | arrays.under(_KEPT, memory)
        trained = self._train(round, start, memory)
        shared, memory = trained.shared or start, trained.memory
        if self.config.duration:
            if trained.shared:
                self._install(round, memory, range(len(self.job.bits)))
            return trained
        leaving = {ue for ue, last in self._last_rounds.items() if last == round.number}
        told, news = self._install(round, memory, leaving), arrays.changed(shared, round.shared)
        if round.number == self.rounds:
            return Outcome(shared if trained.shared or news or told else None, memory)
        memory = arrays.without(_KEPT, memory) | arrays.nest(_KEPT, news)
        return Outcome(round.shared if trained.shared or told else None, memory)

    def _train(self, round: Round, shared: Arrays, memory: Arrays) -> Outcome:
        """Run the method's round at the gNB. One that ends in a useless model leaves no trace."""
        stand_ins = []
        for group, ues in zip(self.config.fleet, self.config.members, strict=True):
            parts = [memory[key] for ue in ues if (key := f"{LASTING}{ue}/samples") in memory]
            if sum(map(len, parts)) and group.in_cell(round.number):
                ue = self._stand_in(round, ues[0], np.concatenate(parts), memory)
                stand_ins.append(replace(ue, shared=shared))
        inner = InnerRound(self.inner, stand_ins, arrays.under(_INNER, memory), round.shape)
        outcome = self.inner.serve(inner)
        if outcome.shared and not self.job.decodes(self, outcome.shared):
            return Outcome(None, memory)
        memory = arrays.without(_INNER, memory) | arrays.nest(_INNER, outcome.memory)
        for ue in stand_ins:
            memory |= arrays.nest(f"private/{ue.index}/", ue.private)
        return Outcome(outcome.shared, memory)

    def _install(self, round: Round, memory: Arrays, ues: Collection[int]) -> bool:
        """Send each of `ues` its group's encoder, and return whether there was any to send."""
        told = False
        for members in self.config.members:
            encoder = encoder_of(arrays.under(f"private/{members[0]}/", memory))
            if encoder and (due := {ue for ue in members if ue in ues}):
                round.tell("install", encoder, due)
                told = True
        return told

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        if step == "install":
            ue.private = request
            return {}
        assert ue.places is not None
        new = ue.places > request["latest"][ue.index]
        samples = self.pack(ue.train.h[new])
        return {
            "samples": samples,
            "places": ue.places[new].astype(np.int32),
            "oldest": ue.places[:1],
        }

    def pack(self, h: Csi) -> np.ndarray:
        """Return one row of bytes for each sample. Its scale is not sent, as in a report."""
        parts = h.view(np.float32).reshape(len(h), 2 * h.shape[1] * h.shape[2])
        return np.rint(127 * parts / np.abs(parts).max(1, keepdims=True)).astype(np.int8)

    def unpack(self, rows: np.ndarray) -> Csi:
        """Undo `pack`, up to the scale."""
        return rows.astype(np.float32).view(np.complex64).reshape(-1, *self.job.shape)

    def _upload(self, round: Round) -> Arrays:
        """Return the gNB's copy of each answering UE's buffer."""

        def stored(ue: int, name: str, empty: np.ndarray) -> np.ndarray:
            return round.memory.get(f"{LASTING}{ue}/{name}", empty)

        no_places = np.empty(0, np.int32)
        latest = [
            stored(ue, "places", no_places).max(initial=-1) for ue in range(len(self.job.bits))
        ]
        none = self.pack(np.empty((0, *self.job.shape), np.complex64))

        def accept(reply: Arrays) -> bool:
            count = len(np.atleast_1d(reply.get("places", no_places)))
            rows = np.empty((count, none.shape[1]), none.dtype)
            return like(
                {"samples": rows, "places": np.empty(count, np.int32), "oldest": np.empty(1, int)}
            )(reply)

        buffers: Arrays = {}
        for reply in round.exchange("upload", {"latest": np.array(latest, np.int32)}, accept):
            places = np.concatenate([stored(reply.ue, "places", no_places), reply.arrays["places"]])
            samples = np.concatenate([stored(reply.ue, "samples", none), reply.arrays["samples"]])
            kept = places >= reply.arrays["oldest"]
            content = {"places": places[kept], "samples": samples[kept]}
            buffers |= arrays.nest(f"{LASTING}{reply.ue}/", content)
        return buffers

    def _stand_in(self, round: Round, leader: int, rows: np.ndarray, memory: Arrays) -> Ue:
        private = arrays.under(f"private/{leader}/", memory) or self.model.private(leader)
        data, rng = (
            CsiSet(unit_energy(self.unpack(rows))),
            seeds.generator(self.seed, "pool", leader, round.number),
        )
        ue = Ue(leader, round.number, data, self.job.bits[leader], round.shared, private, rng)
        return replace(ue, pace=round.pace, effort=round.effort)


class PooledReports(Pooled):
    """`pooled-atc`: the same, with each sample as a long report of the pretrained `atc`."""

    def __init__(self, method: Method, job: Job) -> None:
        super().__init__(method, job)
        self.bits = self.config.federation.upload_bits
        self.atc: Codec = load_model("atc").for_data(self.model.ports).codec()
        self.atc.check(self.bits, job.shape)

    def pack(self, h: Csi) -> np.ndarray:
        if not len(h):
            return np.empty((0, report_bytes(self.bits)), np.uint8)
        return self.atc.encode(h, self.bits)

    def unpack(self, rows: np.ndarray) -> Csi:
        return self.atc.decode(rows, self.bits, self.job.shape)
