"""A sweep's report as one HTML page that needs no other file and runs no script."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fedcsi.experiment.sweep.record import describe
from fedcsi.report import charts
from fedcsi.report.page import template
from fedcsi.report.sweep import plots, text
from fedcsi.report.sweep.summary import Mean, SweepSummary

#: An axis is also plotted at each setting of the others, if these are no more than this.
_MAX_SLICES = 12


def to_html(summary: SweepSummary) -> str:
    """Return the page."""
    colours = charts.colours(row.arm for row in summary.points)
    return template("sweep.html").render(
        summary=summary,
        heading=text.heading(summary),
        legend=text.legend(summary),
        describe=describe,
        config=summary.config | {"seeds": summary.seeds, "sweep": summary.axes},
        colours=colours,
        sections=[_section(summary, axis, colours) for axis in text.moving(summary)],
        points=text.points_table(summary),
    )


def _section(summary: SweepSummary, axis: str, colours: dict[str, str]) -> dict[str, Any]:
    def drawn(title: str, rows: Sequence[Mean], measure: str) -> list[dict[str, Any]]:
        if not (rows := plots.shown(rows, measure)):
            return []
        image = plots.picture(rows, axis, summary.axes[axis], measure, colours)
        return [{"title": title, "image": image, "arms": list(dict.fromkeys(r.arm for r in rows))}]

    others = [other for other in text.moving(summary) if other != axis]
    slices: dict[str, list[Mean]] = defaultdict(list)
    for row in summary.points if others else []:
        slices[describe({other: row.point[other] for other in others})].append(row)
    quality = "sgcs" if plots.shown(summary.points, "sgcs") else "nmse_db"
    along = summary.along[axis]
    return {
        "table": text.along_table(summary, axis),
        "charts": [c for name, title in plots.PLOTTED.items() for c in drawn(title, along, name)],
        "slices": [
            chart
            for held, rows in (slices.items() if len(slices) <= _MAX_SLICES else [])
            for chart in drawn(f"At {held}", rows, quality)
        ],
    }
