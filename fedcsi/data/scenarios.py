"""Seeded channel generators, by name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fedcsi import registry
from fedcsi.data.dataset import CsiSet, concatenate
from fedcsi.data.multipath import Scenario
from fedcsi.validation import validate

SCENARIOS = {
    "cdl": "fedcsi.data.cdl:Cdl",
    "cost2100-indoor": "fedcsi.data.cost2100:Indoor",
    "cost2100-outdoor": "fedcsi.data.cost2100:Outdoor",
    "cost2100-outdoor-los": "fedcsi.data.cost2100:OutdoorLos",
    "uma": "fedcsi.data.systemlevel:Uma",
    "umi": "fedcsi.data.systemlevel:Umi",
    "rma": "fedcsi.data.systemlevel:Rma",
    "inh": "fedcsi.data.systemlevel:Inh",
}


def check_settings(scenario: str, settings: Mapping[str, Any]) -> Scenario:
    """Return a scenario's settings with the defaults filled in, or raise `InputError`."""
    return validate(registry.load(SCENARIOS, "scenario", scenario), dict(settings))


def generate(scenario: str, samples: int, seed: int = 0, **settings: Any) -> CsiSet:
    """Return the first `samples` samples that `seed` gives in a scenario."""
    model = check_settings(scenario, settings)
    record = {"scenario": scenario, "seed": int(seed), **model.model_dump(mode="json")}
    return replace(concatenate(_first(model, samples, seed)), settings=record)


def _first(model: Scenario, samples: int, seed: int) -> Iterator[CsiSet]:
    for batch in model.batches(seed):
        yield batch.take(slice(samples))
        samples -= len(batch)
        if samples <= 0:
            return
