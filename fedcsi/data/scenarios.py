"""Seeded channel generators, by name."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from fedcsi import cores, progress, registry
from fedcsi.data import SCENARIOS
from fedcsi.data.csifile import write_csi
from fedcsi.data.dataset import MAX_SAMPLES, CsiSet, check_memory, collect
from fedcsi.data.eigenvectors import EigenScenario
from fedcsi.data.multipath import Scenario
from fedcsi.data.outputs import check_output
from fedcsi.errors import InputError
from fedcsi.files import StrPath
from fedcsi.validation import Settings, validate


def check_settings(scenario: str, settings: Mapping[str, Any]) -> Scenario | EigenScenario:
    """Return a scenario's settings with the defaults filled in, or raise `InputError`."""
    return validate(registry.load(SCENARIOS, "scenario", scenario), dict(settings))


def generate(scenario: str, samples: int, seed: int = 0, **settings: Any) -> CsiSet:
    """Return the first `samples` samples that `seed` gives in a scenario.

    Asking for more samples leaves the earlier ones as they are. Threads may call this at once.

    >>> generate("cdl", 10, seed=1, antennas=64).h.shape
    (10, 32, 64)
    """
    job = _job(scenario, samples, seed, settings)
    check_memory(f"a set of {job.samples:,} samples", job.size_bytes)
    with cores.single_threaded():  # or the last bits would depend on the number of cores
        return replace(collect(job.batches(), job.samples), settings=job.record)


def generate_file(
    scenario: str, samples: int, out: StrPath, seed: int = 0, **settings: Any
) -> None:
    """Stream the samples of `generate` into the CSI file `out`, which records the settings."""
    job = _job(scenario, samples, seed, settings)
    check_output(out)
    folder = next(parent for parent in (Path(out).absolute() / "_").parents if parent.exists())
    free_bytes = shutil.disk_usage(folder).free
    if job.size_bytes > free_bytes:
        raise InputError(
            f"{out} would take {job.size_bytes / 2**30:,.1f} GiB, and its disk has "
            f"{free_bytes / 2**30:,.1f} GiB free"
        )
    with cores.single_threaded(), progress.bar(scenario, job.samples) as advance:
        write_csi(out, job.batches(advance), job.record)


class _Job(Settings):
    scenario: str
    samples: int = Field(ge=1, le=MAX_SAMPLES)
    seed: int = Field(ge=0)
    model: Scenario | EigenScenario

    @property
    def size_bytes(self) -> int:
        return self.samples * self.model.sample_bytes

    @property
    def record(self) -> dict[str, Any]:
        return {"scenario": self.scenario, "seed": self.seed, **self.model.model_dump(mode="json")}

    def batches(self, advance: Callable[[int], None] = lambda count: None) -> Iterator[CsiSet]:
        stream, left = self.model.batches(self.seed), self.samples
        while left:
            batch = next(stream).take(slice(left))
            left -= len(batch)
            advance(len(batch))
            yield batch


def _job(scenario: str, samples: int, seed: int, settings: Mapping[str, Any]) -> _Job:
    model = check_settings(scenario, settings)
    return validate(_Job, {"scenario": scenario, "samples": samples, "seed": seed, "model": model})
