"""What the server does in any round: let the method propose, promote or roll back, keep books."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from fedcsi import arrays, progress, seeds
from fedcsi.arrays import Arrays
from fedcsi.federation.job import Job
from fedcsi.federation.link import Link
from fedcsi.federation.method import Method, Outcome
from fedcsi.federation.round import ServerRound
from fedcsi.federation.state import ServerState
from fedcsi.federation.wire import Answer, Step, Transport
from fedcsi.records import LATE, RoundResult, Scores, Traffic

#: An encoder still fits a model that is fewer promotions ahead than this.
_MISSED = 3


def sample_ues(ues: int, participation: float, seed: int, round: int) -> list[int]:
    """Return the UEs of a round, at least one, in ascending order."""
    count = max(1, int(participation * ues + 0.5))
    return sorted(seeds.generator(seed, "sample", round).permutation(ues)[:count].tolist())


@dataclass
class Server(ABC):
    """One job, on fixed shards or on a timeline."""

    job: Job
    method: Method
    state: ServerState
    transport: Transport
    #: The rejections that the user has heard of.
    told: set[tuple[int, str]] = field(default_factory=set)
    #: What `_oldest_fit` found, by the model's version and the number of models missed.
    fits: dict[tuple[int, int], int] = field(default_factory=dict)

    @property
    @abstractmethod
    def rounds(self) -> int:
        """The number of rounds."""

    @abstractmethod
    def play(self, link: Link, result: RoundResult) -> None:
        """Run a round, and note in `result` what came of it."""

    @abstractmethod
    def conclude(self, link: Link) -> str:
        """Do what follows the last round, and return a few words on the outcome."""

    def run_round(self, number: int) -> None:
        """Play a round, and enter it in the ledger."""
        started, link, result = time.perf_counter(), self.link(number), RoundResult(round=number)
        self.play(link, result)
        result.seconds = time.perf_counter() - started
        self.account(link, result)
        self.state.ledger.rounds.append(result)

    def finish(self) -> str:
        """Let every UE catch up, for the saved model, and `conclude`. The last round pays."""
        link = self.link(self.rounds + 1)
        self.resynchronise(link, range(len(self.job.bits)), missed=1)
        outcome = self.conclude(link)
        self.account(link, self.state.ledger.rounds[-1])
        return outcome

    def in_words(self, *scores: Scores) -> tuple[str, str]:
        """Return the name of the data's metric, and its values as in "-3.10 to -4.20 dB"."""
        if self.method.model.ports:
            return "SGCS", " to ".join(f"{s.sgcs:.4f}" for s in scores)
        return "NMSE", " to ".join(f"{s.nmse_db:.2f}" for s in scores) + " dB"

    def link(self, number: int) -> Link:
        """Return a fresh link for a round."""
        return Link(self.job, number, self.state, self.transport)

    @property
    def shared(self) -> Arrays:
        """The present shared model."""
        return self.method.model.shared | self.state.news

    def resynchronise(self, link: Link, ues: Iterable[int], missed: int = _MISSED) -> list[Answer]:
        """Have each of `ues` catch up whose encoder has missed so many models, or a recall."""
        ledger = self.state.ledger
        if not (ledger.model and self._has_encoders):
            return []
        if (key := (ledger.model, missed)) not in self.fits:
            self.fits[key] = _oldest_fit(ledger.rounds, *key)
        due = self.fits[key]
        answers = link.send(Step.CATCH_UP, {}, [ue for ue in ues if ledger.versions[ue] < due])
        for ue, answer in answers.items():
            if answer.failure:
                link.rejected[ue] = answer.failure
            else:
                ledger.versions[ue] = ledger.model
        return list(answers.values())

    def propose(self, round: ServerRound) -> Outcome:
        """Return the method's outcome, with the arrays that differ from the pretrained ones."""
        outcome = self.method.serve(round)
        if outcome.shared is None:
            return outcome
        if not self.job.decodes(self.method, outcome.shared):
            return Outcome(None, round.memory)
        return Outcome(arrays.changed(outcome.shared, self.method.model.shared), outcome.memory)

    def promote(self, link: Link, news: Arrays) -> None:
        """Make `news` the model, and commit the private state of the UEs that staged any."""
        ledger = self.state.ledger
        for ue in link.staged:
            ledger.versions[ue] = link.number
        if self.state.news and not news:  # back at the pretrained model, which has its own encoders
            ledger.versions = [v * (ue in link.staged) for ue, v in enumerate(ledger.versions)]
        if arrays.changed(news, self.state.news) or news.keys() != self.state.news.keys():
            self.state.news, ledger.model = news, link.number if news else 0

    def account(self, link: Link, result: RoundResult) -> None:
        """Book a link's bytes and rejections to `result`."""
        ledger, traffic = self.state.ledger, link.traffic
        result.traffic = Traffic.total([result.traffic, *traffic.values()])
        result.rejected = result.rejected | link.rejected
        for ue, counted in traffic.items():
            ledger.traffic[ue] = Traffic.total([ledger.traffic[ue], counted])
        news = sorted(set(link.rejected.items()) - self.told)
        self.told.update(news)
        for ue, reason in news:
            if reason != LATE:
                progress.say(f"{self.job.label}, round {link.number}: left out UE {ue}: {reason}")

    @cached_property
    def _has_encoders(self) -> bool:
        return bool(self.method.model.private(0))


def _oldest_fit(rounds: list[RoundResult], model: int, missed: int) -> int:
    """Return the oldest private version that is behind by no recall and under `missed` models."""
    for number in range(model, 0, -1):
        missed -= rounds[number].adapted and rounds[number].promoted
        if rounds[number].recalled or not missed:
            return number
    return 0
