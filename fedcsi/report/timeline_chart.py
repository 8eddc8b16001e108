"""Quality over time: a panel for each group, above a strip of events for each arm.

The drawing holds no user's text. It says where each name belongs, and then the page sets the names
as HTML, or `to_file` writes them into the picture.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fedcsi.records import Stay
from fedcsi.report import charts
from fedcsi.report.cells import printable
from fedcsi.report.metric import METRICS, Metric
from fedcsi.report.summary import ArmSummary, Course

MAX_GROUPS = 12

# Lengths are in inches, from the top left corner.
_WIDTH, _LEFT, _RIGHT, _ROW = 11.0, 0.7, 8.8, 0.25
_FONT_PT = 9.5
#: The mean width of a character.
_CHARACTER = 0.55 * _FONT_PT / 72
#: The model alone is drawn where it lies further than this from what was served.
_APART = {"nmse_db": 0.2, "sgcs": 0.003}
_CHANGE, _BLEND, _STRIP = "#7b8494", "#dde2ea", "#f3f5f8"
_DOTTED: dict[str, Any] = {"linestyle": (0, (1, 1.4)), "linewidth": 1.1, "alpha": 0.75}
#: By key of `Events`: the legend's word, the height within a strip, and the marker.
_MARKS: dict[str, tuple[str, float, dict[str, Any]]] = {
    "promotions": ("Promotion", -0.14, {"marker": "|", "ms": 7, "mew": 1.8}),
    "rollbacks": ("Rollback", -0.14, {"marker": "x", "ms": 4, "mew": 1, "color": "#111827"}),
    "recalls": ("Recall", -0.14, {"marker": "D", "ms": 5, "mfc": "white", "color": "#111827"}),
    "alarms": ("Alarm", 0.26, {"marker": "v", "ms": 5, "mew": 0, "color": "#d7191c"}),
}


@dataclass(frozen=True)
class Name:
    """A user's text: where it starts, the height of its middle, and the room that it has."""

    text: str
    x: float
    y: float
    width: float
    kind: Literal["group", "domain", "arm"]


@dataclass
class _Sheet:
    figure: Figure
    height: float
    rounds: int
    names: list[Name] = field(default_factory=list)

    def axes(self, top: float, height: float) -> Axes:
        bottom = 1 - (top + height) / self.height
        box = (_LEFT / _WIDTH, bottom, (_RIGHT - _LEFT) / _WIDTH, height / self.height)
        axes = self.figure.add_axes(box, xlim=(0.5, self.rounds + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(10, steps=[1, 2, 5, 10], integer=True))
        axes.grid(False, axis="x")
        return axes

    def x(self, round: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (round - 0.5) / self.rounds

    def swatch(self, x: float, y: float, colour: str) -> None:
        xs, ys = [x / _WIDTH, (x + 0.14) / _WIDTH], [1 - y / self.height] * 2
        self.figure.add_artist(Line2D(xs, ys, color=colour, lw=3, solid_capstyle="round"))


def for_page(arms: Sequence[ArmSummary]) -> dict[str, Any]:
    """Return the picture as a data URI, and the names with their places in per cent of it."""
    with charts.styled():
        sheet = _draw(arms)
        image = charts.svg_uri(sheet.figure)
    scale = np.array([_WIDTH, sheet.height, _WIDTH]) / 100
    names = [(name, ([name.x, name.y, name.width] / scale).round(2)) for name in sheet.names]
    return {"image": image, "names": names}


def to_file(arms: Sequence[ArmSummary], suffix: str) -> bytes:
    """Return the picture with its names, as an `.svg` or `.png` file."""
    content = io.BytesIO()
    with charts.styled(), rc_context({"svg.fonttype": "none"}):
        sheet = _draw(arms)
        for name in sheet.names:
            bold = name.kind == "group"
            text, room = printable(name.text), int(name.width / _CHARACTER / (1.12 if bold else 1))
            sheet.figure.text(
                name.x / _WIDTH,
                1 - name.y / sheet.height,
                text if len(text) <= room else text[: max(room - 1, 0)] + "…" * (room > 1),
                va="center_baseline",
                color=charts.INK,
                size=_FONT_PT,
                weight="bold" if bold else "normal",
                parse_math=False,
            )
        sheet.figure.savefig(content, format=suffix[1:], dpi=160, metadata={"Date": None})
    return content.getvalue()


def _draw(arms: Sequence[ArmSummary]) -> _Sheet:
    """Draw arms that share a timeline."""
    colours, tasks = charts.colours(arm.arm for arm in arms), arms[0].tasks[:MAX_GROUPS]
    courses = [
        {arm.arm: one for arm in arms if (one := arm.tasks[k].course)} for k in range(len(tasks))
    ]
    panel = min(max(7.2 / len(tasks), 1.6), 3.4)
    pitch, strips = panel + 2.4 * _ROW, _ROW * len(arms)
    height = 1.6 * _ROW + pitch * len(tasks) + 1.6 * _ROW + strips + 0.55
    timelines = [next(iter(own.values())).stays for own in courses]
    sheet = _Sheet(Figure(figsize=(_WIDTH, height)), height, timelines[0][-1].last_round)
    top = 1.6 * _ROW
    for task, own, stays in zip(tasks, courses, timelines, strict=True):
        title = f"{task.name} · {task.ues:,} UE{'s' * (task.ues != 1)}"
        sheet.names.append(Name(title, _LEFT, top + 0.9 * _ROW, _RIGHT - _LEFT, "group"))
        for stay in stays:
            start, end = sheet.x(stay.first_round - 0.5), sheet.x(stay.last_round + 0.5)
            place = (start + 0.05, top + 1.9 * _ROW, max(end - start - 0.07, 0))
            sheet.names.append(Name(stay.domain, *place, "domain"))
        axes = sheet.axes(top + 2.4 * _ROW, panel)
        _panel(axes, own, colours, METRICS[arms[0].metric])
        _drift(axes, stays, reach=1 + 0.85 * _ROW / panel)
        top += pitch
    _strips(sheet, top, arms, colours, timelines)
    _keys(sheet, arms, colours, timelines)
    return sheet


def _panel(axes: Axes, courses: dict[str, Course], colours: dict[str, str], metric: Metric) -> None:
    for arm, own in courses.items():
        served, model = (np.array(metric.of(own, f), float) for f in ("nmse_db", "model_nmse_db"))
        rounds = np.arange(1, len(served) + 1)
        # A round between two absences has no line to lie on.
        alone = np.isfinite(served) & ~_beside(np.isfinite(served))
        axes.plot(rounds, served, ".-", color=colours[arm], lw=1.3, ms=3, markevery=alone.tolist())
        apart = np.abs(model - served) > _APART[metric.key]
        shown = np.where(apart | _beside(apart), model, np.nan)
        axes.plot(rounds, shown, color=colours[arm], zorder=1.9, **_DOTTED)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.tick_params(labelbottom=False, labelsize=_FONT_PT)
    axes.set_ylabel(metric.axis, size=_FONT_PT)


def _beside(flags: np.ndarray) -> np.ndarray:
    """Return which places have a flagged neighbour."""
    padded = np.pad(flags, 1)
    return np.logical_or(padded[:-2], padded[2:])


def _drift(axes: Axes, stays: Sequence[Stay], reach: float = 1) -> None:
    """Mark each change, up to `reach` times the height of the axes."""
    for stay in stays[1:]:
        start = stay.first_round - 0.5
        if stay.blend:
            end = start + stay.blend
            axes.axvspan(start, end, 0, reach, color=_BLEND, alpha=0.7, lw=0, clip_on=False)
        else:
            axes.axvline(start, 0, reach, color=_CHANGE, lw=0.9, zorder=1.8, clip_on=False)


def _strips(
    sheet: _Sheet,
    top: float,
    arms: Sequence[ArmSummary],
    colours: dict[str, str],
    timelines: list[list[Stay]],
) -> None:
    logs = {arm.arm: arm.events for arm in arms if arm.events}
    seeds = {log.seed for log in logs.values()}
    title = f"events of seed {min(seeds)}" if len(seeds) == 1 else "events of each arm's first seed"
    sheet.names.append(Name(title, _LEFT, top + _ROW, _RIGHT - _LEFT, "group"))
    top += 1.6 * _ROW
    axes = sheet.axes(top, _ROW * len(logs))
    for row, (arm, log) in enumerate(logs.items()):
        axes.axhspan(-row - 0.45, -row + 0.45, color=_STRIP, lw=0, zorder=0)
        for key, (_, lift, marker) in _MARKS.items():
            axes.add_line(_marks(getattr(log, key), lift - row, colours[arm], marker))
        _name_arm(sheet, arm, top + (row + 0.5) * _ROW, colours[arm])
    # A change that only some groups have would mislead here.
    if len({tuple((s.first_round, s.blend) for s in stays) for stays in timelines}) == 1:
        _drift(axes, timelines[0])
    axes.set(ylim=(0.5 - len(logs), 0.5), yticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(labelsize=_FONT_PT)
    axes.set_xlabel("Round", size=_FONT_PT)


def _keys(
    sheet: _Sheet, arms: Sequence[ArmSummary], colours: dict[str, str], timelines: list[list[Stay]]
) -> None:
    """Name the arms beside the first panel, and explain the lines and marks above it."""
    room = math.floor((sheet.height - 0.55) / _ROW - 5.6 - len(arms))
    for row, arm in enumerate(arms if len(arms) <= room else []):  # the strips name them too
        _name_arm(sheet, arm.arm, (4.5 + row) * _ROW, colours[arm.arm])
    changes = [stay for stays in timelines for stay in stays[1:]]
    keys: dict[str, Line2D | Patch] = {
        "As served": Line2D([], [], color=charts.INK, lw=1.3),
        "Model alone": Line2D([], [], color=charts.INK, **_DOTTED),
    }
    if any(not stay.blend for stay in changes):
        keys["Abrupt change"] = Line2D([], [], color=_CHANGE, linestyle="none", marker="|", ms=12)
    if any(stay.blend for stay in changes):
        keys["Blend"] = Patch(color=_BLEND)
    for word, _, marker in _MARKS.values():
        keys[word] = _marks([], 0, charts.INK, marker)
    sheet.figure.legend(
        keys.values(),
        keys,
        loc="center left",
        bbox_to_anchor=(_LEFT / _WIDTH, 1 - _ROW / sheet.height),
        ncols=len(keys),
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.4,
        handlelength=1.6,
        handletextpad=0.5,
        fontsize=_FONT_PT,
        labelcolor=charts.INK,
    )


def _marks(rounds: list[int], y: float, colour: str, marker: dict[str, Any]) -> Line2D:
    """A marker's own colour wins over `colour`."""
    look: dict[str, Any] = {"linestyle": "none", "color": colour, **marker}
    return Line2D(rounds, [y] * len(rounds), **look)


def _name_arm(sheet: _Sheet, arm: str, y: float, colour: str) -> None:
    sheet.swatch(_RIGHT + 0.12, y, colour)
    sheet.names.append(Name(arm, _RIGHT + 0.35, y, _WIDTH - _RIGHT - 0.37, "arm"))
