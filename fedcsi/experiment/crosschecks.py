"""A final model on other scenarios, with other decoders, and serving several UEs at once.

Only a run on one machine can do this: it reads the UEs' samples and stores, and sends no message.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from fedcsi import cores
from fedcsi.codecs.codec import Codec
from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import round_trip, score
from fedcsi.csi.precoding import sum_rate
from fedcsi.csi.transforms import unit_energy
from fedcsi.data.dataset import LABELS, CsiSet, concatenate
from fedcsi.experiment.fleet import Member, domain_names
from fedcsi.experiment.site import source_samples
from fedcsi.federation.job import Job
from fedcsi.records import Example, Pairing, Scores, SumRate, TaskResult, Trial

_SNR_DB = [-10.0, -5.0, 0.0, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0]
_CELLS = 200
_PROFILES = 5
_EXAMPLES = 3
_EXAMPLE_TAPS = 64
#: The UEs of a group whose encoders stand for it.
_PROBED_UES = 4


def extend(trial: Trial, job: Job, model: Model, fleet: list[Member]) -> None:
    """Add to `trial` what needs the samples and the encoders of several UEs in one place."""
    first_seed = job.seed == job.config.seeds[0]
    trial.sum_rate = _zero_forcing(job, model, fleet)
    if first_seed:
        trial.examples = _examples(job, model, fleet)
    if first_seed and job.config.category_maps:
        trial.category_maps = _category_maps(model.codec(), source_samples(job))
    if first_seed or job.config.duration:
        _cross(trial.tasks, job, model, fleet)


def _cross(tasks: list[TaskResult], job: Job, model: Model, fleet: list[Member]) -> None:
    """Try each group's encoders on each domain."""
    config, domains = job.config, domain_names(job.config)
    if len(domains) < 2 or not config.mismatch_samples:
        return
    tests = concatenate(member.test for member in fleet)
    for number, domain in enumerate(domains if len(tests) else []):
        own = tests.take(np.flatnonzero(tests.domain == number)[: config.mismatch_samples])
        for task, ues in zip(tasks, config.members, strict=True):
            task.across[domain] = _shared_out(job, model, ues, own)


def _examples(job: Job, model: Model, fleet: list[Member]) -> list[Example]:
    """Return the first test samples, taking the UEs in turn: a choice blind to the results."""
    places = [(ue, i) for i in range(_EXAMPLES) for ue, m in enumerate(fleet) if i < len(m.test)]

    def picture(h: np.ndarray) -> list[list[float]]:
        return np.abs(h[0, :_EXAMPLE_TAPS]).astype(float).round(4).tolist()

    examples = []
    for ue, index in places[:_EXAMPLES]:
        h = fleet[ue].test.h[index : index + 1]
        decoded = round_trip(model.codec(ue), h, job.bits[ue])
        examples.append(Example(true=picture(h), decoded=picture(decoded)))
    return examples


def pairings(arms: Sequence[tuple[Job, Model]], fleet: list[Member]) -> list[Pairing]:
    """Read each network's reports with each decoder, if the arms start from several networks."""
    networks = [(job, model) for job, model in arms if model.kind.any_encoder]
    if len({job.fingerprint for job, _ in networks}) < 2 or not arms[0][0].config.mismatch_samples:
        return []
    config, found = networks[0][0].config, []
    share = -(-config.mismatch_samples // len(config.fleet))
    probes = [
        concatenate(fleet[ue].test for ue in ues).take(slice(share)) for ues in config.members
    ]
    for (sender, model), (reader, other) in itertools.product(networks, repeat=2):
        if sender.bits == reader.bits:
            decoder = other.decoder()
            parts = [
                _shared_out(sender, model, ues, probe, decoder)
                for ues, probe in zip(config.members, probes, strict=True)
            ]
            pair = Pairing(encoder=sender.label, decoder=reader.label, scores=Scores.total(parts))
            found.append(pair)
    return found


def _shared_out(
    job: Job, model: Model, ues: range, data: CsiSet, decoder: Codec | None = None
) -> Scores:
    """Score `data` once, dealt to the first few of `ues`."""
    probed = ues[:_PROBED_UES]
    shares = {ue: data.take(slice(k, None, len(probed))) for k, ue in enumerate(probed)}
    with cores.single_threaded():
        return Scores.total(
            score(model.codec(ue), own, job.bits[ue], decoder=decoder) for ue, own in shares.items()
        )


def _zero_forcing(job: Job, model: Model, fleet: list[Member]) -> SumRate | None:
    """Serve `sum_rate_users` UEs at once, taken from the groups in turn, on their test samples."""
    turns = itertools.chain(*itertools.zip_longest(*job.config.members))
    ues = [ue for ue in turns if ue is not None and len(fleet[ue].test)]
    ues = ues[: job.config.sum_rate_users]
    if not ues:
        return None
    cells = min(_CELLS, *(len(fleet[ue].test) for ue in ues))
    h = [unit_energy(fleet[ue].test.h[:cells]) for ue in ues]
    with cores.single_threaded():
        known = [round_trip(model.codec(u), x, job.bits[u]) for u, x in zip(ues, h, strict=True)]
        true = np.stack(h, 1)
        decoded, ideal = (sum_rate(true, x, _SNR_DB).tolist() for x in (np.stack(known, 1), true))
    return SumRate(users=len(ues), snr_db=_SNR_DB, decoded=decoded, ideal=ideal)


def _category_maps(codec: Codec, source: CsiSet | None) -> dict[str, list[list[float]]]:
    """Return the mean f_DMB of each CDL profile (HybridCVLNet, Fig. 11)."""
    if source is None or source.labels is None:
        return {}
    if (maps := codec.category_maps(unit_energy(source.h))) is None:
        return {}
    masks = zip(LABELS[:_PROFILES], source.labels.T.astype(bool), strict=False)
    return {name: maps[own].mean(0).round(7).tolist() for name, own in masks if own.any()}
