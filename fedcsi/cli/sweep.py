"""`fedcsi sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedcsi.cli.common import read_overrides, show


def sweep(
    config: Annotated[str, Argument(help="A shipped config's name, or a YAML file.")],
    overrides: Annotated[
        list[str] | None,
        Argument(
            metavar="[KEY=VALUE]...",
            help="Settings, by dotted key. Several values, as in ues=4,16,64, make an axis.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The folder to write; under runs/ by default. Finished cells are skipped."),
    ] = None,
    models: Annotated[
        bool, Option("--models", help="Keep each cell's adapted models beside its record.")
    ] = False,
) -> None:
    """Run a grid of experiments as Ray tasks, here or on the cluster at RAY_ADDRESS."""
    from fedcsi import sweeps

    show(sweeps.sweep(config, read_overrides(overrides), out=out, models=models))
