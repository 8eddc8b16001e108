"""The files and the user's code that a piece of work reads, named in its config or not."""

import linecache
import sys
from collections.abc import Iterable, Iterator
from os.path import isfile
from pathlib import Path
from typing import Any

from fedcsi import files, registry
from fedcsi.adapt.trainers import TRAINERS
from fedcsi.data import RULES, SCENARIOS
from fedcsi.data.foreign.csinet import response_file, rows_file, validation_file
from fedcsi.experiment.configs import identity
from fedcsi.federation import AGGREGATORS, CONTROLS, METHODS
from fedcsi.models import ARCHITECTURES, ENCODERS

_NAMED = (AGGREGATORS, ARCHITECTURES, CONTROLS, ENCODERS, METHODS, RULES, SCENARIOS, TRAINERS)


def named_files(value: Any) -> Iterator[str]:
    """Yield every string of a config that is a file: each trainer has its own keys for them."""
    return filter(isfile, _strings(value))  # Path.is_file refuses some text


def companions(paths: Iterable[str]) -> list[str]:
    """Return the other files that are read with these, for lying beside them."""
    given = {Path(path) for path in paths}
    found = set(given)
    for beside in (rows_file, validation_file, response_file):
        found |= {other for path in found if (other := beside(path))}
    return sorted(map(str, found - given))


def own_code(values: dict[str, Any]) -> list[str]:
    """Return digests of the plugins, and of the files or notebook cells of a config's own parts.

    Work is then not taken for done once its method has been edited. What those import is not read.
    """
    plugins, names = registry.plugins(), set(_strings(values))
    entries = (parts[name] for parts in _NAMED for name in names & parts.keys())
    places = {place for entry in entries if not isinstance(entry, str) for place in _homes(entry)}
    for place in places:
        linecache.checkcache(place)
    texts = (linecache.getlines(place) for place in places - {*plugins})
    return [*map(files.digest, plugins), *sorted(identity(text) for text in texts if text)]


def _homes(part: Any) -> Iterator[str]:
    """Yield where a class or a function is written."""
    for member in (part, *getattr(part, "__dict__", {}).values()):
        if code := getattr(member, "__code__", None):
            yield code.co_filename
    yield getattr(sys.modules.get(getattr(part, "__module__", "")), "__file__", None) or ""


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
