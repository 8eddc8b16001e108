"""The Ray driver of a sweep. `cluster.running` starts it, as the leader of a process group."""

import json
import os
import select
import shutil
import signal
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedcsi import files
from fedcsi.codecs.folders import MANIFEST
from fedcsi.experiment.sweep.cluster import TIDY_SECONDS, Batch, Event
from fedcsi.experiment.sweep.record import FAILURE
from fedcsi.experiment.sweep.run import ATTEMPTS, WITH_MODELS
from fedcsi.experiment.sweep.task import Outcome, Site, clear, run_cell
from fedcsi.records import RECORD

_CHUNK_BYTES = 2**25
_POLL_SECONDS = 0.2
#: Ray looks through all waiting tasks at each result, so only this many are sent ahead.
_AHEAD = 64


def main(path: Path) -> None:
    """Run the batch in `path`, with a line of JSON on stdout for each event."""
    batch = Batch(**json.loads(path.read_bytes()))
    channel = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)  # whatever Ray prints
    os.chdir(path.parent)  # Ray puts the current folder first on its workers' import path
    pending: dict[ray.ObjectRef, str] = {}
    try:
        private = {"num_cpus": batch.cores, "num_gpus": 0, "include_dashboard": False}
        options: dict[str, Any] = {} if batch.address else private
        ray.init(batch.address or "local", log_to_driver=False, **options)
        for event in _run(batch, pending):
            print(json.dumps(dict(event)), file=channel)
    except Exception as error:
        cause = f"Ray at {batch.address}: " if batch.address and not ray.is_initialized() else ""
        text = cause + (_first_line(error) if not isinstance(error, OSError) else str(error))
        print(json.dumps({"kind": "broken", "text": text}), file=channel)
    finally:
        try:
            if batch.address and ray.is_initialized():
                _tidy(batch.site, list(pending))
                ray.shutdown()
            select.select([sys.stdin], [], [])  # until the parent has read all, or is gone
            shutil.rmtree(path.parent, ignore_errors=True)
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)


def _run(batch: Batch, pending: dict[ray.ObjectRef, str]) -> Iterator[Event]:
    """Keep the cluster busy until every cell has ended, or the parent's end of stdin closes."""
    site, waiting, attempts = batch.site, deque(batch.orders), Counter[str]()
    task = ray.remote(num_cpus=1, max_retries=0)(run_cell)
    parcel: Callable[[str], dict[str, list[Any]]] = cache(partial(_parcel, Path(site.cwd)))
    cores, nodes = int(ray.cluster_resources().get("CPU", 0)), len(_live_nodes())
    where = f"{nodes} node{'s' * (nodes != 1)} at {batch.address}" if batch.address else "here"
    yield Event(kind="ready", text=f"{cores} core{'s' * (cores != 1)}, {where}")
    while (waiting or pending) and not select.select([sys.stdin], [], [], 0)[0]:
        room = ray.cluster_resources().get("CPU", 0) + _AHEAD
        while waiting and len(pending) < room:
            order = batch.orders[folder := waiting.popleft()]
            needs = order.needs if site.mirrored else []
            parcels = {name: chunks for need in needs for name, chunks in parcel(need).items()}
            pending[task.remote(site, order, parcels)] = folder
        for ready in ray.wait(list(pending), timeout=_POLL_SECONDS)[0]:
            folder = pending.pop(ready)
            try:
                outcome = ray.get(ready)
            except RayError as error:
                outcome = Outcome({}, _first_line(error))
            attempts[folder] += 1
            if outcome.failure and not outcome.certain and attempts[folder] < ATTEMPTS:
                waiting.appendleft(folder)
                yield Event(kind="retry", folder=folder, text=outcome.failure)
                continue
            _store(outcome, Path(folder), site.models)
            yield Event(
                kind="failed" if outcome.failure else "done", folder=folder, text=outcome.failure
            )


def _parcel(cwd: Path, name: str) -> dict[str, list[Any]]:
    """Put a file, or those of a model, into the object store a chunk at a time."""
    path = cwd / name
    members = [path / MANIFEST, *path.glob("*.safetensors")] if path.is_dir() else [path]
    parcels = {}
    for member in members:
        with member.open("rb") as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            parcels[str(Path(name, member.relative_to(path)))] = [ray.put(c) for c in chunks]
    return parcels


def _store(outcome: Outcome, folder: Path, models: bool) -> None:
    """Write a cell's files. What marks it as finished goes last."""
    for name in sorted(outcome.files, key=lambda name: name == RECORD):
        files.write(folder / name, outcome.files[name])
    if outcome.failure:
        files.write(folder / FAILURE, f"{outcome.failure}\n".encode(errors="replace"))
    else:
        (folder / FAILURE).unlink(missing_ok=True)
        if models:
            (folder / WITH_MODELS).touch()


def _tidy(site: Site, running: list[ray.ObjectRef]) -> None:
    """Stop this sweep's tasks on the user's cluster, and remove its files from each node."""
    for task in running:
        ray.cancel(task, force=True)
    if running:
        ray.wait(running, num_returns=len(running), timeout=TIDY_SECONDS / 3)
    remove = ray.remote(num_cpus=0)(clear)
    places = [NodeAffinitySchedulingStrategy(node, soft=False) for node in _live_nodes()]
    removals = [remove.options(scheduling_strategy=place).remote(site) for place in places]
    with suppress(RayError):
        ray.get(removals, timeout=TIDY_SECONDS / 2)


def _live_nodes() -> list[str]:
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]


def _first_line(error: Exception) -> str:
    """Ray's messages go on with advice, and put a task's own error at the end."""
    error = getattr(error, "cause", None) or error
    lines = str(error).strip().splitlines() or [""]
    line = lines[-1] if "Traceback" in str(error) else lines[0].partition(". ")[0]
    return f"{type(error).__name__}: {line}"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
