"""Tables of numbers as text: CSV, as NumPy, MATLAB, pandas and spreadsheets write it."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedcsi.data.dataset import check_memory
from fedcsi.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".dat")

_MAX_LINE = 2**26  # characters
_MAX_TITLE_LINES = 100
# A spreadsheet's errors, such as #DIV/0! and #N/A, are cells.
_COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")
_UNIT = re.compile(r"[ijIJ](?=\)?$)")
_SPACED_SIGN = re.compile(r" *([-+]) *")


def read_table(path: Path) -> np.ndarray:
    """Return `[row, column]`, real or complex, without titles, a header and row numbers."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    content, dtype, width, header = bytearray(), np.dtype(float), 0, []
    with path.open(encoding=encoding, errors="replace") as file:
        for line, cells, comma in _rows(iter(lambda: file.readline(_MAX_LINE), "")):
            if not width and _is_heading(cells, comma):
                if line > _MAX_TITLE_LINES:
                    break
                header = cells
                continue
            row = _numbers(cells, comma, f"{path}, line {line}")
            if len(row) != (width := width or len(row)):
                raise InputError(
                    f"{path}, line {line} has {len(row)} values, and the lines above have {width}"
                    + "; is the file truncated?" * (len(row) < width)
                )
            if row.dtype.kind == "c" and dtype.kind != "c":
                content, dtype = bytearray(np.frombuffer(content).astype(complex)), row.dtype
            content += row.astype(dtype, copy=False).tobytes()
            check_memory(str(path), len(content))
    if not width:
        raise InputError(f"{path} has no lines of numbers")
    table = np.frombuffer(content, dtype).reshape(-1, width)
    if not header and len(table) > 1 and _counts(table[0], beside=table[1]):
        table = table[1:]  # pandas numbers the columns
    numbered = header[:1] == [""] and len(header) == width
    return table[:, 1:] if numbered or _counts(table[:, 0], beside=table[:, -1]) else table


def _is_heading(cells: list[str], comma: bool) -> bool:
    """Tell a title or a header from a line of numbers, even from one that has a bad cell."""
    values = [_number(cell, comma) for cell in cells]
    if 2 * values.count(None) > len(values):
        return True
    return values[0] is None and values[1:] in ([*range(len(cells) - 1)], [*range(1, len(cells))])


def _rows(lines: Iterator[str]) -> Iterator[tuple[int, list[str], bool]]:
    """Yield each line's number, its cells, and whether a comma in them is a decimal mark."""
    for number, line in enumerate(lines, start=1):
        delimiter = next((mark for mark in ";\t," if mark in line), None)
        if delimiter is None:
            cells = line.split()
        elif '"' in line:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            cells = line.split(delimiter)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not _COMMENT.match(line):
            yield number, cells, delimiter != ","


def _numbers(cells: list[str], comma: bool, where: str) -> np.ndarray:
    try:
        return np.array(cells, float)
    except ValueError:
        values = [_number(cell, comma) for cell in cells]
    if None in values:
        cell = cells[column := values.index(None)].strip()
        raise InputError(f"{where}, column {column + 1}: {cell!r:.40} is not a number")
    return np.array(values)


def _number(cell: str, comma: bool) -> complex | None:
    """Read 1.5, 1+2i or (1+2j). Not (1.5), which a spreadsheet writes for a negative number."""
    text, units = _UNIT.subn("j", _SPACED_SIGN.sub(r"\1", cell.strip().replace("−", "-")))
    text = text.replace("+-", "-").replace(",", "." if comma else ",")
    try:
        return complex(text) if units else float(text)
    except ValueError:
        return None


def _counts(values: np.ndarray, beside: np.ndarray) -> bool:
    """Tell whether `values` are 0, 1, 2, ... or 1, 2, 3, ..., beside values that are not whole."""
    counting = len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(counting and (beside != beside.round()).any())
