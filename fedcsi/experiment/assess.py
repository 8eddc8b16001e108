"""A job's trial, from what the server has: its ledger, and the sums that the UEs sent."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from fedcsi.codecs.model import Model
from fedcsi.codecs.scoring import pooled_f1
from fedcsi.config import ARM_SECTIONS
from fedcsi.experiment.alarms import judge
from fedcsi.experiment.fleet import domain_names, sources
from fedcsi.experiment.timeline import spans
from fedcsi.federation.job import Job
from fedcsi.federation.measures import Measures
from fedcsi.federation.measuring import Measure, SourceShare
from fedcsi.federation.state import Ledger
from fedcsi.records import (
    CurvePoint,
    Scores,
    SourceResult,
    Stay,
    TaskResult,
    Trial,
    UeResult,
)


def assess(root: Path, job: Job, base: Model, ledger: Ledger, absent: Container[int]) -> Trial:
    """Return the trial of `job`, which started from `base`, without the scores of `absent` UEs."""
    domains, found = domain_names(job.config), Measures.open(root, job)
    measures = [Measure() if ue in absent else found.ues[ue] for ue in range(len(job.bits))]

    def named(scores: dict[int, Scores]) -> dict[str, Scores]:
        return {domains[number]: scores[number] for number in sorted(scores)}

    return Trial(
        arm=job.label,
        model=base.name,
        method=job.method,
        seed=job.seed,
        unquantised=base.codec().is_unquantised(min(job.bits)),
        ues=[
            UeResult(
                ue=ue,
                bits=job.bits[ue] + bool(job.fallback),
                train=named(measure.train),
                test=named(ledger.served[ue] if job.config.duration else measure.test),
                traffic=ledger.traffic[ue],
            )
            for ue, measure in enumerate(measures)
        ],
        rounds=ledger.rounds,
        source_before=_source_result([m.before for m in measures if m.before]),
        source_after=_source_result([m.after for m in measures if m.after]),
        curve=[
            CurvePoint(bits=b, scores=Scores.total(m.curve[b] for m in measures if b in m.curve))
            for b in found.payloads
        ],
        origin=job.origin,
        fingerprint=job.fingerprint,
        settings=job.config.model_dump(mode="json", include=set(ARM_SECTIONS))
        | {"encoders": [[group.encoder, group.task] for group in job.config.fleet]},
        control=job.control,
        monitoring=judge(job.config, job.seed, ledger.alarms) if job.config.duration else None,
        tasks=_tasks(job, base),
        pretraining=base.provenance.get("pretraining"),
        seconds=sum(result.seconds for result in ledger.rounds),
    )


def _source_result(shares: list[SourceShare]) -> SourceResult | None:
    if not shares:
        return None
    of1, cf1 = pooled_f1(np.array(share.counts) for share in shares if share.counts)
    return SourceResult(scores=Scores.total(share.scores for share in shares), of1=of1, cf1=cf1)


def _tasks(job: Job, base: Model) -> list[TaskResult]:
    """Describe each group."""
    config, results = job.config, []
    domains, listed = domain_names(config), sources(config)
    for group, ues in zip(config.fleet, config.members, strict=True):
        name = " + ".join(dict.fromkeys(source.name for source in group.sources))
        stays = [
            Stay(
                domain=domains[listed.index(phase.data)],
                first_round=first,
                last_round=last,
                blend=phase.blend,
            )
            for phase, first, last in (spans(group, config.duration) if config.duration else ())
        ]
        results.append(
            TaskResult(
                name=f"{name}, {group.encoder}" if group.encoder else name,
                ues=list(ues),
                complexity=base.codec(ues[0]).complexity(),
                stays=stays,
            )
        )
    return results
