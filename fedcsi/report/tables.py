"""The tables of one data set as text, for the terminal and the page alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter

from fedcsi.report import glossary
from fedcsi.report.breakdown_tables import breakdown_tables
from fedcsi.report.cells import MISSING, Layout, Row, Table, kilobytes, number, percent, table
from fedcsi.report.metric import METRICS
from fedcsi.report.notes import validation_change
from fedcsi.report.roles import ETYPE2
from fedcsi.report.summary import ArmSummary, Dataset, Margin, RatePoint, Saving
from fedcsi.report.timeline_tables import timeline_tables

_Cell = Callable[[ArmSummary], str | None]
_RANKS = {"best": "Best UE", "median": "Median", "p5": "5th percentile", "worst": "Worst UE"}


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

    def at(bits: int, cell: Callable[[RatePoint], str | None]) -> tuple[str, str, _Cell]:
        return (
            f"{bits:,}",
            "bits",
            lambda a: next((cell(p) for p in a.curve if p.bits == bits), None),
        )

    def domain(name: str) -> tuple[str, str, _Cell]:
        return name, metric.unit, lambda a: metric.cell(metric.of(a, "nmse_db_by_domain").get(name))

    def among_ues(key: str, heading: str) -> tuple[str, str, _Cell]:
        return (
            heading,
            metric.unit,
            lambda a: metric.cell(metric.of(a, "nmse_db_over_ues").get(key)),
        )

    timed, seeds = bool(dataset.timeline_rounds), len(dataset.seeds)
    mixed = len(dataset.domains) > 1
    saved_at = sorted({point.bits for arm in arms for point in arm.curve if point.saving})
    layouts: dict[str, tuple[str, Layout[ArmSummary]]] = {
        "quality": (
            "Quality as served, averaged over time"
            if timed
            else f"Quality on {dataset.tested_on} samples",
            [
                ("Payload", "bits", lambda arm: arm.payload),
                (metric.name, metric.unit, lambda a: metric.cell(metric.of(a), metric.noise(a))),
                ("Gain", "dB", lambda arm: _margin(arm.gain)),
                ("NMSE_ER", "dB", lambda arm: number(arm.nmse_er_db) if mixed else None),
                ("rho", "", lambda arm: number(arm.rho, digits=3)),
                ("GGAP", "dB", lambda arm: number(arm.ggap_db)),
            ],
        ),
        "domains": (
            f"{metric.name} by domain",
            [domain(name) for name in dataset.domains if mixed],
        ),
        "ues": (
            f"{metric.name} over the UEs" + f" of all {seeds} seeds together" * (seeds > 1),
            [among_ues(*rank) for rank in _RANKS.items() if dataset.ues > 1],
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
                ("Uplink", "kB", lambda arm: kilobytes(arm.uplink_bytes)),
                ("Downlink", "kB", lambda arm: kilobytes(arm.downlink_bytes)),
                ("Feedback", "kB", lambda arm: _traffic(arm.feedback_bytes)),
                ("Monitoring", "kB", lambda arm: _traffic(arm.monitor_bytes)),
                ("Time", "s", lambda arm: number(arm.seconds, digits=1)),
            ],
        ),
        "curve": (
            f"{metric.axis.replace(',', ' in')} against bits",
            [at(bits, lambda point: metric.cell(metric.of(point))) for bits in payloads],
        ),
        "savings": (
            f"Bits for equal {metric.name}, as a multiple of a reference's",
            [
                ("Against", "", _references),
                *(at(bits, lambda point: _multiple(point.saving)) for bits in saved_at),
            ],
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
    return {key: _explained(key, one, arms) for key, one in built.items() if one.columns}


def _margin(margin: Margin | None) -> str | None:
    return number(margin.mean_db, margin.ci95_db) if margin else None


def _effort(arm: ArmSummary) -> str:
    if arm.adaptations is None:
        return str(max((point.round for point in arm.rounds), default=0))
    return f"{arm.adaptations:,.1f}".removesuffix(".0")


def _traffic(count: int) -> str | None:
    return kilobytes(count) if count else None


def _references(arm: ArmSummary) -> str | None:
    return " or ".join(dict.fromkeys(p.saving.against for p in arm.curve if p.saving)) or None


def _multiple(saving: Saving | None) -> str | None:
    """The more a reference needs, the smaller the multiple, so a bound turns round."""
    if saving is None:
        return None
    return {"at least": "<", "at most": ">", None: ""}[saving.bound] + f"{1 - saving.share:.2f}x"


def _explained(key: str, one: Table, arms: Sequence[ArmSummary]) -> Table:
    """Return `one` with notes on its columns, and on the cells that lack a plain figure."""
    legend, remarks = glossary.legend(key, one), []
    if key == "quality":
        remarks = glossary.lacking_gain([(arm.arm, arm.method, bool(arm.gain)) for arm in arms])
        remarks += [text for arm in arms for text in validation_change(arm, worse=False)]
    if key == "savings":
        if any(len({p.saving.against for p in arm.curve if p.saving}) > 1 for arm in arms):
            legend.append("Of two references, the one that needs fewer bits counts.")
        cells = [cell for column in one.columns[1:] for cell in column.cells]
        if any(cell.startswith(("<", ">", MISSING)) for cell in cells):
            legend.append("Beyond its measured curve there is only a bound, or no figure.")
    return replace(one, notes=[" ".join(part) for part in (legend, remarks) if part])
