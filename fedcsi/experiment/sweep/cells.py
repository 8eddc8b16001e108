"""From a grid to its cells, each of them checked as `fedcsi run` would check it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fedcsi import progress, registry
from fedcsi.codecs.folders import MANIFEST, shipped_names
from fedcsi.config import RunConfig
from fedcsi.data.csifile import peek
from fedcsi.data.sources import DEFAULT_SAMPLES
from fedcsi.errors import InputError
from fedcsi.experiment.configs import identity
from fedcsi.experiment.fleet import data_files
from fedcsi.experiment.inputs import companions, named_files
from fedcsi.experiment.lineup import recipes, used_models
from fedcsi.experiment.plan import Plan, make_plan
from fedcsi.experiment.sweep.grid import Run, at
from fedcsi.experiment.sweep.record import describe
from fedcsi.experiment.sweep.task import Order, input_digests
from fedcsi.experiment.train import folder_name

DIGEST_LENGTH = 12


class Cell(BaseModel):
    """One point of the grid with one seed."""

    point: dict[str, Any]
    seed: int
    #: Equal for cells that give the same result, whatever grid they are in.
    digest: str
    order: Order

    @property
    def label(self) -> str:
        """The cell in words."""
        return describe(self.point, self.seed)


def plan_cells(runs: list[Run], seeds: list[int]) -> list[Cell]:
    """Return the cells, seed by seed, so that a sweep cut short has covered its grid."""
    cells: dict[int, list[Cell]] = {seed: [] for seed in seeds}
    with progress.bar("checking the grid", len(runs)) as advance:
        for point, values, config in runs:
            with at(point):
                plan = make_plan(config)
                _check_shards(config)
            settings = plan.config.model_dump(mode="json", exclude={"name", "trained_folder"})
            shared = identity(settings, plan.inputs, plan.code)
            needs, digests = _needs(plan), input_digests(plan)
            for seed, own in cells.items():
                order = Order(values=values | {"seeds": [seed]}, needs=needs, digests=digests)
                digest = identity(shared, seed)[:DIGEST_LENGTH]
                own.append(Cell(point=point, seed=seed, digest=digest, order=order))
            advance(1)
    return [cell for own in cells.values() for cell in own]


def _check_shards(config: RunConfig) -> None:
    """A run finds this as it deals its samples, which in a sweep may be hours from now."""
    for group in [] if config.duration else config.fleet:
        sizes = (
            peek(s.file)[0] if s.file else DEFAULT_SAMPLES / len(group.data) for s in group.data
        )
        if (samples := group.samples or round(sum(sizes))) < group.ues:
            raise InputError(
                f"cannot deal {samples} samples to {group.ues} UEs; set samples or samples_per_ue"
            )


def _needs(plan: Plan) -> list[str]:
    """Return the user's files and folders that a run reads, as the config names them."""
    trainings = recipes(plan.config)
    config = plan.config
    models = used_models(config)
    models += [str(job.config.online.fallback) for job in plan.jobs if job.fallback]
    own = set(models) - {*shipped_names(), *trainings}
    own.update(data_files(config), named_files(trainings), registry.plugins())
    for name, values in trainings.items() if config.trained_folder else []:
        folder = Path(config.trained_folder or "", folder_name(name, values))
        if (folder / MANIFEST).is_file():
            own.add(str(folder))
    return sorted(own.union(companions(own)))
