"""The mistakes that show in a config's names alone, told before any slow library is imported."""

from collections.abc import Iterable
from os.path import exists
from typing import Any

from fedcsi import registry
from fedcsi.adapt.recipes import RECIPES
from fedcsi.adapt.trainers import TRAINERS, UNTRAINED, trainer_values
from fedcsi.codecs.folders import locate
from fedcsi.config import FEDERATED, RunConfig, Source
from fedcsi.data import RULES, SCENARIOS
from fedcsi.errors import InputError, within
from fedcsi.experiment import lineup
from fedcsi.federation import AGGREGATORS, CONTROLS, METHODS
from fedcsi.models import ARCHITECTURES, check_encoder
from fedcsi.validation import validate


def checked_run(values: dict[str, Any], files_here: bool = True) -> RunConfig:
    """Return a run's settings, or raise `InputError`. A deployment's data files are not here."""
    if "trainer" in values:
        raise InputError("this is a training config; give it to `fedcsi train`")
    if "sweep" in values:
        raise InputError("this config has a grid; give it to `fedcsi sweep`")
    config = validate(RunConfig, values)
    recipes = lineup.recipes(config)
    for name in lineup.used_models(config):
        if name not in recipes:
            locate(name)
    for arm in config.methods:
        own = lineup.arm_config(config, arm)
        registry.check(AGGREGATORS, "aggregator", own.federation.aggregator)
        if arm.method:
            registry.check(METHODS, "method", arm.method)
        if arm.control != FEDERATED:
            registry.check(CONTROLS, "control", arm.control)
        if own.duration and own.online.fallback:
            locate(own.online.fallback)
    for group in config.fleet:
        registry.check(RULES, "shard rule", group.shards)
        if group.encoder:
            check_encoder(group.encoder)
        for source in group.sources:
            _check_source(source, files_here)
    for name, recipe in recipes.items():
        with within(f"train.{name}"):
            registry.check(UNTRAINED, "trainer", str(recipe["trainer"]))
            check_training(recipe)
    return config


def check_training(values: dict[str, Any]) -> None:
    """Check the keys and names of a training config. Its trainer checks that they fit together."""
    if "trainer" not in values:
        raise InputError(f"a training config needs the key 'trainer': {', '.join(TRAINERS)}")
    registry.check(TRAINERS, "trainer", str(values["trainer"]))
    if schema := RECIPES.get(str(values["trainer"])):
        validate(schema, trainer_values(values))
        _check_names(values)


def _check_names(node: Any, key: str = "") -> None:
    """Each of these keys means the same in every section, and to every built-in trainer."""
    if isinstance(node, list):
        for item in node:
            _check_names(item, key)
    elif isinstance(node, dict) and key != "settings":
        for inner, value in node.items():
            _check_names(value, inner)
    elif not (isinstance(node, str) and node):
        return
    elif key in ("data", "sources"):
        _check_source(validate(Source, node))
    elif key in ("file", "pairs"):
        _check_files([node])
    elif key == "scenario":
        registry.check(SCENARIOS, key, node)
    elif key == "architecture":
        registry.check(ARCHITECTURES, key, node)
    elif key == "encoder":
        check_encoder(node)


def _check_source(source: Source, files_here: bool = True) -> None:
    if source.scenario:
        registry.check(SCENARIOS, "scenario", source.scenario)
    if files_here:
        _check_files(source.files)


def _check_files(paths: Iterable[str]) -> None:
    for path in paths:
        if not exists(path):  # noqa: PTH110  (Path.exists refuses some text)
            raise InputError(f"{path} does not exist")
