"""A sweep's tables, on the terminal and as CSV."""

import csv
import io
from collections.abc import Sequence

from rich.console import JustifyMethod
from rich.text import Text

from fedcsi.experiment.sweep.record import describe, word
from fedcsi.report import glossary
from fedcsi.report.cells import Layout, Row, Table, kilobytes, number, table
from fedcsi.report.spreadsheet import inert
from fedcsi.report.sweep.summary import MEASURES, Mean, SweepSummary
from fedcsi.report.terminal import Screen, empty_grid

#: The terminal lists at most this many verdicts, notes, failures and points.
_LINES = 48


def heading(summary: SweepSummary) -> str:
    """Return a line such as "5 ues x 2 bits x 3 seeds; 30 of 30 cells finished"."""
    sizes = [f"{len(values)} {axis}" for axis, values in summary.axes.items()]
    sizes.append(f"{len(summary.seeds)} seed{'s' * (len(summary.seeds) != 1)}")
    finished = summary.cells - len(summary.missing)
    return f"{' x '.join(sizes)}; {finished} of {summary.cells} cells finished"


def moving(summary: SweepSummary) -> list[str]:
    """Return the axes that have several values."""
    return [axis for axis, values in summary.axes.items() if len(values) > 1]


def along_table(summary: SweepSummary, axis: str) -> Table:
    """Return each arm at each value of `axis`."""
    others = [other for other in moving(summary) if other != axis]
    title = f"Along {axis}" + f", averaged over {', '.join(others)}" * bool(others)
    return _table(title, axis, [(word(row.point[axis]), row) for row in summary.along[axis]])


def points_table(summary: SweepSummary) -> Table | None:
    """Return each arm at each point, unless one axis says it all."""
    if len(moving(summary)) == 1:
        return None
    rows = [(", ".join(map(word, row.point.values())), row) for row in summary.points]
    return _table("At each point", ", ".join(summary.axes), rows)


def legend(summary: SweepSummary) -> str:
    """Explain the columns of the tables."""
    columns = _table("", "", [("", row) for row in summary.points])
    gains = [(row.arm, row.method, row.mean["gain_db"] is not None) for row in summary.points]
    return " ".join(glossary.legend("quality", columns) + glossary.lacking_gain(gains))


def _table(title: str, corner: str, rows: Sequence[tuple[str, Mean]]) -> Table:
    def noisy(row: Mean, name: str, digits: int = 2) -> str | None:
        return number(row.mean[name], row.ci95[name], digits)

    sent = any(row.mean["uplink_bytes"] for _, row in rows)
    uneven = len({(len(row.by_seed), row.points) for _, row in rows}) > 1
    payloads = len({row.mean["bits"] for _, row in rows}) > 1
    layout: Layout[Mean] = [
        ("Arm", "", lambda row: row.arm),
        ("Cells", "", lambda row: str(len(row.by_seed) * row.points) if uneven else None),
        ("Payload", "bits", lambda row: number(row.mean["bits"], digits=0) if payloads else None),
        ("NMSE", "dB", lambda row: noisy(row, "nmse_db")),
        ("Gain", "dB", lambda row: noisy(row, "gain_db")),
        ("SGCS", "", lambda row: noisy(row, "sgcs", 3)),
        ("rho", "", lambda row: number(row.mean["rho"], digits=3)),
        ("Uplink", "kB", lambda row: kilobytes(row.mean["uplink_bytes"] or 0) if sent else None),
        ("Time", "s", lambda row: number(row.mean["seconds"], digits=1)),
    ]
    return table(title, layout, [(Row(label, row.arm), row) for label, row in rows], corner)


def show(summary: SweepSummary) -> None:
    """Print the verdicts, what is missing, and the tables."""
    console = Screen(highlight=False)
    plain = console.plain
    console.print(plain(f"{summary.name}: {heading(summary)}", "bold"))
    for verdict in summary.verdicts if len(summary.points) <= _LINES else []:
        console.print(plain(f"{describe(verdict.point)}: {verdict.text}".removeprefix(": ")))
    for note in summary.notes[:_LINES]:
        console.print(plain(note, "yellow"))
    for cell in [cell for cell in summary.missing if cell.failure][:_LINES]:
        console.print(plain(f"{describe(cell.point, cell.seed)} failed: {cell.failure}", "red"))
    if summary.names:
        console.define(summary.names)
    tables = [along_table(summary, axis) for axis in moving(summary)]
    if (points := points_table(summary)) and len(points.rows) <= _LINES:
        tables.append(points)
    for one in tables:
        if one.rows:
            console.print(Text("\n") + plain(one.title, "bold"))
            grid = empty_grid()
            grid.add_column(plain(one.corner), overflow="fold")
            for column in one.columns:
                side: JustifyMethod = "left" if column is one.columns[0] else "right"
                grid.add_column(f"{column.heading}\n{column.unit}", justify=side, overflow="fold")
            for row, *cells in zip(one.rows, *(c.cells for c in one.columns), strict=True):
                grid.add_row(plain(row.label), *map(plain, cells))
            console.print(grid)
    console.print(plain(legend(summary), "dim"))
    if len(summary.points) > _LINES:
        console.print("The page, the CSV and the JSON have every point.")


def to_csv(summary: SweepSummary) -> str:
    """Return a row for each arm at each point, at full precision. Undefined figures are empty."""
    text = io.StringIO()
    writer = csv.writer(text)
    names = [column for name in MEASURES for column in (name, f"{name}_ci95")]
    axes = [f"sweep.{axis}" if axis in names else axis for axis in summary.axes]
    writer.writerow(map(inert, [*axes, "arm", "method", "seeds", *names]))
    for row in summary.points:
        values = [v if isinstance(v, int | float) else word(v) for v in row.point.values()]
        figures = [part[name] for name in MEASURES for part in (row.mean, row.ci95)]
        writer.writerow(map(inert, [*values, row.arm, row.method, len(row.by_seed), *figures]))
    return text.getvalue()
