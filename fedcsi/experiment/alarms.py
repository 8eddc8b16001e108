"""The UEs' alarms, held against the timeline that they could not see."""

import numpy as np

from fedcsi.config import RunConfig
from fedcsi.experiment.timeline import Span, spans
from fedcsi.federation.presence import sample_rounds
from fedcsi.records import Monitoring


def judge(config: RunConfig, seed: int, alarms: list[list[int]]) -> Monitoring:
    """Sort every alarm into a detection, a false alarm or neither.

    The first alarm after a change belongs to it, and any other among a scenario's independent
    samples is false. A blend, a track and a file have no known moment of change, so alarms there
    count as neither.
    """
    result = Monitoring()
    for ue, rounds in enumerate(sample_rounds(config, seed)):
        group, raised, before = config.group_of(ue), np.array(alarms[ue]), None
        for phase, first, last in _merged(config, ue) if group.fault != "noise" else ():
            start, steady, stop = np.searchsorted(rounds, [first, first + phase.blend, last + 1])
            if start == stop:
                continue
            own = raised[(raised >= steady) & (raised < stop)]
            if before is not None:
                if not phase.blend and before.data != phase.data:
                    result.delays += [int(own[0] - start + 1)] if len(own) else []
                    result.missed += not len(own)
                own = own[1:]
            if phase.data.scenario and not phase.speed_mps:
                result.false_alarms += len(own)
                result.stationary_samples += int(stop - steady)
            before = phase
    return result


def _merged(config: RunConfig, ue: int) -> list[Span]:
    """Return the UE's phases, with neighbours that are alike joined into one."""
    joined: list[Span] = []
    for span in spans(config.group_of(ue), config.duration):
        traits = span.phase.data, span.phase.speed_mps
        if joined and (joined[-1].phase.data, joined[-1].phase.speed_mps) == traits:
            joined[-1] = joined[-1]._replace(last=span.last)
        else:
            joined.append(span)
    return joined
