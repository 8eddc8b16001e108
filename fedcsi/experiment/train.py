"""Pretraining, from a training config to a model folder: alone, or for the run that needs it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fedcsi import files, progress, registry
from fedcsi.adapt.trainers import TRAINERS, UNTRAINED, trainer_values
from fedcsi.codecs.folders import MANIFEST
from fedcsi.codecs.model import Model, load_model
from fedcsi.config import RunConfig
from fedcsi.errors import within
from fedcsi.experiment.configs import identity
from fedcsi.experiment.inputs import companions, named_files, own_code
from fedcsi.experiment.lineup import recipes
from fedcsi.experiment.workspace import tidy, workspace


def train_model(values: dict[str, Any], out: Path) -> Model:
    """Run the trainer that `values` names into `out`, resuming if `out` has a checkpoint."""
    named = _digests(values)
    further = [*map(files.digest, companions(named_files(values))), *own_code(values)]
    digest = identity(values, named)
    if (out / MANIFEST).is_file():
        earlier = load_model(out)
        made = earlier.provenance  # up to 0.2.0, it had no further digests
        if (made.get("config_digest"), made.get("further_digests", further)) == (digest, further):
            progress.say(f"{out} holds this model already")
            tidy(out)
            return earlier

    trainer = registry.load(TRAINERS, "trainer", str(values["trainer"]))
    with workspace(out, identity(values, named + further)) as work:
        model = trainer(trainer_values(values), work / "training")
        made = {"config_digest": digest, "files": named, "further_digests": further}
        replace(model, provenance=model.provenance | made).save(out)
    return load_model(out)


def untrained(name: str, values: dict[str, Any]) -> Model:
    """Check a run's recipe, and return a model that has the layout of its result."""
    with within(f"train.{name}"):
        build = registry.load(UNTRAINED, "trainer", str(values["trainer"]))
        return build(trainer_values(values))


def train_all(config: RunConfig, out: Path) -> dict[str, Path]:
    """Train what is not yet there, and return each model's folder."""
    parent = Path(config.trained_folder) if config.trained_folder else out / "trained"
    folders = {}
    for name, values in recipes(config).items():
        progress.say(f"training {name}")
        folders[name] = parent / folder_name(name, values)
        train_model(values, folders[name])
    return folders


def training_digest(values: dict[str, Any]) -> str:
    """Return a digest of a training config and of the files that it names."""
    return identity(values, _digests(values))


def folder_name(name: str, values: dict[str, Any]) -> str:
    """Return what the folder of a model that a run trains is called."""
    return f"{files.slug(name)}-{identity(values, _digests(values), *own_code(values))[:8]}"


def _digests(values: dict[str, Any]) -> list[str]:
    return sorted(map(files.digest, named_files(values)))
