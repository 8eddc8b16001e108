"""The report on stdout. Text folds and wide tables split, so nothing is cropped."""

from collections.abc import Iterator, Mapping

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from fedcsi.report.cells import Column, Table, printable
from fedcsi.report.summary import Summary
from fedcsi.report.tables import describe, line_up, tables

_MIN_WIDTH = 50
#: Longer headings fold, and so do longer labels unless the table has room to spare.
_LABEL_WIDTH = 24
_GAP = 2


class Screen(Console):
    """Stdout, for a user's text."""

    def plain(self, text: str, style: str = "") -> Text:
        """Return `text` without markup, control characters or what the encoding lacks."""
        return Text(printable(text).encode(self.encoding, "replace").decode(self.encoding), style)

    def define(self, names: Mapping[str, str]) -> None:
        """Print each name beside what it stands for."""
        grid = Grid.grid(padding=(0, _GAP))
        for name, meaning in names.items():
            grid.add_row(self.plain(name, "bold"), self.plain(meaning))
        self.print("", grid)


def empty_grid() -> Grid:
    """Return a table in the style of all reports."""
    return Grid(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)


def show(summary: Summary) -> None:
    """Print the verdicts, the notes, what the names stand for, and then the tables."""
    console = Screen(highlight=False)
    console.width = max(console.width, _MIN_WIDTH)
    plain = console.plain
    several = len(summary.datasets) > 1
    for verdict in summary.verdicts:
        where = f"Data set {verdict.dataset}: " if several else ""
        console.print(plain(where + verdict.text, "bold" if verdict.scope == "overall" else ""))
    for note in summary.notes:
        console.print(plain(note, "yellow"))
    console.define(summary.names)
    for dataset in summary.datasets:
        where = f"Data set {dataset.dataset} ({', '.join(dataset.folders)})" if several else "Data"
        console.print(Text("\n") + plain(f"{where}: {describe(dataset)}", "bold"))
        arms = summary.arms_of(dataset)
        console.print(plain(line_up(arms)))
        for table in tables(dataset, arms).values():
            labels = [row.label for row in table.rows]
            spare = console.width - sum(_width(column) + _GAP for column in table.columns)
            names = min(max(map(cell_len, [table.corner, *labels])), max(spare, _LABEL_WIDTH))
            for part, columns in enumerate(_fitting(table, console.width - names)):
                console.print(Text("\n") + plain(table.title + ", continued" * (part > 0), "bold"))
                grid = empty_grid()
                grid.add_column(table.corner, overflow="fold", width=names)
                for column in columns:
                    heading = plain(column.heading)
                    if any(other.unit for other in columns):
                        heading += Text(f"\n{column.unit}")
                    grid.add_column(heading, justify="right", overflow="fold", width=_width(column))
                for row in zip(labels, *(column.cells for column in columns), strict=True):
                    grid.add_row(*map(plain, row))
                console.print(grid)
            for note in table.notes:
                console.print(plain(note, "dim"))


def _width(column: Column) -> int:
    return min(max(map(cell_len, [column.heading, column.unit, *column.cells])), _LABEL_WIDTH)


def _fitting(table: Table, room: int) -> Iterator[list[Column]]:
    """Deal the columns, in order, into groups no wider than `room`."""
    group: list[Column] = []
    for column in table.columns:
        if group and sum(_width(c) + _GAP for c in [*group, column]) > room:
            yield group
            group = []
        group.append(column)
    yield group
