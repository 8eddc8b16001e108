"""What in a run record decides its samples, and what decides an arm's result.

Every other key of a config only says what to run or to measure. A key that is newer than a record
counts as its default, or as what was done before it existed.
"""

from collections.abc import Iterator
from typing import Any

from fedcsi import federation, models
from fedcsi.config import ARM_SECTIONS, Group, RunConfig
from fedcsi.records import NO_CODE, OWN_CODE, RunRecord, Trial
from fedcsi.report.roles import FROZEN

_BUILT_IN = {
    name
    for parts in (federation.METHODS, federation.AGGREGATORS, models.ENCODERS)
    for name, entry in parts.items()
    if str(entry).startswith("fedcsi.")
}
_DEFAULTS = RunConfig().model_dump(mode="json")
#: The keys of a group that decide its UEs' samples.
_GROUP_DATA = Group.model_fields.keys() - {"bits", "encoder", "task"}
#: What only training reads.
_TRAINING = (
    *("federation.", "local.", "da."),
    *("online.policy", "online.period", "online.settle_db", "online.archive"),
)
#: How a run went whose record lacks these keys.
_UNSTATED = {"federation.update_bits": 32, "federation.screen": False, "federation.vote": False}
#: Starts the keys of the encoders and tasks that an arm's groups name.
ENCODERS = "groups."


def groups(record: RunRecord) -> list[dict[str, Any]]:
    """Return the settings of each group, or of the one that the top level describes."""
    return [_DEFAULTS | group for group in record.config.get("groups") or [record.config]]


def data_settings(record: RunRecord) -> dict[str, Any]:
    """Return what decides the UEs' samples, by dotted key, with a digest in place of a file."""
    deciding = {
        "groups": [{key: group[key] for key in _GROUP_DATA} for group in groups(record)],
        "validation": (_DEFAULTS | record.config)["validation"],
    }
    return {
        key: record.inputs.get(str(value), value) if key.endswith("file") else value
        for key, value in _flatten(deciding).items()
    }


def conditions(record: RunRecord) -> list[Any]:
    """Return what the UEs go through, which a digest of their samples need not show."""
    if not any(group["timeline"] or group["fault"] for group in groups(record)):
        return []
    own = [
        [group[key] for key in ("ues", "join", "leave", "fault")]
        + [phase | {"data": None} for phase in group["timeline"]]
        for group in groups(record)
    ]
    return [_DEFAULTS["stream"] | record.config.get("stream", {}), *own]


def arm_settings(record: RunRecord) -> Iterator[tuple[Trial, str, dict[str, Any]]]:
    """Yield each trial, its model as the config named it, and its settings by dotted key.

    The key "model" holds a digest. Format 1 keeps none of this in its trials, but there they first
    name their arms in the order of `methods`.
    """
    names = dict.fromkeys(trial.arm for trial in record.trials)
    listed = record.config.get("methods")
    entries = dict(zip(names, listed if isinstance(listed, list) else [], strict=False))
    for trial in record.trials:
        entry = _flatten(entries.get(trial.arm, {}))
        if trial.settings is None:
            own = _sections(record.config)
            own |= {k.removeprefix("set."): v for k, v in entry.items() if k.startswith("set.")}
        else:
            own = _sections(trial.settings) | _encoders(trial.settings.get("encoders", []))
        origin = trial.origin or str(entry.get("model") or record.config.get("model"))
        settings = {
            key: value
            for key, value in (_sections(_DEFAULTS) | _UNSTATED | own).items()
            if not (trial.method == FROZEN and key.startswith(_TRAINING))
            if trial.monitoring or not key.startswith("online.")
        }
        digest = trial.fingerprint or record.inputs.get(origin, origin)
        code = {OWN_CODE: record.environment.get(OWN_CODE, NO_CODE)}
        yield trial, origin, settings | {"model": digest} | (code if _has_own(trial, own) else {})


def _has_own(trial: Trial, settings: dict[str, Any]) -> bool:
    """Tell whether an arm names a part that does not come with fedcsi."""
    named = {trial.method, settings.get("federation.aggregator")} - {None}
    named |= {value for key, value in settings.items() if key.endswith(".encoder")}
    return not named <= _BUILT_IN


def _sections(config: dict[str, Any]) -> dict[str, Any]:
    return _flatten({name: config.get(name, {}) for name in ARM_SECTIONS})


def _encoders(pairs: list[list[Any]]) -> dict[str, Any]:
    """Return what the groups name of `[encoder, task]`, under the config's keys."""
    return {
        f"{ENCODERS}{number}.{key}": value
        for number, pair in enumerate(pairs)
        for key, value in zip(("encoder", "task"), pair, strict=False)
        if value is not None
    }


def _flatten(value: Any, key: str = "") -> dict[str, Any]:
    """Return the leaves of nested dictionaries and lists by dotted key."""
    if not isinstance(value, dict | list):
        return {key.removeprefix("."): value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, inner in items for k, v in _flatten(inner, f"{key}.{name}").items()}
