"""A figure along an axis of a sweep, with a line for each arm and its interval over seeds."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, NullLocator

from fedcsi.experiment.sweep.record import word
from fedcsi.report import charts
from fedcsi.report.roles import FROZEN
from fedcsi.report.sweep.summary import Mean

#: What is plotted, with its caption.
PLOTTED = {
    "nmse_db": "NMSE, dB",
    "sgcs": "SGCS",
    "gain_db": "Gain over frozen, dB",
    "uplink_bytes": "Uplink of all UEs",
    "seconds": "Time of the rounds, s",
}

_COSTS = ("uplink_bytes", "seconds")
#: Values that span this ratio get a logarithmic scale.
_WIDE = 8
_MAX_TICKS = 10


def shown(rows: Sequence[Mean], measure: str) -> list[Mean]:
    """Return the rows that have the figure. An arm that does nothing has no cost to plot."""
    known = [row for row in rows if row.mean[measure] is not None]
    return [row for row in known if row.mean[measure] or measure not in _COSTS]


def draw(
    rows: Sequence[Mean], axis: str, values: list[Any], measure: str, colours: Mapping[str, str]
) -> Figure:
    """Draw `shown` rows. Values that are not numbers stand side by side, and are not joined."""
    figure = Figure(figsize=(4.6, 3.3), layout="constrained")
    axes = figure.add_subplot()
    places, numeric = _lay_out(axes, axis, values)
    arms = list(dict.fromkeys(row.arm for row in rows))
    for index, arm in enumerate(arms):
        own = sorted((r for r in rows if r.arm == arm), key=lambda r: places[word(r.point[axis])])
        aside = 0 if numeric else (index - (len(arms) - 1) / 2) * min(0.12, 0.6 / len(arms))
        axes.errorbar(
            [places[word(row.point[axis])] + aside for row in own],
            np.array([row.mean[measure] for row in own], float),
            np.array([None if measure in _COSTS else row.ci95[measure] for row in own], float),
            color=colours[arm],
            linestyle="none" if not numeric else "--" if own[0].method == FROZEN else "-",
            marker="o",
            markersize=4 if numeric else 6,
            elinewidth=1,
            capsize=3,
        )
    if measure in _COSTS:
        if _is_wide([row.mean[measure] or 0 for row in rows], 30):
            axes.set_yscale("log")
            axes.yaxis.set_minor_formatter(NullFormatter())
        else:
            axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(EngFormatter("B") if "bytes" in measure else "{x:g}")
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
    if measure == "gain_db":
        axes.axhline(0, color=charts.INK, linewidth=0.8)
    axes.set_ylabel(PLOTTED[measure])
    return figure


def picture(
    rows: Sequence[Mean], axis: str, values: list[Any], measure: str, colours: Mapping[str, str]
) -> str:
    """Return `draw` as a data URI."""
    with charts.styled():
        return charts.svg_uri(draw(rows, axis, values, measure, colours))


def _lay_out(axes: Axes, axis: str, values: list[Any]) -> tuple[dict[str, float], bool]:
    """Set up the x axis, and return each value's place and whether these are numbers.

    Linked keys are placed by the first of them.
    """
    first = [value[0] for value in values] if "+" in axis else values
    numeric = all(type(value) in (int, float) for value in first) and len(set(first)) == len(first)
    step = -(-len(values) // _MAX_TICKS)
    if numeric:
        places, ticks = first, sorted(first)[::step]
        labels = [f"{tick:g}" for tick in ticks]
        if _is_wide(first, _WIDE) and np.median(first) < (min(first) + max(first)) / 2:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
    else:
        places = list(range(len(values)))
        ticks, width = places[::step], max(5, 42 // len(places[::step]))
        labels = [_label(word(value), width) for value in values[::step]]
        axes.set_xlim(-0.5, len(values) - 0.5)
    axes.set_xticks(ticks, labels, parse_math=False, fontsize=9)
    axes.set_xlabel(_label(axis.partition("+")[0] if numeric else axis, 44), parse_math=False)
    return dict(zip(map(word, values), places, strict=True)), numeric


def _is_wide(values: Sequence[float], ratio: float) -> bool:
    return min(values) > 0 and max(values) >= ratio * min(values)


def _label(text: str, width: int) -> str:
    """Fold the end of a text, where paths differ, in the characters that the font has."""
    text = "".join(c if c.isprintable() and ord(c) < 0x500 else "?" for c in text)
    return textwrap.fill(text if len(text) <= 3 * width else "…" + text[1 - 3 * width :], width)
