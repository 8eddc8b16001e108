"""The server of a timeline.

In each round the UEs report on new samples. Then the server may go back to an archived model, or
let the method propose one. Either takes effect only if the UEs' own samples show it no worse.
"""

import numpy as np
from pydantic import ValidationError

from fedcsi import arrays
from fedcsi.arrays import Arrays
from fedcsi.errors import RunError
from fedcsi.federation import ballots, presence
from fedcsi.federation.link import Link
from fedcsi.federation.method import LASTING
from fedcsi.federation.round import NoQuorum, ServerRound
from fedcsi.federation.server import Server, sample_ues
from fedcsi.federation.wire import Observation, Step
from fedcsi.records import RoundResult, Scores, Served

#: Alarms within this many rounds of a trigger belong to the same change.
_EPISODE_ROUNDS = 5
#: What an archived model must gain on the few newest samples to be worth the return.
_RECALL_DB = 0.5
#: With fewer samples in the fleet since the trigger, a failed adaptation says nothing of the next.
_FAIR_TRY_SAMPLES = 50


class TimelineServer(Server):
    """Both ends of a report have the present model, since `Link` resynchronises a UE first."""

    @property
    def rounds(self) -> int:
        return self.job.config.duration

    def play(self, link: Link, result: RoundResult) -> None:
        online, ledger = self.job.config.online, self.state.ledger
        known = [bool(scores) for scores in ledger.served]
        ues = self._observe(link, result)
        result.adapted = False
        if not (ues and self.method.rounds) or online.policy == "never":
            return
        if result.alarms:
            result.recalled = self._recall(link, ues)
        if result.alarms or not all(known[ue] for ue in ues):
            ledger.policy.trigger(link.number)
        if not result.recalled and ledger.policy.due(link.number, online):
            result.adapted = True
            tried = self._adapt(link, ues, result)
            ledger.policy.adapted, since = link.number, link.number - ledger.policy.triggered + 1
            if tried and since * len(ues) * self.job.config.stream.samples >= _FAIR_TRY_SAMPLES:
                ledger.policy.learn(result.promoted, result.gain_db, online.settle_db)

    def conclude(self, link: Link) -> str:
        served = Scores.total(group.scores for r in self.state.ledger.rounds for group in r.served)
        if not served.samples:
            return "no UE was ever present"
        return "time-averaged {} {}".format(*self.in_words(served))

    def _observe(self, link: Link, result: RoundResult) -> list[int]:
        """Book the reports of the UEs that are present, and return those that answered."""
        config, ledger, seen = self.job.config, self.state.ledger, {}
        present = presence.present(config, self.job.seed, link.number)
        self.resynchronise(link, present)
        answers = link.send(Step.OBSERVE, {}, [ue for ue in present if ue not in link.rejected])
        for ue, answer in answers.items():
            try:
                seen[ue] = observation = Observation.model_validate_json(answer.scores)
            except ValidationError:
                link.rejected[ue] = answer.failure or "its reply is unreadable"
                continue
            ledger.alarms[ue] += observation.alarms
            for domain, scores in observation.domains.items():
                so_far = ledger.served[ue].get(domain, Scores())
                ledger.served[ue][domain] = Scores.total([so_far, scores])
        if len(seen) < config.federation.quorum * len(present):
            ue, reason = next(iter(link.rejected.items()))
            raise RunError(f"{self.job.label}: round {link.number} failed; UE {ue}: {reason}")
        result.alarms = [ue for ue, observation in seen.items() if observation.alarms]
        result.served = [
            sum((seen[ue].served for ue in ues if ue in seen), Served()) for ues in config.members
        ]
        return list(seen)

    def _adapt(self, link: Link, ues: list[int], result: RoundResult) -> bool:
        """Return whether the round had its quorum."""
        job, state, number = self.job, self.state, link.number
        chosen = sample_ues(len(ues), job.config.federation.participation, job.seed, number)
        late = presence.late(job.config, job.seed, number)
        round = ServerRound(link, self.shared, [ues[k] for k in chosen], late)
        round.pace = job.config.online.pace * state.ledger.policy.pace
        round.effort = state.ledger.policy.effort(number)
        result.sampled, result.promoted = len(chosen), False
        try:
            outcome = self.propose(round)
        except NoQuorum:  # time goes on, and the present model still serves
            return False
        if outcome.shared is None:
            state.memory = outcome.memory
            return True
        votes = {}
        if job.config.federation.vote:
            votes = ballots.collect(link, Step.VOTE, outcome.shared, ues, rivals=2)
            result.gain_db = ballots.gain_db(votes.values(), 1)
            if result.gain_db is None or result.gain_db < 0:
                state.memory = _passing(state.memory) | _lasting(outcome.memory)
                return True
        result.promoted, state.memory = True, outcome.memory
        self.promote(link, outcome.shared)
        for ue in votes:
            state.ledger.held[ue] = state.ledger.model
        return True

    def _recall(self, link: Link, ues: list[int]) -> bool:
        """Archive the model that served until now, and return to an earlier one if it is better."""
        state, ledger, room = self.state, self.state.ledger, self.job.config.online.archive
        earlier = list(ledger.archive)
        if link.number - ledger.policy.triggered >= _EPISODE_ROUNDS or not earlier:
            snapshot = arrays.nest("news/", state.news) | arrays.nest(
                "memory/", _passing(state.memory)
            )
            state.archive |= arrays.nest(f"{link.number}/", snapshot)
            ledger.archive = [*earlier, link.number]
        votes = ballots.collect(link, Step.RECALL, {}, ues, 1 + len(earlier)) if room else {}
        gains = {k: ballots.gain_db(votes.values(), k) or 0 for k in range(1, 1 + len(earlier))}
        best = max(gains, key=gains.__getitem__, default=0)
        recalled = gains.get(best, 0) > _RECALL_DB
        if recalled:
            self._restore(link, earlier[best - 1], [ue for ue in votes if votes[ue][best] >= 0])
        ledger.archive = ledger.archive[max(0, len(ledger.archive) - room) :]
        kept = tuple(f"{number}/" for number in ledger.archive)
        state.archive = {name: a for name, a in state.archive.items() if name.startswith(kept)}
        return recalled

    def _restore(self, link: Link, number: int, ues: list[int]) -> None:
        """UEs that have the archived model need no download. The next change archives it anew."""
        state, archived = self.state, arrays.under(f"{number}/", self.state.archive)
        answers = link.send(Step.RESTORE, {"number": np.array(number)}, ues)
        link.staged = {ue for ue, answer in answers.items() if not answer.failure}
        self.promote(link, arrays.under("news/", archived))
        for ue in link.staged:
            state.ledger.held[ue] = state.ledger.model
        state.memory = arrays.under("memory/", archived) | _lasting(state.memory)
        state.ledger.archive.remove(number)


def _lasting(memory: Arrays) -> Arrays:
    return {name: array for name, array in memory.items() if name.startswith(LASTING)}


def _passing(memory: Arrays) -> Arrays:
    return arrays.without(LASTING, memory)
