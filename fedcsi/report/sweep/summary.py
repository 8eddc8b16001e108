"""A sweep's figures. These models are the layout of `fedcsi report --json` on its folder."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from fedcsi.experiment.sweep.record import CELLS, FAILURE, describe, load_sweep, word
from fedcsi.records import RECORD, load_record
from fedcsi.report.assemble import assemble
from fedcsi.report.figures import finite_mean
from fedcsi.report.margins import ci95
from fedcsi.report.notes import MORE_SEEDS
from fedcsi.report.pooling import Loaded
from fedcsi.report.summary import ArmSummary, Verdict

FORMAT_VERSION = 1
MEASURES = (
    *("bits", "nmse_db", "gain_db", "rho", "sgcs", "worst_ue_nmse_db", "source_nmse_db"),
    *("uplink_bytes", "downlink_bytes", "feedback_bytes", "seconds"),
)
#: Cells that differ only on this axis are compared as the arms of one point.
_ARMS = "methods"

Values = dict[str, float | None]


class Mean(BaseModel):
    """One arm's figures over seeds. NMSE is the decibels of a mean, never a mean of decibels."""

    arm: str
    method: str
    #: The value of each axis that is held.
    point: dict[str, Any]
    mean: Values
    #: Half the width of the 95 % t interval over seeds. It needs two.
    ci95: Values
    by_seed: dict[int, Values]
    #: How many points of the grid each seed's figures are the mean of.
    points: int = 1


class PointVerdict(Verdict):
    """The best arm at a point."""

    point: dict[str, Any]


class Missing(BaseModel):
    """A cell without a result."""

    point: dict[str, Any]
    seed: int
    folder: str
    #: None if it has not run to an end.
    failure: str | None


class SweepSummary(BaseModel):
    """The whole report."""

    format_version: int = FORMAT_VERSION
    kind: Literal["sweep"] = "sweep"
    name: str
    config: dict[str, Any]
    axes: dict[str, list[Any]]
    seeds: list[int]
    cells: int
    missing: list[Missing] = []
    notes: list[str] = []
    verdicts: list[PointVerdict] = []
    points: list[Mean] = []
    #: For each axis, each arm at each of its values, averaged over the other axes.
    along: dict[str, list[Mean]] = {}
    #: What each known model, method and control among the arms' names stands for.
    names: dict[str, str] = {}


def summarise(path: Path) -> SweepSummary:
    """Summarise a sweep's finished cells, with one point's records in memory at a time."""
    folder = path.parent if path.is_file() else path
    record = load_sweep(folder)
    axes = {axis: values for axis, values in record.axes.items() if axis != _ARMS}
    summary = SweepSummary(
        name=record.name,
        config=record.config,
        axes=axes,
        seeds=record.seeds,
        cells=len(record.cells),
    )
    groups: dict[str, tuple[dict[str, Any], list[Path]]] = {}
    for cell in record.cells:
        point = {axis: value for axis, value in cell.point.items() if axis in axes}
        own, finished = folder / CELLS / cell.folder, groups.setdefault(word(point), (point, []))[1]
        if (own / RECORD).is_file():
            finished.append(own)
        else:
            why = (own / FAILURE).read_text("utf-8").strip() if (own / FAILURE).is_file() else None
            summary.missing.append(
                Missing(point=cell.point, seed=cell.seed, folder=str(own), failure=why)
            )

    notes: dict[str, list[str]] = defaultdict(list)
    for point, finished in groups.values():
        runs = [Loaded(str(own), load_record(own)) for own in finished]
        if runs:
            whole = assemble(runs)[0]
            summary.verdicts.append(PointVerdict(**dict(whole.verdicts[0]), point=point))
            summary.points += _arms(point, runs)
            summary.names |= whole.names
            for note in whole.notes:
                if not note.startswith(MORE_SEEDS):
                    notes[note].append(describe(point))
    summary.notes = [*_gaps(summary)] + [
        note if len(places) == len(summary.verdicts) else f"At {'; '.join(places)}: {note}"
        for note, places in notes.items()
    ]
    shown = " ".join(["Arm", word(axes), *(row.arm for row in summary.points)])
    summary.names = {name: line for name, line in summary.names.items() if name in shown}
    summary.along = {axis: _along(axis, values, summary.points) for axis, values in axes.items()}
    return summary


def _arms(point: dict[str, Any], runs: Sequence[Loaded]) -> list[Mean]:
    seeds: dict[int, list[Loaded]] = defaultdict(list)
    for run in runs:
        seeds[run.record.trials[0].seed].append(run)
    arms: dict[tuple[str, str], dict[int, Values]] = defaultdict(dict)
    for seed, own in seeds.items():
        for arm in assemble(own)[0].arms:
            arms[arm.arm, arm.method][seed] = _measures(arm)
    return [_over_seeds(*names, point, by_seed) for names, by_seed in arms.items()]


def _measures(arm: ArmSummary) -> Values:
    figures = dict(arm) | {"gain_db": arm.gain.mean_db if arm.gain else None}
    return {name: figures.get(name) for name in MEASURES}


def _along(axis: str, values: list[Any], points: list[Mean]) -> list[Mean]:
    """Average over the other axes. An arm's values stay comparable when cells are missing.

    Only those settings of the other axes count that the arm has at each of its values, and only
    those seeds that have all of them.
    """
    arms: dict[str, dict[str, dict[str, Mean]]] = defaultdict(lambda: defaultdict(dict))
    for row in points:
        others = describe({key: value for key, value in row.point.items() if key != axis})
        arms[row.arm][word(row.point[axis])][others] = row
    common = {arm: set.intersection(*map(set, own.values())) for arm, own in arms.items()}
    means = []
    for value in values:
        for arm, own in arms.items():
            rows = [row for key, row in own.get(word(value), {}).items() if key in common[arm]]
            seeds = [
                s for row in rows[:1] for s in row.by_seed if all(s in r.by_seed for r in rows)
            ]
            if by_seed := {seed: _mean([row.by_seed[seed] for row in rows]) for seed in seeds}:
                means.append(_over_seeds(arm, rows[0].method, {axis: value}, by_seed, len(rows)))
    return means


def _over_seeds(
    arm: str, method: str, point: dict[str, Any], by_seed: dict[int, Values], points: int = 1
) -> Mean:
    return Mean(
        arm=arm,
        method=method,
        point=point,
        mean=_mean(list(by_seed.values())),
        ci95={name: ci95(own[name] for own in by_seed.values()) for name in MEASURES},
        by_seed=by_seed,
        points=points,
    )


def _mean(parts: list[Values]) -> Values:
    """A figure that some parts lack is undefined, since its mean would be of other things."""
    means: Values = dict.fromkeys(MEASURES)
    for name in MEASURES:
        known = [value for part in parts if (value := part[name]) is not None]
        if len(known) == len(parts):
            means[name] = _pooled_db(known) if name.endswith("nmse_db") else finite_mean(known)
    return means


def _pooled_db(levels_db: Iterable[float]) -> float | None:
    error = finite_mean(10 ** (level / 10) for level in levels_db)
    return 10 * math.log10(error) if error else None


def _gaps(summary: SweepSummary) -> Iterable[str]:
    failed = sum(cell.failure is not None for cell in summary.missing)
    if summary.missing:
        yield (
            f"Of {summary.cells} cells, {failed} failed and {len(summary.missing) - failed} have "
            "not finished. The figures leave them out, and the sweep's command runs them."
        )
    if not all(verdict.equal_payloads for verdict in summary.verdicts):
        yield "The arms' payloads differ, so they do not compare like for like."
    if any(row.mean["sgcs"] is not None for row in summary.points):
        yield "On eigenvectors, a gain in dB is that of 1 − SGCS."
    if len(summary.seeds) == 1:
        yield "With one seed there are no intervals; add seeds=0,1,2."
