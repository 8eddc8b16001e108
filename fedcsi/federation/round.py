"""A method's exchanges in one round: who takes part, and which replies count."""

import math
import struct
from collections.abc import Callable, Collection, Container, Iterable

import numpy as np
from safetensors import SafetensorError

from fedcsi import seeds
from fedcsi.arrays import Arrays
from fedcsi.errors import RunError
from fedcsi.federation import wire
from fedcsi.federation.link import Link
from fedcsi.federation.method import Reply, like
from fedcsi.records import LATE, Scores


class NoQuorum(RunError):
    """Too few UEs are left in a round."""


class ServerRound:
    """A `method.Round` among `ues`, of which the `late` ones answer after the deadline."""

    def __init__(
        self, link: Link, shared: Arrays, ues: Iterable[int], late: Collection[int] = ()
    ) -> None:
        self.number = link.number
        self.shared = shared
        self.memory = link.state.memory
        self.shape = link.job.shape
        self.rng = seeds.generator(link.job.seed, "server", link.number)
        #: The UEs whose every reply so far was accepted, as an ordered set.
        self.active = dict.fromkeys(ues)
        #: The model that the round started from, on the UEs' validation samples.
        self.validation = Scores()
        #: For the requests' headers.
        self.pace, self.effort = 1.0, 1
        self._link = link
        self._late = late
        self._exchanges = 0
        self.limit(self.active)

    def limit(self, ues: Container[int]) -> None:
        """See `method.Round.limit`."""
        self.active = {ue: None for ue in self.active if ue in ues}
        self._quorum = math.ceil(self._link.job.config.federation.quorum * len(self.active))

    def reject(self, ue: int, reason: str) -> None:
        """See `method.Round.reject`."""
        self._link.rejected[ue] = reason
        self._link.staged.discard(ue)
        del self.active[ue]

    def tell(self, step: str, request: Arrays, ues: Container[int]) -> None:
        """See `method.Round.tell`."""
        self._ask(step, request, [ue for ue in self.active if ue in ues], like({}), "uplink_bytes")

    def exchange(
        self, step: str, request: Arrays, accept: Callable[[Arrays], bool], feedback: bool = False
    ) -> list[Reply]:
        """See `method.Round.exchange`. Raises `NoQuorum` if too few UEs are left."""
        uplink = "feedback_bytes" if feedback else "uplink_bytes"
        replies = self._ask(step, request, self.active, accept, uplink)
        if len(replies) < self._quorum:
            ue, reason = next(iter(self._link.rejected.items()))
            raise NoQuorum(
                f"{self._link.job.label}: round {self.number} needs {self._quorum} UEs and has "
                f"{len(replies)}; UE {ue}: {reason}"
            )
        return replies

    def _ask(
        self,
        step: str,
        request: Arrays,
        ues: Iterable[int],
        accept: Callable[[Arrays], bool],
        uplink: str,
    ) -> list[Reply]:
        link = self._link
        fields = {"exchange": self._exchanges, "pace": self.pace, "effort": self.effort}
        answers = link.send(step, request, ues, uplink, **fields)
        self._exchanges += 1
        self.validation = Scores.total([self.validation, *validation_of(answers.values())])
        link.staged.update(answers)
        replies = []
        for ue in list(answers):
            answer = answers.pop(ue)  # so that no reply is held both as bytes and as arrays
            reply = LATE if ue in self._late else check(ue, answer, accept)
            if isinstance(reply, Reply):
                replies.append(reply)
            else:
                self.reject(ue, reply)
        return replies


def validation_of(answers: Iterable[wire.Answer]) -> list[Scores]:
    """Return the scores that came with `answers`."""
    return [wire.unpack_scores(answer.scores) for answer in answers]


def check(ue: int, answer: wire.Answer, accept: Callable[[Arrays], bool]) -> Reply | str:
    """Return the reply, or the reason for leaving it out."""
    if answer.failure:
        return answer.failure
    try:
        samples, update = wire.unpack_update(answer.update)
    except (SafetensorError, struct.error, KeyError):
        return "its reply is unreadable"
    if not samples:
        return "it has no samples"
    if not all(np.isfinite(array).all() for array in update.values()):
        return "its reply is not finite, as when training diverges"
    if not accept(update):
        return "its reply has the wrong names, shapes or ranges"
    return Reply(ue, samples, update)
