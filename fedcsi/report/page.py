"""The report as one HTML page that needs no other file and runs no script."""

import io
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from ruamel.yaml import YAML

from fedcsi.records import Example
from fedcsi.report import charts, timeline_chart
from fedcsi.report.assemble import Gallery, Pictures
from fedcsi.report.breakdown_tables import sum_rate_curves
from fedcsi.report.breakdowns import CategoryMaps
from fedcsi.report.charts import Axis, Line, Point
from fedcsi.report.metric import METRICS, Metric
from fedcsi.report.roles import DIRECT_TRANSFER, DOMAIN_ADAPTATION, ETYPE2, FROZEN
from fedcsi.report.summary import ArmSummary, Dataset, Summary
from fedcsi.report.tables import describe, line_up, tables

_IDEAL_COLOUR = "#000000"
_MAX_EXAMPLES = 3


def template(name: str) -> Template:
    """Return a page's template, in which users' text is escaped."""
    environment = Environment(
        loader=PackageLoader("fedcsi.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["yaml"] = _to_yaml
    return environment.get_template(name)


def to_html(summary: Summary, gallery: Gallery) -> str:
    """Return the page."""
    return template("page.html").render(
        summary=summary,
        title=", ".join(dict.fromkeys(run.name for run in summary.runs)),
        sections=[_section(summary, d, gallery[d.dataset]) for d in summary.datasets],
        max_groups=timeline_chart.MAX_GROUPS,
        range_db=charts.RANGE_DB,
    )


def _to_yaml(value: Any) -> str:
    text = io.StringIO()
    YAML().dump(value, text)
    return text.getvalue()


def _section(summary: Summary, dataset: Dataset, pictures: Pictures) -> dict[str, Any]:
    arms = summary.arms_of(dataset)
    colours, metric = charts.colours(arm.arm for arm in arms), METRICS[dataset.metric]
    overall = next(verdict for verdict in summary.verdicts if verdict.dataset == dataset.dataset)

    def line(arm: ArmSummary, points: dict[int, float | None]) -> Line:
        known: dict[float, float] = {x: y for x, y in points.items() if y is not None}
        return Line(arm.arm, colours[arm.arm], arm.method == FROZEN, known)

    by_round = {}
    for model in dict.fromkeys(arm.model for arm in arms):
        own = [arm for arm in arms if arm.model == model]
        lines = [
            line(a, {p.round: metric.of(p, "validation_nmse_db") for p in a.rounds}) for a in own
        ]
        if chart := _chart(lines, f"Validation {metric.axis}", "round"):
            by_round[model] = chart
    rates = [line(arm, {point.bits: metric.of(point) for point in arm.curve}) for arm in arms]
    rates.append(Line(ETYPE2, _IDEAL_COLOUR, True, dict(dataset.etype2_sgcs.items())))
    return {
        "dataset": dataset,
        "metric": metric,
        "description": describe(dataset),
        "line_up": line_up(arms),
        "winner": overall.winner if overall.equal_payloads else None,
        "colours": colours,
        "tables": tables(dataset, arms),
        "timeline": timeline_chart.for_page(arms) if dataset.timeline_rounds else None,
        "groups": max((len(arm.tasks) for arm in arms), default=0),
        "by_traffic": _traffic(arms, colours, metric),
        "equal_payloads": overall.equal_payloads,
        "by_round": by_round,
        "overshoots": any(_overshoots(arm, metric) for arm in arms),
        "by_bits": _chart(rates, f"{dataset.tested_on.capitalize()} {metric.axis}", "bits"),
        "by_snr": _sum_rates(arms, colours),
        "boxes": _boxes(arms) if dataset.ues > 1 else [],
        "pictures": _pictures(pictures.examples),
        "category_maps": _category_maps(pictures.category_maps),
    }


def _chart(lines: list[Line], measure: str, axis: Axis) -> dict[str, Any] | None:
    """Return a picture with its legend, unless there is only one point on its axis."""
    if len({x for line in lines for x in line.points}) < 2:
        return None
    drawn = [line for line in lines if line.points]
    return {"image": charts.plot(drawn, measure, axis), "lines": drawn, "points": []}


def _overshoots(arm: ArmSummary, metric: Metric) -> bool:
    """Whether a network on fixed shards was worse than its start before its last round."""
    network = arm.size or arm.method in DIRECT_TRANSFER | DOMAIN_ADAPTATION
    if arm.events or not network:
        return False
    levels = [metric.of(point, "validation_nmse_db") for point in arm.rounds[:-1]]
    known = [level for level in levels if level is not None]
    return any(metric.is_worse(level, known[0]) for level in known)


def _traffic(arms: Sequence[ArmSummary], colours: dict[str, str], metric: Metric) -> dict[str, Any]:
    """Return a chart for each direction in which one of several arms sent something."""
    found = {}
    for direction, key in (("Uplink", "uplink_bytes"), ("Downlink", "downlink_bytes")):
        points = [
            Point(arm.arm, colours[arm.arm], getattr(arm, key), metric.of(arm), metric.noise(arm))
            for arm in arms
            if metric.of(arm) is not None
        ]
        if len(points) > 1 and any(point.traffic_bytes for point in points):
            image = charts.against_traffic(points, direction, metric.axis)
            found[direction] = {"image": image, "lines": [], "points": points}
    return found


def _sum_rates(arms: Sequence[ArmSummary], colours: dict[str, str]) -> dict[int, Any]:
    """Return a chart for each number of UEs served at once. Only the ideal is dashed."""
    found = {}
    for users, curves in sum_rate_curves(arms).items():
        lines = [
            Line(row.label, colours[row.arm] if row.arm else _IDEAL_COLOUR, not row.arm, rates)
            for row, rates in curves
        ]
        found[users] = _chart(lines, "Sum rate, bit/s/Hz", "snr")
    return found


def _boxes(arms: Sequence[ArmSummary]) -> list[dict[str, Any]]:
    """Place each arm's five quantiles on one scale, in per cent."""
    levels = {arm.arm: [db for _, db in arm.ue_spread] for arm in arms if arm.ue_spread}
    low = min((five[0] for five in levels.values()), default=0)
    span = max((five[-1] - low for five in levels.values()), default=0) or 1
    return [
        {"name": name, "db": five, "at": [round(100 * (db - low) / span, 2) for db in five]}
        for name, five in levels.items()
    ]


def _pictures(examples: dict[str, list[Example]]) -> list[dict[str, Any]]:
    """Return the first true samples, each with the reconstructions of that very sample."""
    samples: list[list[list[float]]] = []
    for example in itertools.chain(*examples.values()):
        if example.true not in samples and len(samples) < _MAX_EXAMPLES:
            samples.append(example.true)
    return [
        {
            "true": charts.heatmap(true, np.max(true)),
            "decoded": {
                name: charts.heatmap(example.decoded, np.max(true))
                for name, own in examples.items()
                for example in own
                if example.true == true
            },
        }
        for true in samples
    ]


def _category_maps(maps: dict[str, CategoryMaps]) -> dict[str, Any] | None:
    """Draw every arm's maps on one scale. f_DMB is a power, and a heat map takes magnitudes."""
    if not maps:
        return None
    peak = max(float(np.max(power)) for own in maps.values() for power in own.values())
    images = {
        name: {profile: charts.heatmap(np.sqrt(power), peak**0.5) for profile, power in own.items()}
        for name, own in maps.items()
    }
    return {"peak": peak, "scale": charts.colour_scale(), "images": images}
