"""Named arrays: the form of every model, message and checkpoint. They travel as safetensors."""

import hashlib
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedcsi import files
from fedcsi.errors import InputError

Arrays = dict[str, np.ndarray]


def to_bytes(arrays: Arrays) -> bytes:
    """Serialise `arrays`. No arrays take no bytes."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous) if arrays else b""


def from_bytes(content: bytes) -> Arrays:
    """Undo `to_bytes`, in name order. Raises `SafetensorError` on anything else."""
    return dict(sorted(safetensors.numpy.load(content).items())) if content else {}


def save(path: Path, arrays: Arrays) -> None:
    """Write `arrays` atomically."""
    files.write(path, to_bytes(arrays))


def load(path: Path) -> Arrays:
    """Read what `save` wrote."""
    try:
        return from_bytes(path.read_bytes())
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def digest(arrays: Arrays) -> str:
    """Return a SHA-256 of names, types, shapes and values that no library version changes."""
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name}:{array.dtype.name}:{array.shape};".encode())
        total.update(array.tobytes())
    return total.hexdigest()


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """Put `prefix` before every name."""
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names start with `prefix`, without it."""
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


def without(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names do not start with `prefix`."""
    return {n: array for n, array in arrays.items() if not n.startswith(prefix)}


def changed(arrays: Arrays, base: Arrays) -> Arrays:
    """Return the arrays that `base` lacks or holds with other values."""
    return {n: a for n, a in arrays.items() if n not in base or not np.array_equal(a, base[n])}
