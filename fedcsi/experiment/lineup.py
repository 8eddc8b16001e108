"""What a config lines up: its arms at each compression ratio, and the models that it trains."""

from collections.abc import Iterator
from typing import Any

from fedcsi.config import ARM_SECTIONS, Arm, RunConfig
from fedcsi.errors import InputError
from fedcsi.experiment.configs import load_config
from fedcsi.validation import validate

RATIO = "{ratio}"


def arms_of(config: RunConfig) -> list[Arm]:
    """Return the arms, each with its model; those that name {ratio} come once for each ratio."""
    arms = []
    for arm in config.methods:
        names = model_names(config, arm)
        if not any(RATIO in name for name in names):
            arms.append(arm)
            continue
        for ratio in config.ratios:
            label = arm.label and arm.label + f" 1/{ratio}" * (len(config.ratios) > 1)
            models = [name.replace(RATIO, str(ratio)) for name in names]
            arms.append(arm.model_copy(update={"label": label, "model": models}))
    return arms


def arm_config(config: RunConfig, arm: Arm) -> RunConfig:
    """Return the config with the keys that an arm sets."""
    for key in arm.set:
        if key.partition(".")[0] not in ARM_SECTIONS:
            raise InputError(f"a method can set keys of {', '.join(ARM_SECTIONS)}, not {key!r}")
    dotted: dict[str, object] = {}
    for key, value in arm.set.items():
        inner = value.items() if isinstance(value, dict) else None
        dotted |= {f"{key}.{name}": item for name, item in inner} if inner else {key: value}
    return validate(RunConfig, load_config(config.model_dump(), dotted))


def model_names(config: RunConfig, arm: Arm) -> list[str]:
    """Return the models that an arm starts from: one, or one for each group."""
    return [arm.model] if isinstance(arm.model, str) else arm.model or [config.model]


def used_models(config: RunConfig) -> list[str]:
    """Return the distinct models of all arms."""
    return list(dict.fromkeys(name for arm in arms_of(config) for name in model_names(config, arm)))


def recipes(config: RunConfig) -> dict[str, dict[str, Any]]:
    """Return the whole training config of each model under `train` that an arm uses."""
    used = used_models(config)
    return {name: values for name, values in _recipes(config) if name in used}


def _recipes(config: RunConfig) -> Iterator[tuple[str, dict[str, Any]]]:
    for pattern, own in config.train.items():
        for ratio in config.ratios if RATIO in pattern else [None]:
            name = pattern.replace(RATIO, str(ratio))
            values = load_config({"trainer": "neural", **config.training}, own)
            sized = {"network.ratio": ratio} if ratio else {}
            yield name, load_config(values, {"name": name, **sized})
