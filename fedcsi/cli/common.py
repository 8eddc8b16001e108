"""The arguments and the output that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fedcsi.text import shown

if TYPE_CHECKING:
    from fedcsi.api import Run, Sweep

ModelName = Annotated[
    str, Argument(help="A name from `fedcsi models`, or a folder from `train` or `adapt`.")
]
DataFile = Annotated[Path, Argument(help="A file of channels or eigenvectors.")]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings, by dotted key.")
]
Bits = Annotated[int | None, Option(help="Bits in a report; the model's own by default.")]
Effort = Annotated[str | None, Option(help="The encoder's effort level; see `fedcsi models`.")]
Engine = Annotated[str, Option(help="local, ray or deploy; all give the same numbers.")]
OutFolder = Annotated[Path, Option(help="The folder to write. The same command resumes.")]
OutFile = Annotated[Path, Option(help="The file to write.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def read_overrides(words: list[str] | None) -> dict[str, Any]:
    """Turn `KEY=VALUE` words into overrides."""
    from fedcsi.experiment.configs import parse_overrides

    return parse_overrides(words or [])


def say(text: str) -> None:
    """Print a line of status."""
    typer.echo(shown(text), err=True)


def show(result: "Run | Sweep") -> None:
    """Print a report, and where its page is."""
    result.report.print()
    typer.echo(f"\nReport: {shown(str(result.folder / 'report.html'))}")


def print_rows(rows: list[tuple[str, str]]) -> None:
    """Print (heading, text) pairs in two columns."""
    width = max(len(heading) for heading, _ in rows)
    for heading, text in rows:
        typer.echo(f"{heading:<{width}}  {text}")
