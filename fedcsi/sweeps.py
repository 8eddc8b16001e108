"""`fedcsi sweep` as a function."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcsi.errors import RunError
from fedcsi.experiment.configs import Config
from fedcsi.experiment.sweep.grid import read_grid
from fedcsi.files import StrPath

if TYPE_CHECKING:
    from fedcsi.report.api import SweepReport


@dataclass(frozen=True)
class Sweep:
    """A finished sweep."""

    #: Holds `sweep.json`, `report.html`, `report.csv` and a run for each cell under `cells`.
    folder: Path
    report: "SweepReport"


def sweep(
    config: Config,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: StrPath | None = None,
    models: bool = False,
) -> Sweep:
    """Run each cell of a grid that `out` lacks, and write the report.

    If cells fail, the others still run and are reported on, and then `RunError` is raised.

    Args:
        config: a shipped config's name, a YAML file or a mapping. Its key `sweep` holds the axes.
        overrides: values by dotted key. A list for a key that takes one value is an axis.
        out: the folder to write; by default `runs/NAME-sweep-DIGEST`.
        models: whether to keep each cell's adapted models.

    Example:
        >>> result = sweep("demo", {"ues": [4, 16], "federation.participation": [0.5, 1]})
        >>> result.report.summary.points[0].mean["nmse_db"]
    """
    grid = read_grid(config, overrides or {})
    runs = grid.runs()
    from fedcsi.experiment.sweep.cells import plan_cells  # these are slow to import
    from fedcsi.experiment.sweep.cluster import cluster_address
    from fedcsi.experiment.sweep.run import claimed, run_cells
    from fedcsi.report.api import SweepReport

    address, cells = cluster_address(), plan_cells(runs, grid.seeds)
    folder = grid.default_folder if out is None else Path(out)
    with claimed(folder):
        failures = run_cells(grid, cells, folder, address, models)
        result = SweepReport(folder)
        result.write(folder / "report.html")
        result.write(folder / "report.csv")
    if failures:
        label, reason = next(iter(failures.items()))
        raise RunError(
            f"{len(failures)} of {len(cells)} cells failed (first {label}: {reason}); "
            f"{folder / 'report.html'} has the rest, and the same command tries these again"
        )
    return Sweep(folder, result)
