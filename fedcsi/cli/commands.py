"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fedcsi.cli import data as data_commands
from fedcsi.cli import service as service_commands
from fedcsi.cli.common import (
    AsJson,
    Bits,
    DataFile,
    Effort,
    Engine,
    ModelName,
    OutFile,
    OutFolder,
    Overrides,
    print_rows,
    read_overrides,
    say,
    show,
)

app = typer.Typer(
    help="Federated online adaptation for massive-MIMO CSI feedback. Start with `fedcsi run`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(data_commands.data, name="data")
app.add_typer(service_commands.service, name="service")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"fedcsi {version('fedcsi')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[CONFIG] [KEY=VALUE]...",
            help="A YAML file or a shipped config: demo (the default), drift, controls, eigen, or "
            "one of the papers', such as hybridcvlnet-table6. Then settings, such as ues=8.",
        ),
    ] = None,
    engine: Engine = "local",
    out: Annotated[
        Path | None, Option(help="The folder to write; under runs/ by default. A rerun resumes.")
    ] = None,
) -> None:
    """Compare adaptation methods over a fleet of UEs, and write the report."""
    from fedcsi import api

    settings = list(words or [])
    named = settings and ("=" not in settings[0] or Path(settings[0]).is_file())
    config = settings.pop(0) if named else "demo"
    show(api.run(config, read_overrides(settings), engine=engine, out=out))


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Finished runs.")],
    as_json: AsJson = False,
    out: Annotated[
        Path | None, Option(help="Also write .html, .csv or .json, or a timeline as .svg or .png.")
    ] = None,
) -> None:
    """Show which method won, by how much, and at what cost."""
    from fedcsi.report.api import report as make_report

    result = make_report(*folders, out=out)
    if as_json:
        typer.echo(result.to_json())
    else:
        result.print()
    if out:
        say(f"wrote {out}")


@app.command()
def models() -> None:
    """List the shipped models."""
    from fedcsi import api

    print_rows([(m.name, f"{m.description} (method: {m.method})") for m in api.models()])


@app.command()
def train(
    config: Annotated[str, Argument(help="A shipped training config's name, or a YAML file.")],
    out: OutFolder,
    overrides: Overrides = None,
) -> None:
    """Pretrain a model."""
    from fedcsi import api

    model = api.train(config, read_overrides(overrides), out=out)
    say(f"{model.name} is in {out}")


@app.command()
def adapt(
    model: ModelName,
    data: DataFile,
    out: OutFolder,
    overrides: Overrides = None,
    method: Annotated[
        str | None, Option(help="dt, da-d, da-f, da-h, ...; the model's own by default.")
    ] = None,
    ues: Annotated[
        int | None, Option(help="How many UEs the file is dealt to; 8, or fewer for a tiny file.")
    ] = None,
    seed: int = 0,
    bits: Bits = None,
    test: Annotated[
        Path | None, Option(help="A CSI file to report on, instead of held-out samples.")
    ] = None,
    engine: Engine = "local",
) -> None:
    """Adapt a model to a file, over a fleet of UEs."""
    from fedcsi import api

    options: dict[str, Any] = {"method": method, "ues": ues, "seed": seed, "bits": bits}
    show(
        api.adapt(
            model, data, read_overrides(overrides), out=out, test=test, engine=engine, **options
        )
    )


@app.command()
def encode(
    model: ModelName,
    data: DataFile,
    out: OutFile,
    bits: Bits = None,
    ue: Annotated[int, Option(help="Whose encoder to use, from 0.")] = 0,
    effort: Effort = None,
) -> None:
    """Turn CSI into reports."""
    from fedcsi.experiment import coding

    header = coding.encode(model, data, out=out, bits=bits, ue=ue, effort=effort)
    say(f"wrote {header.count} reports of {header.bits} bits to {out}")


@app.command()
def decode(
    model: ModelName,
    reports: Annotated[Path, Argument(help="A file from `fedcsi encode`.")],
    out: OutFile,
) -> None:
    """Turn reports into CSI."""
    from fedcsi.experiment import coding

    say(f"wrote {coding.decode(model, reports, out=out)} samples to {out}")


@app.command()
def pairs(
    model: ModelName,
    data: DataFile,
    out: OutFile,
    ue: Annotated[int, Option(help="Whose encoder to use, from 0.")] = 0,
) -> None:
    """Write (channel, codeword) pairs, to train an encoder that never sees the decoder."""
    from fedcsi.experiment import coding

    say(f"wrote {coding.pairs(model, data, out=out, ue=ue)} pairs to {out}")


@app.command("eval")
def evaluate(
    model: ModelName,
    data: DataFile,
    bits: Bits = None,
    ue: Annotated[int | None, Option(help="One UE, from 0; the mean of all by default.")] = None,
    effort: Effort = None,
    decoder: Annotated[str | None, Option(help="Another model, to read the reports with.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on a file, through real bits."""
    from fedcsi.experiment import coding

    result = coding.evaluate(model, data, bits=bits, ue=ue, effort=effort, decoder=decoder)
    if as_json:
        typer.echo(result.model_dump_json())
        return
    mean = f", mean over {result.encoders} UEs" if result.encoders > 1 else ""
    rows = [
        ("model", result.model + mean),
        ("data", f"{result.data}, {result.samples} samples"),
        ("bits", f"{result.bits}" + " (unquantised: float32 values)" * result.unquantised),
    ]
    named = (("array", result.layout), ("setting", result.setting))
    rows += [(heading, text) for heading, text in named if text]
    if result.sgcs is None:
        rows.append(("NMSE", f"{result.nmse_db:.2f} dB"))
    else:
        rows.append(("SGCS", f"{result.sgcs:.4f}"))
    rows.append(("rho", f"{result.rho:.4f}"))
    if result.of1 is not None:
        rows.append(("OF1, CF1", f"{result.of1:.2%}, {result.cf1:.2%}"))
    print_rows(rows)
