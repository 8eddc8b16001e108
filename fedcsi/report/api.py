"""`fedcsi report` as a function."""

import glob
from collections.abc import Sequence
from pathlib import Path

from fedcsi import files
from fedcsi.errors import InputError
from fedcsi.experiment.sweep.record import SWEEP, is_sweep
from fedcsi.records import RECORD, load_record
from fedcsi.report import terminal
from fedcsi.report.assemble import assemble
from fedcsi.report.pooling import Loaded
from fedcsi.report.spreadsheet import to_csv
from fedcsi.report.summary import Dataset
from fedcsi.report.sweep import text as sweep_text
from fedcsi.report.sweep.summary import SweepSummary, summarise
from fedcsi.text import shown

_SUFFIXES = (".html", ".csv", ".json", ".svg", ".png")
_PROTECTED = (RECORD, SWEEP, "model.json")
#: An error names at most this many runs.
_SUGGESTED = 5


class Report:
    """A comparison of finished runs. `summary` holds every figure."""

    def __init__(self, runs: Sequence[Loaded]) -> None:
        self.summary, self._gallery = assemble(runs)

    def to_json(self) -> str:
        """Return `summary` as strict JSON, with null where a figure is undefined."""
        return self.summary.model_dump_json(indent=2)

    def print(self) -> None:
        """Print the verdicts and the tables on stdout."""
        terminal.show(self.summary)

    def write(self, path: files.StrPath) -> None:
        """Write `.html`, `.csv` or `.json`, or a timeline as `.svg` or `.png`, atomically."""
        suffix = _check_target(Path(path), [run.folder for run in self.summary.runs])
        if suffix == ".html":
            from fedcsi.report.page import to_html  # matplotlib is slow to import

            files.write(path, to_html(self.summary, self._gallery))
        elif suffix in (".svg", ".png"):
            arms = self.summary.arms_of(self._timeline(path))
            from fedcsi.report.timeline_chart import to_file

            files.write(path, to_file(arms, suffix))
        else:
            files.write(path, to_csv(self.summary) if suffix == ".csv" else self.to_json() + "\n")

    def _timeline(self, path: files.StrPath) -> Dataset:
        timed = [dataset for dataset in self.summary.datasets if dataset.timeline_rounds]
        if len(timed) == 1:
            return timed[0]
        cause = (
            f"these runs have {len(timed)} different ones; report on one at a time"
            if timed
            else "no run has one; write .html, .csv or .json"
        )
        raise InputError(f"cannot write {path}: a picture shows a timeline, and {cause}")


class SweepReport(Report):
    """The finished cells of a sweep: at each point of its grid, and along each axis."""

    summary: SweepSummary  # type: ignore[assignment]

    def __init__(self, folder: files.StrPath) -> None:
        self.summary = summarise(Path(folder))

    def print(self) -> None:
        """Print the notes and the tables on stdout."""
        sweep_text.show(self.summary)

    def write(self, path: files.StrPath) -> None:
        """Write `.html`, `.csv` or `.json`, atomically."""
        suffix = _check_target(Path(path), [])
        if suffix == ".html":
            from fedcsi.report.sweep.page import to_html  # matplotlib is slow to import

            files.write(path, to_html(self.summary))
        elif suffix == ".csv":
            files.write(path, sweep_text.to_csv(self.summary))
        elif suffix == ".json":
            files.write(path, self.to_json() + "\n")
        else:
            raise InputError(f"cannot write {path}: a sweep's plots are in its .html report")


def report(*folders: files.StrPath, out: files.StrPath | None = None) -> Report:
    """Compare the runs in `folders`, from their records alone, and write the result to `out`.

    Runs on the same data line up side by side, and an arm's seeds are pooled across them. The
    folder of a sweep, named alone, gives a `SweepReport`.

    Example:
        >>> result = report("runs/dt", "runs/da-h", out="both.html")
        >>> result.summary.verdicts[0].winner
    """
    if not folders:
        raise InputError("name at least one run folder to report on")
    if out is not None:
        _check_target(Path(out), folders)
    distinct = {Path(folder).resolve(): str(folder) for folder in folders}.values()
    for folder in distinct:
        _check_source(Path(folder))
    result: Report
    if not (sweeps := [folder for folder in distinct if is_sweep(Path(folder))]):
        result = Report([Loaded(shown(folder), load_record(folder)) for folder in distinct])
    elif len(distinct) == 1:
        result = SweepReport(sweeps[0])
    else:
        raise InputError(
            f"{sweeps[0]} is a sweep; report on it alone, or name runs from its folder `cells`"
        )
    if out is not None:
        result.write(out)
    return result


def _check_source(path: Path) -> None:
    """Refuse a path that is no run, and name the finished ones that the user may have meant."""
    if path.is_file() or (path / RECORD).is_file() or is_sweep(path):
        return
    if path.exists():
        problem, where = f"{path} is not a finished run: it has no {RECORD}", "in it"
        near = path.glob("*")
    else:
        problem, where = f"{path} does not exist", "that begin with it"
        near = path.parent.glob(glob.escape(path.name) + "*")
    if runs := sorted(str(one) for one in near if any(one.glob(RECORD)) or any(one.glob(SWEEP))):
        more = f" and {len(runs) - _SUGGESTED:,} more" * (len(runs) > _SUGGESTED)
        problem += f"; finished runs {where}: {', '.join(runs[:_SUGGESTED])}{more}"
    raise InputError(problem)


def _check_target(path: Path, sources: Sequence[files.StrPath]) -> str:
    """Return the suffix of a path that a report may be written to."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(
            f"cannot write a report to {path}: end its name in one of {', '.join(_SUFFIXES)}"
        )
    if path.name.lower() in _PROTECTED or path.resolve() in [Path(s).resolve() for s in sources]:
        raise InputError(f"cannot write a report to {path}: a run or a model needs that name")
    return path.suffix.lower()
