"""Who won, by how much, and whether that is more than noise."""

from collections.abc import Sequence
from typing import Literal

from fedcsi.config import FEDERATED
from fedcsi.report.figures import nmse_db
from fedcsi.report.margins import margin, ranked
from fedcsi.report.metric import SGCS, to_sgcs
from fedcsi.report.pooling import Arm
from fedcsi.report.roles import DIRECT_TRANSFER, DOMAIN_ADAPTATION
from fedcsi.report.summary import Margin, Verdict

#: A margin that rounds to 0.00 dB names no winner.
_LEVEL_DB = 0.005


def verdicts(dataset: int, arms: Sequence[Arm]) -> list[Verdict]:
    """Judge all the arms, then those of each payload, each model's methods, and DT against DA.

    A contest that an earlier one has settled, with the same two arms in front, is left out.
    """
    order = ranked(arms)
    found = [_judge(dataset, "overall", None, "", order)]
    settled = [order[:2]]

    def contest(
        scope: Literal["payload", "model", "dt-da"], subject: str, lead: str, field: list[Arm]
    ) -> None:
        field = ranked(field)
        if len(field) > 1 and field[:2] not in settled:
            settled.append(field[:2])
            found.append(_judge(dataset, scope, subject, lead, field))

    for bits in dict.fromkeys(arm.bits for arm in order):
        equals = [arm for arm in order if arm.bits == bits]
        contest("payload", equals[0].payload, f"At {equals[0].payload} bits, ", equals)
    for weights in dict.fromkeys(arm.weights for arm in order):
        model = weights[0]
        adapting = [arm for arm in order if arm.weights == weights and not arm.frozen]
        contest("model", model, f"Among the methods on {model}, ", adapting)
        for control in dict.fromkeys(arm.control for arm in adapting):
            alike = [arm for arm in adapting if arm.control == control]
            direct = [arm for arm in alike if arm.method in DIRECT_TRANSFER]
            domain = [arm for arm in alike if arm.method in DOMAIN_ADAPTATION]
            where = model + f", {control}" * (control != FEDERATED)
            contest("dt-da", model, f"DT against the best DA on {where}: ", direct[:1] + domain[:1])
    return found


def _judge(
    dataset: int,
    scope: Literal["overall", "payload", "model", "dt-da"],
    subject: str | None,
    lead: str,
    order: list[Arm],
) -> Verdict:
    winner, over = order[0] if order else None, None
    equal = len({arm.bits for arm in order}) <= 1
    if winner is None:
        text = "No arm has a score, so there is no winner."
    elif len(order) == 1:
        text = f"{winner.name} is the only arm with a score: {_score(winner)}."
    else:
        over = margin(winner, order[1])
        if abs(over.mean_db) < _LEVEL_DB:
            text = f"{winner.name} and {over.against} are level at {_score(winner)}."
            winner = None
        else:
            verb = "wins" if equal and over.exceeds_noise else "leads"
            text = f"{winner.name} {verb} with {_score(winner)}, {_describe(over, winner)}"
        if not equal:
            others = dict.fromkeys(arm.payload for arm in order if arm.bits != order[0].bits)
            text += " Payloads differ, so this is not like for like: "
            text += f"other arms have {' or '.join(others)} bits."
    return Verdict(
        dataset=dataset,
        scope=scope,
        subject=subject,
        winner=winner.name if winner else None,
        margin=over,
        equal_payloads=equal,
        text=lead + text,
    )


def _score(arm: Arm) -> str:
    metric, level = arm.metric, nmse_db(arm.on())
    text = metric.text(to_sgcs(level) if metric is SGCS else level)
    return "time-averaged " * arm.timed + f"{metric.name} {text} at {arm.payload} bits"


def _describe(over: Margin, arm: Arm) -> str:
    ahead = f"{over.mean_db:.2f} dB ahead of {over.against}" + " in 1 − SGCS" * (arm.metric is SGCS)
    if over.ci95_db is None:
        reason = "one seed" if over.paired_seeds else "no seed in common"
        return f"{ahead}. With {reason} the noise is unknown."
    finding = "exceeds the noise" if over.exceeds_noise else "is within the noise"
    return f"{ahead}. That {finding} (±{over.ci95_db:.2f} dB over {over.paired_seeds} seeds)."
