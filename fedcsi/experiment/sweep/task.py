"""A cell, as a Ray worker runs it: on one core, with the `local` engine.

A worker of the private cluster has the user's files. Any other copies those that it needs into a
mirror of the user's file system, in which relative paths hold as they are and absolute ones get a
prefix. The prefix is taken out of all that travels back.
"""

import io
import os
import shutil
import tempfile
import traceback
from contextlib import ExitStack, chdir, redirect_stderr
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import BaseModel

from fedcsi import cores, files, registry
from fedcsi.config import RunConfig
from fedcsi.errors import InputError, RunError
from fedcsi.experiment.lineup import recipes
from fedcsi.experiment.plan import Plan, make_plan
from fedcsi.experiment.run import execute
from fedcsi.experiment.sweep.record import LOG
from fedcsi.experiment.train import train_all
from fedcsi.flower.children import ONE_THREAD
from fedcsi.records import RECORD
from fedcsi.validation import validate


class Order(BaseModel):
    """What one cell is to do."""

    #: Its run config.
    values: dict[str, Any]
    #: The user's files and folders that it reads, and what `input_digests` must find.
    needs: list[str]
    digests: list[str]


class Site(BaseModel):
    """What the cells of a sweep share."""

    version: str
    #: The user's current folder and plugins.
    cwd: str
    plugins: list[str]
    #: Where cells keep their checkpoints. A bare name is a temporary folder on each node.
    scratch: str
    trained_folder: str
    models: bool

    @property
    def mirrored(self) -> bool:
        """Whether the workers lack the user's files."""
        return not Path(self.scratch).is_absolute()

    def folder(self) -> Path:
        """Return the scratch folder on this node."""
        return Path(tempfile.gettempdir(), self.scratch)


class Outcome(NamedTuple):
    """What travels back."""

    #: By path within the cell's folder.
    files: dict[str, bytes]
    failure: str = ""
    #: Whether another attempt would fail as well.
    certain: bool = False


def input_digests(plan: Plan) -> list[str]:
    """Return the digests of a run's models and data, which do not depend on where these lie."""
    trainings = _trainings(plan)
    return sorted(digest for name, digest in plan.inputs.items() if name not in trainings)


def _trainings(plan: Plan) -> dict[str, str]:
    return {name: plan.inputs[name] for name in recipes(plan.config)}


def run_cell(site: Site, order: Order, parcels: dict[str, list[Any]]) -> Outcome:
    """Run a cell. `parcels` has the chunks of each file that it needs, in Ray's object store."""
    os.environ.update({cores.CAP: "1", **ONE_THREAD})
    log, results, failure, certain = io.StringIO(), {}, "", False
    root = str(site.folder() / "mirror") if site.mirrored else ""
    try:
        if (installed := version("fedcsi")) != site.version:
            raise InputError(f"its node has fedcsi {installed}, and this is {site.version}")
        site.folder().mkdir(mode=0o700, exist_ok=True)
        cwd = Path(root + site.cwd)
        cwd.mkdir(parents=True, exist_ok=True)
        with chdir(cwd), redirect_stderr(log), cores.single_threaded():
            _unpack(parcels, root, site.folder())
            os.environ[registry.PLUGINS] = os.pathsep.join(_moved(site.plugins, root))
            results = _run(site, order, root)
    except (InputError, RunError) as error:
        failure, certain = str(error), isinstance(error, InputError)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
        traceback.print_exc(file=log)
    results[LOG] = log.getvalue().encode(errors="replace")
    for name in results:
        if name.endswith((".json", ".txt")):
            results[name] = results[name].replace(root.encode(), b"")
    return Outcome(results, " ".join(failure.replace(root, "").splitlines()), certain)


def clear(site: Site) -> None:
    """Remove what a sweep left on this node."""
    shutil.rmtree(site.folder(), ignore_errors=True)


def _run(site: Site, order: Order, root: str) -> dict[str, bytes]:
    values = order.values
    if values.get("train") and not values.get("trained_folder"):
        values = values | {"trained_folder": site.trained_folder}
    plan = make_plan(validate(RunConfig, _moved(values, root)))
    if input_digests(plan) != order.digests:
        raise InputError("a model or a data file has changed since the sweep began")
    out = site.folder() / plan.digest[:16]
    with ExitStack() as locks:  # cells that train one model wait for the first, and share it
        for digest in sorted(set(_trainings(plan).values())):
            locks.enter_context(FileLock(site.folder() / f"{digest}.lock"))
        train_all(plan.config, out)
    execute(plan, "local", out)
    kept = filter(Path.is_file, out.rglob("*")) if site.models else [out / RECORD]
    results = {path.relative_to(out).as_posix(): path.read_bytes() for path in kept}
    shutil.rmtree(out)
    return results


def _unpack(parcels: dict[str, list[Any]], root: str, scratch: Path) -> None:
    """Fetch each file once to a node."""
    import ray

    for name, chunks in parcels.items():
        path = Path(_moved(name, root))
        if not path.resolve().is_relative_to(Path(root).resolve()):
            raise InputError(f"{name} climbs above the root folder; write it as an absolute path")
        with FileLock(scratch / "mirror.lock"):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with files.atomic(path) as part, part.open("wb") as file:
                    file.writelines(map(ray.get, chunks))


def _moved(value: Any, root: str) -> Any:
    """Put `root` before every absolute path in `value`."""
    if isinstance(value, dict):
        return {key: _moved(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, root) for item in value]
    return root + value if isinstance(value, str) and value.startswith("/") else value
