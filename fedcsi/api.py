"""Every command as a Python function. `docs/python.md` has examples.

A mistake in an argument, a config or a file raises `InputError`; a run that cannot finish raises
`RunError`. Progress goes to stderr.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcsi import registry
from fedcsi.config import DEFAULT_UES, RunConfig
from fedcsi.errors import InputError, RunError
from fedcsi.experiment.configs import Config, load_config
from fedcsi.experiment.names import check_training, checked_run
from fedcsi.files import StrPath
from fedcsi.flower import ENGINES
from fedcsi.models import ENCODERS

if TYPE_CHECKING:
    from fedcsi.codecs.model import Model, load_model
    from fedcsi.data.csifile import info, read_csi
    from fedcsi.data.importing import Imported, import_data
    from fedcsi.data.scenarios import generate, generate_file
    from fedcsi.experiment.coding import Evaluation, decode, encode, evaluate, pairs
    from fedcsi.report.api import Report, SweepReport, report
    from fedcsi.sweeps import Sweep, sweep

#: Where the names above live. Each is imported on first use, so that a mistake is told at once.
_HOMES = {
    "codecs.model": ("Model", "load_model"),
    "data.csifile": ("info", "read_csi"),
    "data.importing": ("Imported", "import_data"),
    "data.scenarios": ("generate", "generate_file"),
    "experiment.coding": ("Evaluation", "decode", "encode", "evaluate", "pairs"),
    "report.api": ("Report", "SweepReport", "report"),
    "sweeps": ("Sweep", "sweep"),
}

__all__ = [
    "Evaluation",
    "Imported",
    "InputError",
    "Model",
    "Report",
    "Run",
    "RunError",
    "Sweep",
    "SweepReport",
    "adapt",
    "decode",
    "encode",
    "evaluate",
    "generate",
    "generate_file",
    "import_data",
    "info",
    "load_model",
    "models",
    "pairs",
    "read_csi",
    "register_encoder",
    "report",
    "run",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"fedcsi.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


@dataclass(frozen=True)
class Run:
    """A finished run."""

    #: Holds `run.json`, `report.html`, `report.csv` and the adapted models.
    folder: Path
    report: "Report"

    @classmethod
    def reported(cls, folder: Path) -> "Run":
        """Write the report's files into a folder that has its record."""
        from fedcsi.report.api import report

        result = report(folder, out=folder / "report.html")
        result.write(folder / "report.csv")
        return cls(folder, result)


def run(
    config: Config = "demo",
    overrides: Mapping[str, Any] | None = None,
    *,
    engine: str = "local",
    out: StrPath | None = None,
) -> Run:
    """Run an experiment and write its report. The same call resumes an interrupted run.

    Args:
        config: a shipped config's name, a YAML file or a mapping.
        overrides: values by dotted key, such as `{"federation.rounds": 5}`.
        engine: `local`, `ray` or `deploy`; all give the same numbers.
        out: the folder to write; by default `runs/NAME-DIGEST`.
    """
    checked = _checked(config, overrides, engine)
    from fedcsi.experiment.plan import make_plan

    plan = make_plan(checked)
    from fedcsi.experiment.run import default_folder, execute

    folder = default_folder(plan, engine) if out is None else Path(out)
    execute(plan, engine, folder)
    return Run.reported(folder)


def _checked(config: Config, overrides: Mapping[str, Any] | None, engine: str) -> RunConfig:
    registry.check(ENGINES, "engine", engine)
    return checked_run(load_config(config, overrides))


def adapt(
    model: StrPath,
    data: StrPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    method: str | None = None,
    ues: int | None = None,
    seed: int = 0,
    bits: int | None = None,
    test: StrPath | None = None,
    engine: str = "local",
) -> Run:
    """Adapt `model` to the CSI file `data`, dealt to `ues` UEs at random. `out` becomes a model.

    `method` and `bits` default to the model's own, and `ues` to 8, or one for each sample of a file
    that has fewer. The report uses the CSI file `test` if there is one, and otherwise the samples
    that the UEs held out. `overrides` are as for `run`.
    """
    source = {"file": str(data), "test_file": None if test is None else str(test)}
    config = {
        "name": "adapt",
        "model": model if isinstance(model, str) else str(Path(model).absolute()),
        "methods": [{"method": method}],
        "data": source,
        "ues": DEFAULT_UES if ues is None else ues,
        "seeds": [seed],
        "bits": bits,
    }
    if ues is None:
        _checked(config, overrides, engine)
        from fedcsi.data.csifile import peek

        config["ues"] = min(DEFAULT_UES, peek(data)[0])
    return run(config, overrides, engine=engine, out=out)


def train(config: Config, overrides: Mapping[str, Any] | None = None, *, out: StrPath) -> "Model":
    """Pretrain a model into the folder `out`. The same call resumes an interrupted training."""
    values = load_config(config, overrides)
    check_training(values)
    from fedcsi.experiment.train import train_model

    return train_model(values, Path(out))


def register_encoder(name: str, module: Callable[[int], Any]) -> None:
    """Let configs call an encoder of your own by `name`.

    `module(values)` returns a `torch.nn.Module` that maps real `[batch, 2, angle, delay]` to
    `[batch, values]`. `docs/extending.md` has an example.
    """
    if isinstance(ENCODERS.get(name), str):
        raise InputError(f"{name!r} is a built-in encoder; choose another name")
    ENCODERS[name] = module


def models() -> "list[Model]":
    """Return the shipped models."""
    from fedcsi.codecs.folders import shipped_names
    from fedcsi.codecs.model import load_model

    return [load_model(name) for name in shipped_names()]
