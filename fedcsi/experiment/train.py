"""Pretraining, from a training config to a model folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fedcsi import progress, registry
from fedcsi.adapt.trainers import TRAINERS
from fedcsi.codecs.model import MANIFEST, Model, load_model
from fedcsi.errors import InputError
from fedcsi.experiment.workspace import WORK, identity, workspace


def train_model(values: dict[str, Any], out: Path) -> Model:
    """Run the trainer that `values` names into `out`, resuming if `out` has a checkpoint."""
    if "trainer" not in values:
        raise InputError(f"a training config needs the key 'trainer': {', '.join(TRAINERS)}")
    digest = identity(values)
    if (out / MANIFEST).is_file() and not (out / WORK).exists():
        earlier = load_model(out)
        if earlier.provenance.get("config_digest") == digest:
            progress.say(f"{out} holds this model already")
            return earlier

    trainer = registry.load(TRAINERS, "trainer", str(values["trainer"]))
    with workspace(out, digest) as work:
        model = trainer({k: v for k, v in values.items() if k != "trainer"}, work / "training")
        replace(model, provenance=model.provenance | {"config_digest": digest}).save(out)
    return load_model(out)
