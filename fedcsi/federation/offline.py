"""The server of fixed shards: rounds of training, and one vote on the model that they leave.

No report is sent between the rounds, so only the last model has to be safe. A vote on each round
would stop a training at its first, noisy steps.
"""

from fedcsi.federation import ballots
from fedcsi.federation.link import Link
from fedcsi.federation.round import ServerRound, validation_of
from fedcsi.federation.server import Server, sample_ues
from fedcsi.federation.wire import Step
from fedcsi.records import RoundResult, Scores


class ShardServer(Server):
    """Each round's first replies carry the scores of the model that the round before left."""

    @property
    def rounds(self) -> int:
        return self.method.rounds

    def play(self, link: Link, result: RoundResult) -> None:
        job = self.job
        ues = sample_ues(len(job.bits), job.config.federation.participation, job.seed, link.number)
        round = ServerRound(link, self.shared, ues)
        round.validation = Scores.total(validation_of(self.resynchronise(link, ues)))
        for ue, reason in list(link.rejected.items()):
            round.reject(ue, reason)
        outcome = self.propose(round)
        self.state.memory = outcome.memory
        if outcome.shared is not None:
            self.promote(link, outcome.shared)
        result.sampled, result.promoted = len(ues), outcome.shared is not None
        self.state.ledger.rounds[-1].validation = round.validation

    def conclude(self, link: Link) -> str:
        ledger, everyone = self.state.ledger, range(len(self.job.bits))
        last = ledger.rounds[-1]
        if self.job.config.federation.vote and not self.method.votes and any(ledger.versions):
            votes = ballots.collect(link, Step.VOTE, {}, everyone, rivals=2)
            last.gain_db = ballots.gain_db(votes.values(), 1)
        if last.gain_db is not None and last.gain_db < 0:
            last.promoted, self.state.news = False, {}
            ledger.model, ledger.versions = 0, [0 for _ in everyone]
        answers = link.send(Step.DELIVER, {}, everyone)
        link.rejected |= {ue: answer.failure for ue, answer in answers.items() if answer.failure}
        last.validation = Scores.total(validation_of(answers.values()))
        if last.gain_db is not None and last.gain_db < 0:
            return f"the result was {-last.gain_db:.2f} dB worse, so the model stays as it was"
        before, after = ledger.rounds[0].validation, last.validation
        if not (before.samples and after.samples):
            return "no sample was held out"
        return "validation {} went from {}".format(*self.in_words(before, after))
