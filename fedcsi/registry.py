"""Look-up in registries: plain dictionaries from a name to "module:attribute".

Entries are strings so that a name is checked without importing torch, numba or Sionna.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from fedcsi.errors import unknown


def check(registry: Mapping[str, object], kind: str, name: str) -> None:
    """Raise `InputError`, with a suggestion, unless `name` is registered."""
    if name not in registry:
        raise unknown(kind, name, registry)


def load(registry: Mapping[str, str], kind: str, name: str) -> Any:
    """Import and return what `name` stands for."""
    check(registry, kind, name)
    return resolve_name(registry[name])
