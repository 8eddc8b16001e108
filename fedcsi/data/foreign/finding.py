"""From a path and what its user says of it, to an array with named axes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from fedcsi.data.foreign import axes, csinet, folders, layouts
from fedcsi.data.foreign.containers import open_arrays
from fedcsi.data.foreign.stored import Stored
from fedcsi.errors import InputError


@dataclass(frozen=True)
class Found:
    """The CSI of an open file or folder."""

    path: Path
    #: The name of the file format.
    form: str
    layout: axes.Layout
    #: Every array of the file, or of a folder's first file.
    arrays: dict[str, Stored]
    #: CsiNet's `HF_all` for these samples.
    response: axes.Layout | None = None
    #: The files that the samples come from, in order, and last the one with `response`.
    inputs: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextmanager
def find(
    path: Path,
    key: str | None = None,
    names: str | Sequence[str] | None = None,
    response: Path | None = None,
) -> Iterator[Found]:
    """Open a file or a folder. `response` has `HF_all`, if that is not in its usual place."""
    terms = None if names is None else axes.parse(names)
    if key is None and names is None and (rows := csinet.rows_file(path)):
        path, response = rows, response or path
    paths, spare = folders.members(path) if path.is_dir() else ([path], [])
    if path.is_dir() and any(member.name.startswith("DATA_Htest") for member in paths):
        raise InputError(
            f"{path} is a folder of CsiNet files: name one of them, such as {paths[0]}, or give a "
            "config csinet_folder=FOLDER"
        )
    with ExitStack() as stack:
        form, arrays = stack.enter_context(open_arrays(paths[0]))
        array, terms = _choose(path, form, arrays, key, terms)
        try:
            layout = _bind_folder(paths, array, terms) if path.is_dir() else axes.bind(array, terms)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        notes = [f"left out {len(spare)} unnumbered files, such as {p.name}" for p in spare[:1]]
        found = Found(path, form, layout, arrays, inputs=paths, notes=notes)
        yield _with_response(found, response, stack)


def _choose(
    path: Path,
    form: str,
    arrays: dict[str, Stored],
    key: str | None,
    terms: tuple[axes.Term, ...] | None,
) -> tuple[Stored, tuple[axes.Term, ...]]:
    found = layouts.candidates(path, arrays, key)
    if terms is None:
        known = layouts.recognised(found, form)
        if len(known) != 1:
            raise layouts.ambiguous(path, arrays, *(known[0] if known else (found[0],)))
        return known[0][0], axes.parse(known[0][1])
    fits = layouts.fitting(found, terms)
    if path.is_dir() and not fits and terms[0][0] == "sample":
        fits = layouts.fitting(found, terms[1:])
    fits = [array for array in fits if not array.cell] or fits  # as after H = cat(3, cell{:})
    if len(fits) > 1:
        names = ",".join(f"{name}={size}" if size else name for name, size in terms)
        raise layouts.ambiguous(path, arrays, fits[0], names)
    return replace((fits or found)[0], axes=None), terms


def _bind_folder(paths: list[Path], first: Stored, terms: tuple[axes.Term, ...]) -> axes.Layout:
    """The axes are those of one file, with or without a `sample` in front for the files."""
    spare = terms[0][0] == "sample" and not layouts.fitting([first], terms)
    inner = axes.bind(first, terms[spare:])
    return axes.Layout(folders.as_array(paths, first), ((("sample", len(paths)),), *inner.sizes))


def _with_response(found: Found, path: Path | None, stack: ExitStack) -> Found:
    """Add `HF_all`: from the file named, or else from the same file or the one beside it."""
    order = [name for name in found.layout.names if name in ("angle", "delay")]
    if found.layout.shape[1:4] != (1, csinet.SIDE, csinet.SIDE) or len(order) != 2:
        if path:
            raise InputError(
                f"{path} goes with CsiNet's 32 angles by 32 delays, not {found.layout}"
            )
        return found
    if path:
        return _paired(found, path, stack)
    place = found.path if csinet.RESPONSE_KEY in found.arrays else csinet.response_file(found.path)
    try:
        return _paired(found, place, stack) if place else found
    except InputError as error:  # such as a pointer to a file that was never downloaded
        return replace(found, notes=[*found.notes, f"rho is not CsiNet's, since {error}"])


def _paired(found: Found, path: Path, stack: ExitStack) -> Found:
    arrays = found.arrays if path == found.path else stack.enter_context(open_arrays(path))[1]
    array, samples = layouts.candidates(path, arrays, csinet.RESPONSE_KEY)[0], found.layout.shape[0]
    names = csinet.response_axes(array)
    response = axes.bind(array, axes.parse(names)) if names else None
    if response is None or response.shape[0] != samples:
        raise InputError(f"{path} holds {array}, and {samples} samples need [{samples}, 4000]")
    return replace(found, response=response, inputs=[*found.inputs, path])
