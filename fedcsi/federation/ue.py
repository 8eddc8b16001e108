"""A UE's side of an exchange. Nothing is kept in memory between calls but the parsed job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Event

import numpy as np

from fedcsi import arrays, seeds, spares
from fedcsi.arrays import Arrays
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.model import Model, load_model
from fedcsi.codecs.scoring import score
from fedcsi.data.dataset import CsiSet
from fedcsi.data.streams import ShardStream, TimedStream, Window
from fedcsi.errors import RunError
from fedcsi.federation import wire
from fedcsi.federation.job import Job, job_path, store_path, stream_path
from fedcsi.federation.method import Method, Ue, encoder_of
from fedcsi.federation.monitor import Monitor
from fedcsi.federation.store import UeStore
from fedcsi.federation.wire import Answer, Step

#: What a simulated faulty UE multiplies the numbers in its replies to a method by.
FAULTS = {"nan": np.nan, "huge": 1000.0, "sign-flip": -1.0}
_WORST_ERROR = 100.0


@lru_cache(maxsize=1)
def _open(root: Path, description: bytes) -> tuple[Job, Method, Model | None]:
    """The fallback is kept as a model, since a codec is only lent: see `spares`."""
    job = Job.model_validate_json(description)
    method = job.build(root)
    fallback = load_model(job.fallback).for_data(method.model.ports) if job.fallback else None
    return job, method, fallback


class Responder:
    """Answers one request for any of the UEs that a node hosts under `root`.

    Once `stop` is set, work ends early with `RunError`, and stages nothing.
    """

    def __init__(self, root: Path, request: wire.Request, stop: Event | None = None) -> None:
        self.root = root
        self.stop = stop
        self.request = request
        self.header = wire.Header.model_validate_json(request.header)
        description = job_path(root, self.header.job).read_bytes()
        self.job, self.method, self.fallback = _open(root, description)

    def answer(self, index: int, version: int) -> Answer:
        """Run the exchange on UE `index`, whose committed state is `version`."""
        self.poll()
        header, store = self.header, UeStore(self._folder(index), self.method.model, index)
        if header.first:
            store.commit(version, header.model, header.archive)
        if self.request.model:
            store.receive(header.model, self.request.model)
        turn = _Turn(self, store, version, arrays.from_bytes(self.request.payload))
        steps: dict[str, Callable[[], Answer]] = {
            Step.CATCH_UP: turn.catch_up,
            Step.OBSERVE: turn.observe,
            Step.VOTE: turn.vote,
            Step.RECALL: turn.recall,
            Step.RESTORE: turn.restore,
            Step.DELIVER: turn.deliver,
        }
        with spares.lending():
            return steps.get(header.step, turn.work)()

    def poll(self) -> None:
        """Raise if the run is being stopped."""
        if self.stop and self.stop.is_set():
            raise RunError("the run was stopped")

    def _folder(self, index: int) -> Path:
        return store_path(self.root, index, self.job)


@dataclass(frozen=True)
class _Turn:
    """One UE with one request."""

    node: Responder
    store: UeStore
    version: int
    payload: Arrays

    def work(self) -> Answer:
        """Run a step of the method."""
        node, header, index = self.node, self.node.header, self.store.ue
        scores, private = self._validation() if header.first else b"", self._private
        ue = Ue(
            index,
            header.round,
            self._window.train,
            node.job.bits[index],
            node.method.model.shared | self._news,
            private,
            seeds.generator(node.job.seed, "ue", index, header.round, header.exchange),
            node.poll,
            self._window.places,
            header.pace,
            header.effort,
        )
        update = node.method.answer(header.step, self.payload, ue)
        if not header.staged or ue.private is not private:
            self.store.stage(header.round, ue.private)
        if factor := FAULTS.get(str(node.job.config.group_of(index).fault)):
            floats = {name: array for name, array in update.items() if array.dtype.kind == "f"}
            update |= {name: array * array.dtype.type(factor) for name, array in floats.items()}
        return Answer(wire.pack_update(len(ue.train), update), scores)

    def catch_up(self) -> Answer:
        """The result is the private version that has the model's number, which the UE missed."""
        method, model = self.node.method, self.node.header.model
        fitted = method.catch_up(self.store.ue, method.model.shared | self._news, self._private)
        self.store.stage(model, fitted or self._private)
        return Answer(scores=replace(self, version=model)._validation())

    def observe(self) -> Answer:
        observation = self._monitor.observe(
            self._codec(self._news, self._private), self.node.fallback
        )
        return Answer(scores=observation.model_dump_json(exclude_defaults=True).encode())

    def vote(self) -> Answer:
        """On a timeline the payload is the proposal. On shards the last model is the proposal."""
        if self.node.job.config.duration:
            rivals = (self._news, self.store.load(self.version)), (self.payload, self._private)
            self.store.receive(self.node.header.round, self.node.request.payload)
        else:
            rivals = ({}, self.store.load(0)), (self._news, self._private)
        return self._ballot([*rivals], self._window.validation)

    def recall(self) -> Answer:
        header = self.node.header
        if header.round in header.archive:
            self.store.archive(header.round, self._news, self._private)
        earlier = [self.store.archived(n) for n in header.archive if n != header.round]
        return self._ballot([(self._news, self._private), *earlier], self._monitor.newest())

    def restore(self) -> Answer:
        archived = self.store.archived(int(self.payload["number"]))
        assert archived, "only UEs that scored a model are asked to restore it"
        self.store.receive(self.node.header.round, arrays.to_bytes(archived[0]))
        self.store.stage(self.node.header.round, archived[1])
        return Answer()

    def deliver(self) -> Answer:
        scores = self._validation()
        self.store.close(self.version, encoder_of(self._private))
        return Answer(scores=scores)

    def _ballot(self, rivals: list[tuple[Arrays, Arrays] | None], data: CsiSet) -> Answer:
        """Return each rival's summed error on `data`, or -1 for one that the UE does not have."""
        bits = self.node.job.bits[self.store.ue]
        with np.errstate(all="ignore"):
            errors = [score(self._codec(*r), data, bits).error if r else -1.0 for r in rivals]
        bounded = np.fmin(errors, _WORST_ERROR * len(data))  # a model that overflows loses
        return Answer(wire.pack_update(len(data), {"errors": bounded}))

    def _validation(self) -> bytes:
        """On shards, score the model that the round starts from."""
        if self.node.job.config.duration or not len(self._window.validation):
            return b""
        codec, bits = self._codec(self._news, self._private), self.node.job.bits[self.store.ue]
        return wire.pack_scores(score(codec, self._window.validation, bits))

    def _codec(self, news: Arrays, private: Arrays) -> Codec:
        method = self.node.method
        return method.model_with(method.model.shared | news, lambda ue: private).codec()

    @cached_property
    def _news(self) -> Arrays:
        return self.store.news(self.node.header.model)

    @cached_property
    def _private(self) -> Arrays:
        header = self.node.header
        return self.store.load(header.round if header.staged else self.version)

    @cached_property
    def _window(self) -> Window:
        online = self.node.job.config.duration
        return self._monitor.window() if online else ShardStream(self._samples).window()

    @cached_property
    def _monitor(self) -> Monitor:
        stream = TimedStream(self._samples)
        return Monitor(self.node.job, stream, self.store, self.node.header.round)

    @property
    def _samples(self) -> Path:
        return stream_path(self.node.root, self.store.ue, self.node.job.seed)
