"""What the server knows of a job, and its checkpoint.

So that a round costs the same however many came before, each is appended to a journal once, and
the checkpoint has only the last, which can still change. It also says how much of the journal
counts: what a killed server wrote beyond that is dropped.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError

from fedcsi import arrays
from fedcsi.arrays import Arrays
from fedcsi.errors import InputError
from fedcsi.federation.job import Job, checkpoint_path, journal_path
from fedcsi.federation.policy import Policy
from fedcsi.records import RoundResult, Scores, Traffic

_PARTS = ("news", "memory", "archive")


class Ledger(BaseModel):
    """All but the arrays. Lists have an entry for each UE."""

    #: The last promoted round that the UE took part in.
    versions: list[int]
    #: The version of the shared model that the UE has.
    held: list[int]
    traffic: list[Traffic]
    #: On a timeline: the scores of its reports by domain, and the places of its alarms.
    served: list[dict[int, Scores]]
    alarms: list[list[int]]
    #: The version of the shared model: the last round that changed it.
    model: int = 0
    #: The rounds that archived a model, oldest first.
    archive: list[int] = []
    policy: Policy = Policy()
    rounds: list[RoundResult] = [RoundResult(round=0)]
    finished: bool = False
    #: In a checkpoint: the length of the journal whose rounds come before `rounds`.
    journal_bytes: int = 0


@dataclass
class ServerState:
    """All that the server needs to go on; random streams are keyed by round, and need no state."""

    ledger: Ledger
    #: The shared arrays that differ from the pretrained ones.
    news: Arrays = field(default_factory=dict)
    memory: Arrays = field(default_factory=dict)
    #: The `news` and `memory` of each archived model, under "NUMBER/news/" and "NUMBER/memory/".
    archive: Arrays = field(default_factory=dict)
    #: How many of the ledger's rounds are in the journal.
    journalled: int = 0

    @classmethod
    def open(cls, root: Path, job: Job) -> Self:
        """Return the job's checkpoint, or its starting state."""
        path, ues = checkpoint_path(root, job), range(len(job.bits))
        if not path.exists():
            zeros, traffic = [0 for _ in ues], [Traffic() for _ in ues]
            served, alarms = [{} for _ in ues], [[] for _ in ues]  # type: ignore[var-annotated]
            return cls(
                Ledger(versions=zeros, held=zeros, traffic=traffic, served=served, alarms=alarms)
            )
        stored = arrays.load(path)
        ledger = Ledger.model_validate_json(stored["ledger"].tobytes())
        earlier = _read_journal(journal_path(root, job), ledger.journal_bytes)
        ledger.rounds[:0] = earlier
        parts = {part: arrays.under(f"{part}/", stored) for part in _PARTS}
        return cls(ledger, **parts, journalled=len(earlier))

    def save(self, root: Path, job: Job) -> None:
        """Write the checkpoint. That of a finished job is whole, and needs no journal."""
        ledger = self.ledger
        if ledger.finished:
            self.journalled = ledger.journal_bytes = 0
        else:
            with journal_path(root, job).open("ab") as journal:
                journal.truncate(ledger.journal_bytes)
                for result in ledger.rounds[self.journalled : -1]:
                    ledger.journal_bytes += journal.write(f"{result.model_dump_json()}\n".encode())
                journal.flush()
                os.fsync(journal.fileno())
            self.journalled = len(ledger.rounds) - 1
        rest = ledger.model_copy(update={"rounds": ledger.rounds[self.journalled :]})
        content = {"ledger": np.frombuffer(rest.model_dump_json().encode(), np.uint8)}
        for part in _PARTS:
            content |= arrays.nest(f"{part}/", getattr(self, part))
        arrays.save(checkpoint_path(root, job), content)


def _read_journal(path: Path, length: int) -> list[RoundResult]:
    content = path.read_bytes()[:length] if path.exists() else b""
    with suppress(ValidationError):
        if len(content) == length:
            return list(map(RoundResult.model_validate_json, content.splitlines()))
    raise InputError(f"{path} is damaged: it lacks rounds that the checkpoint counts")
