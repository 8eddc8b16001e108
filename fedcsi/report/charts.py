"""Pictures, as data URIs. They hold no user's text: the page sets names and legends itself."""

import base64
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib import colormaps, image, style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

#: The dynamic range of a heat map, below its scale's peak.
RANGE_DB = 35

Axis = Literal["round", "bits", "snr"]

_AXES = {"round": "Round", "bits": "Bits a report", "snr": "SNR, dB"}
INK, _RULE = "#3d4656", "#e3e7ed"
_COLOURS = (
    *("#6b7280", "#d55e00", "#56b4e9", "#009e73", "#0047ab"),
    *("#cc79a7", "#8e24aa", "#e69f00", "#7a5230", "#111827", "#8a9a00", "#d81b60"),
)
#: A marker, and how much of one shows around another.
_RADIUS_PT, _RING_PT = 4.0, 3.0
_STYLE = {
    "axes.edgecolor": _RULE,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 11,
    "grid.color": _RULE,
    "svg.hashsalt": "fedcsi",
    "xtick.color": _RULE,
    "xtick.labelcolor": INK,
    "ytick.color": _RULE,
    "ytick.labelcolor": INK,
}


@dataclass(frozen=True)
class Line:
    """An arm's figure by round, by payload or by SNR."""

    name: str
    colour: str
    dashed: bool
    points: dict[float, float]


@dataclass(frozen=True)
class Point:
    """An arm's level, with its interval, for the bytes that it sent."""

    name: str
    colour: str
    traffic_bytes: int
    level: float
    ci95: float | None


def colours(arms: Iterable[str]) -> dict[str, str]:
    """Return each arm's colour, which it has in every picture."""
    return dict(zip(dict.fromkeys(arms), itertools.cycle(_COLOURS)))


def styled() -> AbstractContextManager[None]:
    """Return the context in which a figure is drawn and saved, whatever the user's settings."""
    return style.context(["default", _STYLE])


def svg_uri(figure: Figure) -> str:
    """Return `figure` as a data URI."""
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return _uri("image/svg+xml", content)


def plot(lines: Sequence[Line], measure: str, axis: Axis) -> str:
    """Draw `lines` against log bits, SNR, or rounds, where a lone point is a level."""
    with styled():
        figure = Figure(figsize=(4.2, 3.2) if axis == "round" else (5.2, 3.7), layout="constrained")
        axes = figure.add_subplot()
        for line in lines:
            x, y = list(line.points), list(line.points.values())
            dashes = "--" if line.dashed else "-"
            if x == [0] and axis == "round":
                axes.axhline(y[0], color=line.colour, linestyle=dashes)
            else:
                marker = "o" if len(x) <= 30 else None
                axes.plot(x, y, color=line.colour, linestyle=dashes, marker=marker, markersize=4)
        if axis == "bits":
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set(xlabel=_AXES[axis], ylabel=measure)
        return svg_uri(figure)


def against_traffic(points: Sequence[Point], direction: str, measure: str) -> str:
    """Draw levels against log bytes. Arms that sent nothing stand at a zero of their own.

    Their levels run across the chart, since these are what the traffic has to beat.
    """
    decades = [math.log10(point.traffic_bytes) for point in points if point.traffic_bytes]
    low, high = math.floor(min(decades)), math.floor(max(decades)) + 1
    ticks, gap = range(low, high + 1, math.ceil((high - low) / 5)), (high - low) / 10
    zero = low - 2 * gap
    with styled():
        figure = Figure(figsize=(5.2, 3.7), layout="constrained")
        axes = figure.add_subplot(xlim=(zero - gap, high + gap / 2))
        axes.axvspan(zero - gap, zero + gap, color=_RULE, alpha=0.6, linewidth=0)
        markers = []
        for point in points:
            x = math.log10(point.traffic_bytes) if point.traffic_bytes else zero
            bar = axes.errorbar(x, point.level, point.ci95, fmt="o", mec="w", c=point.colour)
            markers.append(bar.lines[0])
            if not point.traffic_bytes:
                axes.axhline(point.level, color=point.colour, linestyle="--", linewidth=0.8)
        labels = [EngFormatter("B")(10**tick) for tick in ticks]
        axes.set_xticks([zero, *ticks], ["0", *labels])
        axes.set(xlabel=f"{direction} of all UEs, log scale", ylabel=measure)
        figure.draw_without_rendering()
        _nest(markers, 72 / figure.dpi)
        return svg_uri(figure)


def _nest(markers: Sequence[Line2D], points_per_pixel: float) -> None:
    """Put each marker behind the earlier ones, and grow it until it shows beside any in its way."""
    placed: list[tuple[np.ndarray, float]] = []
    for order, marker in enumerate(markers):
        centre = marker.get_transform().transform(marker.get_xydata())[0] * points_per_pixel
        radius = _RADIUS_PT
        for other, reach in sorted(placed, key=lambda item: item[1]):
            if (distance := math.dist(centre, other)) < reach + _RING_PT:
                radius = max(radius, reach + _RING_PT - distance / 2)
        placed.append((centre, radius))
        marker.set(markersize=2 * radius, zorder=3 + len(markers) - order)


def heatmap(magnitudes: ArrayLike, peak: float) -> str:
    """Draw `[delay][angle]` magnitudes in dB below `peak`, with broadside in the middle."""
    shares = np.fft.fftshift(np.asarray(magnitudes, float), axes=1) / max(peak, 1e-30)
    return _coloured(20 * np.log10(np.maximum(shares, 1e-9)))


def colour_scale() -> str:
    """Draw the heat maps' colours, from the bottom of their range on the left to the peak."""
    return _coloured(np.linspace([-RANGE_DB], [0], 128, axis=1))


def _coloured(levels_db: np.ndarray) -> str:
    content = io.BytesIO()
    image.imsave(content, levels_db, -RANGE_DB, 0, colormaps["magma"], "png", origin="upper")
    return _uri("image/png", content)


def _uri(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
