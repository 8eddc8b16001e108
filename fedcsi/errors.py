"""The errors that fedcsi raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what the user supplied. The message is one line that names the cause."""


class RunError(RuntimeError):
    """A run that was set up rightly and could not finish."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not `known`, with the nearest spelling or the list."""
    choices = list(known)
    close = get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place`, if there is one, before the message of an `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None
