"""The axes of a sweep, from a config's `sweep` section and from overrides."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from fedcsi import files
from fedcsi.config import Commas, Group, RunConfig
from fedcsi.errors import InputError, within
from fedcsi.experiment.configs import Config, identity, load_config, parse_overrides
from fedcsi.experiment.names import checked_run
from fedcsi.experiment.sweep.record import describe, word
from fedcsi.validation import validate

MAX_CELLS = 10_000
#: Sets `samples` from the number of UEs. Only sweeps have this key.
SHARD = "samples_per_ue"

_SECTION, _LINK = "sweep", "+"
#: Keys in whose values `fedcsi run` gives commas a meaning.
_WITH_COMMAS = {"name", "label"} | {
    key for key, field in RunConfig.model_fields.items() if Commas in field.metadata
}


class Run(NamedTuple):
    """A point of the grid, with its config as written and as checked. Neither has the seeds."""

    point: dict[str, Any]
    values: dict[str, Any]
    config: RunConfig


@dataclass(frozen=True)
class Grid:
    """Every combination of the axes' values, with every seed."""

    name: str
    config: Config
    #: The overrides that hold at every point, and the config with them.
    fixed: dict[str, Any]
    base: dict[str, Any]
    #: An axis named `a+b` has pairs, and moves both keys together.
    axes: dict[str, list[Any]]
    seeds: list[int]

    @property
    def default_folder(self) -> Path:
        """The same for a grid with more values or seeds."""
        digest = identity(self.base, sorted(self.axes))
        return Path("runs", f"{files.slug(self.name) or 'run'}-sweep-{digest[:8]}")

    def points(self) -> Iterator[dict[str, Any]]:
        """Yield each combination, with the last axis changing fastest."""
        for values in itertools.product(*self.axes.values()):
            yield dict(zip(self.axes, values, strict=True))

    def runs(self) -> list[Run]:
        """Return the run of each point, or raise `InputError` for a wrong key or name in any."""
        runs: dict[str, Run] = {}
        for point in self.points():
            with at(point):
                values = self.values_at(point)
                run = Run(point, values, checked_run(values))
            if (first := runs.setdefault(identity(run.config.model_dump()), run)) is not run:
                raise InputError(f"the grid has {describe(first.point)} twice")
        return list(runs.values())

    def values_at(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Return the run config of a point, without seeds."""
        changes = dict(self.fixed)
        for axis, value in point.items():
            changes |= zip(axis.split(_LINK), value if _LINK in axis else [value], strict=True)
        values = _values(self.config, changes)
        values.pop("seeds", None)
        if (shard := values.pop(SHARD, None)) is not None:
            if type(shard) is not int or shard < 1:
                raise InputError(f"{SHARD} must be a whole number from 1 (got {shard!r:.60})")
            fleet = validate(RunConfig, values).fleet
            for own, group in zip(values.get("groups") or [values], fleet, strict=True):
                own["samples"] = shard * group.ues
        return values


def at(point: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Name `point` in an `InputError` from the block."""
    return within(f"at {describe(point)}" if point else "")


def read_grid(config: Config, overrides: Mapping[str, Any]) -> Grid:
    """Return the grid, or raise `InputError`. What an override says of a key beats the config."""
    changes = _plain(overrides)
    fixed: dict[str, Any] = {}
    base = _plain(load_config(config, {key: changes[key] for key in changes.keys() & {"scale"}}))
    if "trainer" in base:
        raise InputError("this is a training config; sweep a run config that has it under `train`")
    axes = _axes(base.pop(_SECTION, None) or {})
    for key, value in changes.items():
        if key.partition(".")[0] == _SECTION:
            given = _axes(load_config({}, {key: value})[_SECTION])
        elif (several := _several(config, fixed, key, value)) is not None:
            given = {key: several}
        elif key == "methods" or not any(key in axis.split(_LINK) for axis in axes):
            axes.pop(key, None)
            fixed[key], given = value, {}
        else:
            given = {key: _listed(key, value) if key == "seeds" else [value]}
        for axis, values in given.items():
            axes |= _narrowed(axes, axis, values)
    if "samples" in changes and SHARD not in changes and SHARD not in axes:
        fixed[SHARD] = None
    elif "samples" in changes and changes.get(SHARD, True):
        raise InputError(f"{SHARD} sets samples; give one of the two")

    base = _values(config, fixed)
    shared = {"name": base.get("name", "run"), "seeds": base.pop("seeds", [0])}
    shared["seeds"] = axes.pop("seeds", shared["seeds"])
    checked = validate(RunConfig, shared)
    count = math.prod(map(len, [*axes.values(), checked.seeds]))
    if count > MAX_CELLS:
        raise InputError(
            f"the grid has {count:,} cells, seeds included; the limit is {MAX_CELLS:,}"
        )
    _check_axes(base, axes)
    return Grid(checked.name, config, fixed, base, axes, checked.seeds)


def _values(config: Config, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` as `fedcsi run` reads it. A whole section goes in before any of its keys."""
    ordered = dict(sorted(changes.items(), key=lambda change: change[0].count(".")))
    values = _plain(load_config(config, ordered))
    values.pop(_SECTION, None)
    return values


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn tuples, ranges, arrays and paths into what JSON has, since cells travel as JSON."""

    def convert(value: Any) -> Any:
        if isinstance(value, range):
            return list(value[: MAX_CELLS + 1])
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(dict(values), default=convert))


def _axes(section: Any, prefix: str = "") -> dict[str, list[Any]]:
    """Return the axes by dotted key, whether `section` has them dotted or nested."""
    if not isinstance(section, dict):
        raise InputError(f"{_SECTION} must hold `key: [value, ...]` lines (got {section!r:.60})")
    axes: dict[str, list[Any]] = {}
    for key, value in section.items():
        name = prefix + "".join(key.split())
        if isinstance(value, dict):
            axes |= _axes(value, f"{name}.")
        else:
            axes[name] = _listed(name, value)
    return axes


def _listed(key: str, value: Any) -> list[Any]:
    if isinstance(value, str) and "," in value and not isfile(value):  # noqa: PTH113
        return _plain(parse_overrides([f"{key}=[{value}]"]))[key]
    return value if isinstance(value, list) else [value]


def _several(config: Config, fixed: dict[str, Any], key: str, value: Any) -> list[Any] | None:
    """Return an override's values if it has several for a key that takes one."""
    name = key.rpartition(".")[2]
    if isinstance(value, str):
        values = [] if name in _WITH_COMMAS else _listed(key, value)
        return values if len(values) > 1 else None
    if not isinstance(value, list):
        return None
    if _LINK in key or key == SHARD or key.startswith("custom."):
        return value
    try:
        RunConfig.model_validate(_values(config, fixed | {key: value}))
    except ValidationError as failure:
        if any(name in error["loc"] and error["input"] == value for error in failure.errors()):
            return value
    return None


def _narrowed(axes: dict[str, list[Any]], key: str, values: list[Any]) -> dict[str, list[Any]]:
    """Return the axis that gives `key` these values. Of a linked axis, they pick rows."""
    linked = next((axis for axis in axes if axis != key and key in axis.split(_LINK)), None)
    if linked is None:
        return {key: values}
    _check_rows(linked, axes[linked])
    place = linked.split(_LINK).index(key)
    for value in values:
        if all(row[place] != value for row in axes[linked]):
            raise InputError(f"the axis {linked} has no row with {key}={word(value)}; set it whole")
    return {linked: [row for row in axes[linked] if row[place] in values]}


def _check_rows(axis: str, rows: list[Any]) -> None:
    width = len(axis.split(_LINK))
    if width > 1 and not all(isinstance(row, list) and len(row) == width for row in rows):
        raise InputError(f"each value of the axis {axis} must be a list of {width}")


def _check_axes(base: dict[str, Any], axes: dict[str, list[Any]]) -> None:
    """Refuse axes that are empty, or that something else would silently overrule."""
    keys = [key for axis in axes for key in axis.split(_LINK)]
    for axis, values in axes.items():
        _check_rows(axis, values)
        if not values:
            raise InputError(f"the axis {axis} has no values")
    for key in keys:
        if key in ("name", "scale", "seeds", "trained_folder"):
            raise InputError(f"{key} cannot be {'linked' if key == 'seeds' else 'an axis'}")
        if keys.count(key) > 1:
            raise InputError(f"{key} is on two axes")
        if key == "samples" and (SHARD in keys or base.get(SHARD)):
            raise InputError(f"{SHARD} sets samples; to sweep samples, set {SHARD}=null")
        section = key.partition(".")[0]
        for listed, shared in (("groups", Group.model_fields), ("methods", ("bits", "model"))):
            items = base.get(listed) if section in shared and listed not in keys else None
            own = [isinstance(i, dict) and i.get(section) for i in _listed(listed, items)]
            if own and all(own):
                raise InputError(
                    f"the axis {key} changes nothing, since each of `{listed}` has its own; "
                    f"sweep {listed}.0.{key}"
                )
