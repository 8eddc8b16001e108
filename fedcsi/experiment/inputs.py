"""The files that a piece of work reads, whether or not its config names them."""

from collections.abc import Iterable, Iterator
from os.path import isfile
from pathlib import Path
from typing import Any

from fedcsi.data.foreign.csinet import response_file, rows_file, validation_file


def named_files(value: Any) -> Iterator[str]:
    """Yield every string of a config that is a file: each trainer has its own keys for them."""
    if isinstance(value, str) and isfile(value):  # noqa: PTH113  (Path.is_file refuses some text)
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from named_files(item)


def companions(paths: Iterable[str]) -> list[str]:
    """Return the other files that are read with these, for lying beside them."""
    given = {Path(path) for path in paths}
    found = set(given)
    for beside in (rows_file, validation_file, response_file):
        found |= {other for path in found if (other := beside(path))}
    return sorted(map(str, found - given))
