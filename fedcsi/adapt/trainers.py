"""The pretraining recipes, named by a training config's `trainer` key.

A trainer is a function `(values, work) -> Model`. It validates `values`, the config's other keys,
before any work, and may keep a checkpoint to resume from in the folder `work`, which need not exist
yet. The caller saves the model and then removes `work`.
"""

from typing import Any

TRAINERS = {
    "atc": "fedcsi.adapt.atc.pretrain:pretrain",
    "atc-eigen": "fedcsi.adapt.eigen.pretrain:pretrain",
    "klt": "fedcsi.adapt.klt:pretrain",
    "neural": "fedcsi.adapt.pretrain:pretrain",
    "separate": "fedcsi.adapt.separate:pretrain",
}

#: The trainers that a run may use, each as a function `(values) -> Model` that checks a config and
#: returns a model with the layout of its result.
UNTRAINED = {"neural": "fedcsi.adapt.pretrain:untrained"}


def trainer_values(config: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a training config that its trainer is given."""
    return {key: value for key, value in config.items() if key != "trainer"}
