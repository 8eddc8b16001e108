"""A sweep from end to end: claim its folder, skip what is there, run the rest, show progress."""

import io
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from ruamel.yaml import YAML

from fedcsi import files, progress
from fedcsi.errors import InputError
from fedcsi.experiment.sweep.cells import DIGEST_LENGTH, Cell
from fedcsi.experiment.sweep.cluster import running
from fedcsi.experiment.sweep.grid import Grid
from fedcsi.experiment.sweep.record import CELLS, SWEEP, CellRecord, SweepRecord, load_sweep
from fedcsi.experiment.sweep.task import Site
from fedcsi.experiment.workspace import check_folder, take_lock
from fedcsi.records import RECORD, load_record
from fedcsi.registry import plugins

ATTEMPTS = 3
#: An empty file in a cell whose models were kept.
WITH_MODELS = "with-models"

_LOCK, _SCRATCH = "sweep.lock", "checkpoints"
_TAKEN = (RECORD, "model.json", "report.html", "report.csv", "unfinished", _SCRATCH)


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Hold `out` for one sweep, unless it is another kind of result or in use."""
    check_folder(out)
    if (out / SWEEP).exists():
        load_sweep(out)  # never overwrite a newer format, or another program's file
    elif taken := [name for name in _TAKEN if (out / name).exists()]:
        raise InputError(f"{out} already holds another result ({taken[0]}); name another folder")
    out.mkdir(parents=True, exist_ok=True)
    lock = take_lock(out / _LOCK, out)
    try:
        yield
    finally:
        lock.release()


def run_cells(
    grid: Grid, cells: list[Cell], out: Path, address: str | None, models: bool
) -> dict[str, str]:
    """Run the cells that `out` lacks, and return the reason for each that failed, by label."""
    known = {p.name[-DIGEST_LENGTH:]: p.name for p in (out / CELLS).glob("*") if p.is_dir()}
    named = {known.pop(c.digest, f"{files.slug(c.label)}-{c.digest}"): c for c in cells}
    listed = [CellRecord(point=c.point, seed=c.seed, folder=name) for name, c in named.items()]
    SweepRecord(
        name=grid.name, config=grid.base, axes=grid.axes, seeds=grid.seeds, cells=listed
    ).save(out)
    if others := sum((out / CELLS / name / RECORD).is_file() for name in known.values()):
        progress.say(f"{out} keeps {others} cells of other grids, which this report leaves out")

    folders = {(out / CELLS / name).absolute(): cell for name, cell in named.items()}
    left = {str(folder): c for folder, c in folders.items() if not _finished(folder, models)}
    ended, total = len(cells) - len(left), len(cells)
    progress.say(f"{out}: {total} cell{'s' * (total != 1)}, {ended} finished, {len(left)} to run")
    if not left:
        return {}
    for folder, cell in left.items():
        text = io.StringIO()
        YAML().dump(cell.order.values, text)
        files.write(Path(folder, "config.yaml"), text.getvalue())
    site = Site(
        version=version("fedcsi"),
        cwd=str(Path.cwd()),
        plugins=plugins(),
        scratch=f"fedcsi-sweep-{uuid.uuid4().hex}" if address else str(out.absolute() / _SCRATCH),
        trained_folder=str(out.absolute() / "trained"),
        models=models,
    )
    failures = {}
    with (
        progress.bar("cells", total, ended) as advance,
        running(address, site, {folder: cell.order for folder, cell in left.items()}) as events,
    ):
        for event in events:
            if event.kind == "ready":
                progress.say(f"Ray has {event.text}")
            elif event.kind == "retry":
                progress.say(f"{left[event.folder].label}: trying again after {event.text}")
            else:
                ended, label = ended + 1, left[event.folder].label
                if event.kind == "failed":
                    failures[label] = event.text
                progress.say(f"[{ended}/{total}] {label}: {event.kind} {event.text}".rstrip())
                advance(1)
    if not any(path.is_dir() for path in (out / _SCRATCH).glob("*")):  # no cell to resume
        shutil.rmtree(out / _SCRATCH, ignore_errors=True)
    return failures


def _finished(folder: Path, models: bool) -> bool:
    """A damaged record counts as none."""
    try:
        load_record(folder)
    except InputError:
        return False
    return not models or (folder / WITH_MODELS).exists()
