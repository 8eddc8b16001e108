"""Look-up in registries: plain dictionaries from a name to an object, or to "module:attribute".

Built-in entries are strings so that a name is checked without importing torch, numba or Sionna.
For the same reason, the registries that a config names are in modules that import no NumPy.
Users add their own from Python, or from the files that the variable FEDCSI_PLUGINS names.
"""

import os
import runpy
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from threading import RLock
from typing import Any

from fedcsi.errors import InputError, unknown

PLUGINS = "FEDCSI_PLUGINS"

_lock = RLock()


def plugins() -> list[str]:
    """Return the files that FEDCSI_PLUGINS names, or raise `InputError`."""
    paths = list(filter(None, os.environ.get(PLUGINS, "").split(os.pathsep)))
    for path in paths:
        if not Path(path).is_file():
            raise InputError(
                f"{PLUGINS} names {path}, which is not a file; separate several with {os.pathsep!r}"
            )
    return paths


def check(registry: Mapping[str, object], kind: str, name: str) -> None:
    """Raise `InputError`, with a suggestion, unless `name` is registered."""
    if name not in registry:
        with _lock:
            for path in plugins():
                _run_plugin(path)
    if name not in registry:
        raise unknown(kind, name, registry)


def load(registry: Mapping[str, object], kind: str, name: str) -> Any:
    """Import and return what `name` stands for."""
    check(registry, kind, name)
    entry = registry[name]
    return resolve_name(entry) if isinstance(entry, str) else entry


@cache
def _run_plugin(path: str) -> None:
    runpy.run_path(path)
