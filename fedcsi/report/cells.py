"""A table of text, and how its figures are written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

MISSING = "-"

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """A row's label, and the arm that it belongs to, if any."""

    label: str
    arm: str | None


@dataclass(frozen=True)
class Column:
    """A heading over a unit, and one cell for each row."""

    heading: str
    unit: str
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """No row or column is empty."""

    title: str
    #: The heading of the rows' labels.
    corner: str
    rows: list[Row]
    columns: list[Column]
    #: Paragraphs that explain it.
    notes: Sequence[str] = ()


#: A column's heading and unit, and how to write its cell for a row's item.
Layout = list[tuple[str, str, Callable[[T], str | None]]]


def table(
    title: str, layout: Layout[T], items: Sequence[tuple[Row, T]], corner: str = "Arm"
) -> Table:
    """Return the rows and the columns that have something to show."""
    shown = [(row, item) for row, item in items if any(cell(item) for _, _, cell in layout)]
    columns = [
        Column(heading, unit, [cell(item) or MISSING for _, item in shown])
        for heading, unit, cell in layout
        if any(cell(item) for _, item in shown)
    ]
    return Table(title, corner, [row for row, _ in shown], columns)


def number(value: float | None, noise: float | None = None, digits: int = 2) -> str | None:
    """Write a figure, with its interval if it has one."""
    if value is None:
        return None
    return f"{value:z.{digits}f}" + ("" if noise is None else f" ±{noise:.{digits}f}")


def percent(share: float | None) -> str | None:
    """Write a share from 0 to 1 in per cent, without the sign."""
    return None if share is None else number(100 * share, digits=1)


def kilobytes(count: float) -> str:
    """Write bytes in kB, without the unit."""
    return f"{count / 1000:,.1f}" if count else "0"


def printable(text: str) -> str:
    """Return `text` with a space for each control character."""
    return "".join(char if char.isprintable() else " " for char in text)
