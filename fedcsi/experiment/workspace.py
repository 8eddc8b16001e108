"""An output folder while it is being made: locked, resumable, and never another result's."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from fedcsi import files, progress
from fedcsi.errors import InputError

WORK = "unfinished"

_IDENTITY, _LOCK = "identity.txt", "lock"
_RESULTS = (
    "run.json",
    "sweep.json",
    "model.json",
    "models",
    "report.html",
    "report.csv",
    "*.safetensors",
)


def tidy(out: Path) -> None:
    """Remove the checkpoints that a process, killed as it finished, left beside its result."""
    if (out / WORK / _IDENTITY).exists():
        shutil.rmtree(out / WORK, ignore_errors=True)


def check_folder(out: Path) -> None:
    """Raise `InputError` if a file is where the output folder is to be."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; name a folder to write")


def take_lock(path: Path, out: Path) -> BaseFileLock:
    """Return the held lock at `path`, or say that `out` is in use."""
    lock = FileLock(path, preserve_lock_file=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out} is in use by another fedcsi process") from None
    return lock


@contextmanager
def workspace(out: Path, digest: str) -> Iterator[Path]:
    """Yield the folder for checkpoints under `out`, which is removed when the block succeeds.

    After a failure it stays if it holds anything, and a call with the same `digest` resumes.
    """
    work = out / WORK
    check_folder(out)
    if not (work / _LOCK).exists():
        taken = [path for pattern in (*_RESULTS, f"{WORK}/*") for path in out.glob(pattern)]
        if taken:
            raise InputError(
                f"{out} already holds another result ({taken[0].relative_to(out)}); "
                "name another folder, or remove that one"
            )
    created = not out.exists()
    work.mkdir(parents=True, exist_ok=True)
    lock = take_lock(work / _LOCK, out)
    done = False
    try:
        if (work / _IDENTITY).exists():
            if (work / _IDENTITY).read_text() != digest:
                raise InputError(
                    f"{out} holds unfinished work with other settings, data or code; resume it "
                    "with the same ones, name another folder, or remove that one"
                )
            progress.say(f"resuming the unfinished work in {out}")
        files.write(work / _IDENTITY, digest)
        yield work
        done = True
    finally:
        if done or {path.name for path in work.iterdir()} <= {_IDENTITY, _LOCK}:
            shutil.rmtree(work, ignore_errors=True)
            if created:
                with suppress(OSError):
                    out.rmdir()
        lock.release()
