"""Pictures, as data URIs. They hold no user's text: the page sets names and legends itself."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps, image, style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

#: The dynamic range of a channel picture, below the true sample's peak.
RANGE_DB = 35

_INK, _RULE = "#3d4656", "#e3e7ed"
_STYLE = {
    "axes.edgecolor": _RULE,
    "axes.grid": True,
    "axes.labelcolor": _INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 11,
    "grid.color": _RULE,
    "svg.hashsalt": "fedcsi",
    "xtick.color": _RULE,
    "xtick.labelcolor": _INK,
    "ytick.color": _RULE,
    "ytick.labelcolor": _INK,
}


@dataclass(frozen=True)
class Line:
    """An arm's NMSE in dB by round or by payload."""

    name: str
    colour: str
    dashed: bool
    points: dict[int, float]


def plot(lines: Sequence[Line], measure: str, by_bits: bool) -> str:
    """Draw `lines` against log bits, or against rounds, where a lone point is a level."""
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(5.2, 3.7) if by_bits else (4.2, 3.2), layout="constrained")
        axes = figure.add_subplot()
        for line in lines:
            x, y = list(line.points), list(line.points.values())
            dashes = "--" if line.dashed else "-"
            if x == [0] and not by_bits:
                axes.axhline(y[0], color=line.colour, linestyle=dashes)
            else:
                marker = "o" if len(x) <= 30 else None
                axes.plot(x, y, color=line.colour, linestyle=dashes, marker=marker, markersize=4)
        if by_bits:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set(xlabel="Bits a report" if by_bits else "Round", ylabel=f"{measure} NMSE, dB")
        content = io.BytesIO()
        figure.savefig(content, format="svg", metadata={"Date": None})
    return _uri("image/svg+xml", content)


def heatmap(magnitudes: list[list[float]], true: list[list[float]]) -> str:
    """Draw `[delay][angle]` magnitudes on the dB scale of `true`, with broadside in the middle."""
    peak = max(float(np.max(true)), 1e-30)
    levels_db = 20 * np.log10(np.maximum(np.fft.fftshift(magnitudes, axes=1) / peak, 1e-9))
    content = io.BytesIO()
    colours = colormaps["magma"]
    image.imsave(content, levels_db, -RANGE_DB, 0, colours, "png", origin="upper")
    return _uri("image/png", content)


def _uri(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
