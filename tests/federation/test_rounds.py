"""The round protocol, with a toy method of two exchanges whose every number can be predicted."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fedcsi import api, arrays
from fedcsi.config import RunConfig
from fedcsi.data.streams import ShardStream, Window
from fedcsi.experiment.plan import make_plan
from fedcsi.federation import wire
from fedcsi.federation.job import checkpoint_path, journal_path, store_path, stream_path
from fedcsi.federation.loop import federate
from fedcsi.federation.method import METHODS, Method, Outcome, like
from fedcsi.federation.server import sample_ues
from fedcsi.federation.state import ServerState
from fedcsi.federation.store import UeStore
from fedcsi.federation.ue import Responder
from fedcsi.records import load_record


class Diary(Method):
    """Each UE notes the rounds it works in, and then says how many; round 2 is voted down."""

    families = None
    default_rounds = 3

    def serve(self, round):
        round.exchange("note", {"stamp": np.array([round.number])}, like({}))
        replies = round.exchange("count", {}, like({"count": np.zeros(())}))
        total = round.shared.get("total", 0) + sum(reply.arrays["count"] for reply in replies)
        return Outcome(None if round.number == 2 else round.shared | {"total": np.array(total)})

    def answer(self, step, request, ue):
        if step == "note":
            ue.private = {"rounds": np.append(ue.private.get("rounds", []), request["stamp"])}
            return {}
        ue.private = ue.private | {"seen": np.array(ue.shared.get("total", 0.0))}
        return {"count": np.array(float(len(ue.private["rounds"])))}


class Site:
    def __init__(self, root, **federation):
        config = RunConfig(model="topk", methods="diary", ues=3, federation=federation)
        self.root, self.job = root, make_plan(config).jobs[0]
        self.job.save(root)
        data = api.generate("cdl", 3, seed=0)
        for ue in range(3):
            ShardStream.create(stream_path(root, ue, 0), Window(data, data.take([ue])))

    def run(self, tamper=lambda header, ue, answer: answer):
        def transport(request, versions):
            responder = Responder(self.root, request)
            answers = {ue: responder.answer(ue, version) for ue, version in versions.items()}
            tampered = {ue: tamper(responder.header, ue, a) for ue, a in answers.items()}
            return {ue: answer for ue, answer in tampered.items() if answer}

        federate(self.root, self.job, transport)
        return ServerState.open(self.root, self.job)

    def private(self, ue):
        store = UeStore(store_path(self.root, ue, self.job), api.load_model("topk"), ue)
        return store.load(ServerState.open(self.root, self.job).ledger.versions[ue])


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(METHODS, "diary", f"{__name__}:Diary")


def test_a_rollback_restores_the_private_state_too(tmp_path):
    site = Site(tmp_path)
    state = site.run()
    assert [result.promoted for result in state.ledger.rounds[1:]] == [True, False, True]
    assert state.news["total"] == 3 * 1 + 3 * 2
    assert site.private(0)["rounds"].tolist() == [1, 3]
    assert site.private(0)["seen"] == 3
    assert len(list(store_path(tmp_path, 0, site.job).glob("private-*"))) == 1
    assert [result.validation.samples for result in state.ledger.rounds] == [3] * 4


def update(samples=3, **named):
    return wire.Answer(wire.pack_update(samples, named))


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (update(count=np.array(np.nan)), "not finite"),
        (update(count=np.array(-np.inf)), "not finite"),
        (update(count=np.ones(1)), "wrong names, shapes"),
        (update(count=np.ones((), "f4")), "wrong names, shapes"),
        (update(count=np.ones(()), extra=np.ones(())), "wrong names, shapes"),
        (update(samples=0, count=np.ones(())), "no samples"),
        (wire.Answer(b"\x01\x00\x00\x00 not arrays"), "unreadable"),
        (wire.Answer(b""), "unreadable"),
        (wire.Answer(failure="out of memory"), "out of memory"),
        (None, "no reply"),
    ],
)
def test_a_bad_reply_is_left_out_and_its_ue_rolled_back(tmp_path, bad, reason):
    site = Site(tmp_path)
    state = site.run(lambda h, ue, a: bad if (h.round, h.exchange, ue) == (1, 1, 2) else a)
    assert reason in state.ledger.rounds[1].rejected[2]
    assert state.news["total"] == (1 + 1) + (2 + 2 + 1)
    assert site.private(2)["rounds"].tolist() == [3]


def test_a_round_without_its_quorum_stops_and_the_job_resumes_to_the_same_end(tmp_path):
    whole, site = Site(tmp_path / "whole").run(), Site(tmp_path / "cut")
    with pytest.raises(api.RunError, match="round 3 needs 2 UEs and has 1; UE 1: no reply"):
        site.run(lambda h, ue, a: None if (h.round, h.exchange) == (3, 1) and ue else a)
    resumed = site.run()
    assert resumed.news == whole.news
    assert resumed.ledger.traffic == whole.ledger.traffic
    assert site.private(1)["rounds"].tolist() == [1, 3]


def cut_at(site, number):
    with pytest.raises(api.RunError, match=f"round {number} needs"):
        site.run(lambda header, ue, answer: None if header.round == number else answer)


def books(state):
    return state.ledger.model_dump(exclude={"rounds": {"__all__": {"seconds"}}})


def test_a_checkpoint_does_not_grow_with_the_rounds(tmp_path):
    site, sizes = Site(tmp_path, rounds=40), []
    for number in (5, 40):
        cut_at(site, number)
        sizes.append(checkpoint_path(tmp_path, site.job).stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    assert [result.round for result in site.run().ledger.rounds] == list(range(41))


@pytest.mark.parametrize("tail", [b'{"round":3}\n', b'{"round":3,"valid'])
def test_what_a_killed_server_added_to_the_journal_does_not_count(tmp_path, tail):
    whole, site = Site(tmp_path / "whole", rounds=7).run(), Site(tmp_path / "cut", rounds=7)
    for number in (4, 6):
        cut_at(site, number)
        with journal_path(site.root, site.job).open("ab") as journal:
            journal.write(tail)
    assert books(site.run()) == books(whole)


def test_a_journal_that_lacks_rounds_is_an_error(tmp_path):
    site = Site(tmp_path, rounds=7)
    cut_at(site, 4)
    path = journal_path(tmp_path, site.job)
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    with pytest.raises(api.InputError, match=r"rounds\.jsonl is damaged"):
        site.run()


def test_a_checkpoint_of_0_2_which_has_every_round_resumes(tmp_path):
    whole, site = Site(tmp_path / "whole", rounds=7).run(), Site(tmp_path / "cut", rounds=7)
    cut_at(site, 4)
    path = checkpoint_path(site.root, site.job)
    ledger = ServerState.open(site.root, site.job).ledger.model_dump_json(exclude={"journal_bytes"})
    arrays.save(path, arrays.load(path) | {"ledger": np.frombuffer(ledger.encode(), np.uint8)})
    journal_path(site.root, site.job).unlink()
    cut_at(site, 6)
    assert books(site.run()) == books(whole)


def test_ues_that_sit_out_keep_their_state_and_send_nothing(tmp_path):
    site = Site(tmp_path, participation=0.34, rounds=6, vote=False)
    state = site.run()
    chosen = {number: sample_ues(3, 0.34, 0, number) for number in range(1, 7)}
    for ue in range(3):
        rounds = [number for number, ues in chosen.items() if ues == [ue]]
        assert list(site.private(ue).get("rounds", [])) == [r for r in rounds if r != 2]
        sent = len(update().update) + len(update(count=np.ones(())).update)
        assert state.ledger.traffic[ue].uplink_bytes == sent * len(rounds)


def test_sampling_is_seeded_and_even():
    assert sample_ues(50, 0.2, 1, 4) == sample_ues(50, 0.2, 1, 4) != sample_ues(50, 0.2, 2, 4)
    counts = Counter(ue for number in range(600) for ue in sample_ues(6, 0.5, 0, number))
    assert sum(counts.values()) == 1800
    assert all(250 < counts[ue] < 350 for ue in range(6))


def test_a_lost_state_is_an_error_and_never_a_fresh_encoder(tmp_path, network_model):
    store = UeStore(tmp_path, network_model, 4)
    store.stage(2, {"w": np.ones(1)})
    with pytest.raises(api.RunError, match="UE 4 has lost its state of round 1"):
        store.commit(1)
    assert store.load(2)["w"] == 1


def test_a_network_that_overflows_is_not_promoted(tmp_path, tiny, monkeypatch):
    real = Responder.answer

    def huge(self, index, version):
        answer = real(self, index, version)
        if (self.header.round, self.header.step) != (1, "train"):
            return answer
        samples, sent = wire.unpack_update(answer.update)
        sent = {n: np.full_like(a, 1e30) if "resample" in n else a for n, a in sent.items()}
        return replace(answer, update=wire.pack_update(samples, sent))

    monkeypatch.setattr(Responder, "answer", huge)
    api.run(
        tiny,
        {"methods": "dt", "federation.update_bits": 32, "federation.vote": False},
        out=tmp_path,
    )
    trial = load_record(tmp_path).trials[0]
    assert [result.promoted for result in trial.rounds[1:]] == [False, True]
    assert trial.rounds[-1].validation.nmse_db < 1
