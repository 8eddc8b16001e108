"""The tables of one data set as text, for the terminal and the page alike."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from rich.filesize import decimal

from fedcsi.report.breakdown_tables import breakdown_tables
from fedcsi.report.cells import Layout, Row, Table, number, percent, table
from fedcsi.report.metric import METRICS
from fedcsi.report.roles import ETYPE2
from fedcsi.report.summary import ArmSummary, Dataset, Margin, RatePoint, Saving
from fedcsi.report.timeline_tables import timeline_tables

_Cell = Callable[[ArmSummary], str | None]


def describe(dataset: Dataset) -> str:
    """Return a line such as "cost2100-indoor, 8 UEs, 3 seeds"."""
    counts = [(dataset.ues, "UE"), (len(dataset.seeds), "seed")]
    if dataset.timeline_rounds:
        counts.insert(1, (dataset.timeline_rounds, "round"))
    return ", ".join([*dataset.domains, *(f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in counts)])


def line_up(arms: Sequence[ArmSummary]) -> str:
    """Return a line that says which model each arm runs."""
    names: dict[str, list[str]] = {}
    for arm in arms:
        names.setdefault(arm.model, []).append(arm.arm)
    comma = "; " if any("," in arm.arm for arm in arms) else ", "
    parts = [m if own == [m] else f"{m} ({comma.join(own)})" for m, own in names.items()]
    return f"Model{'s' * (len(parts) != 1)}: {'; '.join(parts)}"


def tables(dataset: Dataset, arms: Sequence[ArmSummary]) -> dict[str, Table]:
    """Return the tables that apply, by the key that the page places them with."""
    metric = METRICS[dataset.metric]
    payloads = sorted({point.bits for arm in arms if len(arm.curve) > 1 for point in arm.curve})
    references = dict.fromkeys(p.saving.against for arm in arms for p in arm.curve if p.saving)

    def at(bits: int, cell: Callable[[RatePoint], str | None]) -> tuple[str, str, _Cell]:
        return (
            f"{bits:,}",
            "bits",
            lambda a: next((cell(p) for p in a.curve if p.bits == bits), None),
        )

    def domain(name: str) -> tuple[str, str, _Cell]:
        return name, metric.unit, lambda a: metric.cell(metric.of(a, "nmse_db_by_domain").get(name))

    def level(field: str) -> _Cell:
        return lambda arm: metric.cell(metric.of(arm, field), metric.noise(arm, field))

    timed = bool(dataset.timeline_rounds)
    saved_at = sorted({point.bits for arm in arms for point in arm.curve if point.saving})
    layouts: dict[str, tuple[str, Layout[ArmSummary]]] = {
        "quality": (
            "Quality as served, averaged over time"
            if timed
            else f"Quality on {dataset.tested_on} samples",
            [
                ("Payload", "bits", lambda arm: arm.payload),
                (metric.name, metric.unit, level("nmse_db")),
                ("Gain", "dB", lambda arm: _margin(arm.gain)),
                ("NMSE_ER", "dB", lambda arm: number(arm.nmse_er_db)),
                ("rho", "", lambda arm: number(arm.rho, digits=3)),
                ("GGAP", "dB", lambda arm: number(arm.ggap_db)),
                ("Worst UE", metric.unit, lambda a: metric.cell(metric.of(a, "worst_ue_nmse_db"))),
            ],
        ),
        "domains": (
            f"{metric.name} by domain",
            [domain(name) for name in dataset.domains if len(dataset.domains) > 1],
        ),
        "ues": (
            f"{metric.name} over the UEs",
            [
                (
                    "Median",
                    "dB",
                    lambda arm: number(arm.ue_spread.median_db if arm.ue_spread else None),
                ),
                ("5th percentile", metric.unit, level("p5_ue_nmse_db")),
            ]
            if dataset.ues > 1
            else [],
        ),
        "source": (
            "On the source domain, CDL",
            [
                ("NMSE", "dB", lambda arm: number(arm.source_nmse_db)),
                ("Forgetting", "dB", lambda arm: number(arm.source_forgetting_db)),
                ("OF1", "%", lambda arm: percent(arm.source_of1)),
                ("CF1", "%", lambda arm: percent(arm.source_cf1)),
            ],
        ),
        "cost": (
            "Traffic of all UEs, and time",
            [
                ("Adaptations" if timed else "Rounds", "", _effort),
                ("Uplink", "", lambda arm: _size(arm.uplink_bytes) or "0"),
                ("Downlink", "", lambda arm: _size(arm.downlink_bytes) or "0"),
                ("Feedback", "", lambda arm: _size(arm.feedback_bytes)),
                ("Monitoring", "", lambda arm: _size(arm.monitor_bytes)),
                ("Time", "s", lambda arm: number(arm.seconds, digits=1)),
            ],
        ),
        "curve": (
            f"{metric.axis.replace(',', ' in')} against bits",
            [at(bits, lambda point: metric.cell(metric.of(point))) for bits in payloads],
        ),
        "savings": (
            f"Bits saved at equal {metric.name}, against {' or '.join(references)}",
            [at(bits, lambda point: _saving(point.saving)) for bits in saved_at],
        ),
    }
    rows = [(Row(arm.arm, arm.arm), arm) for arm in arms]
    built = {key: table(title, layout, rows) for key, (title, layout) in layouts.items()}
    standard: Layout[dict[int, str | None]] = [
        (f"{bits:,}", "bits", itemgetter(bits)) for bits in dataset.etype2_sgcs
    ]
    levels = {bits: metric.cell(sgcs) for bits, sgcs in dataset.etype2_sgcs.items()}
    title = f"SGCS of {ETYPE2} on the same samples"
    built["etype2"] = table(title, standard, [(Row(ETYPE2, None), levels)], "")
    built = {"quality": built["quality"]} | timeline_tables(arms, metric) | built
    built |= breakdown_tables(arms, metric)
    return {key: one for key, one in built.items() if one.columns}


def _margin(margin: Margin | None) -> str | None:
    return number(margin.mean_db, margin.ci95_db) if margin else None


def _effort(arm: ArmSummary) -> str:
    if arm.adaptations is None:
        return str(max((point.round for point in arm.rounds), default=0))
    return f"{arm.adaptations:,.1f}".removesuffix(".0")


def _size(count: int) -> str | None:
    return decimal(count) if count else None


def _saving(saving: Saving | None) -> str | None:
    if saving is None:
        return None
    if saving.share <= -1:
        return f"{'>' * (saving.bound == 'at most')}{1 - saving.share:.1f}x bits"
    return {"at least": ">", "at most": "<", None: ""}[saving.bound] + f"{saving.share:z.0%}"
