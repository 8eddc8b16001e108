"""A central training from start to end: a checkpoint after each epoch, and the best one kept."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from fedcsi import arrays, progress, seeds
from fedcsi.adapt.learner import Learner
from fedcsi.adapt.recipes import Schedule
from fedcsi.arrays import Arrays
from fedcsi.data.dataset import CsiSet
from fedcsi.errors import InputError, RunError


def torch_device(schedule: Schedule) -> str:
    """Return the device to train on, or raise `InputError`."""
    if schedule.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device: PyTorch finds no CUDA device here; use device=cpu")
    return "cuda" if schedule.device != "cpu" and torch.cuda.is_available() else "cpu"


def run_epochs(
    schedule: Schedule,
    tasks: Sequence[CsiSet],
    digest: str,
    start: Callable[[], None],
    make_learner: Callable[[], Learner],
    validate: Callable[[Arrays, int], float],
    work: Path,
) -> tuple[Arrays, int]:
    """Train on `tasks`, whose `digest` guards the checkpoint; return the best weights and epoch.

    `start` sets the first weights unless `work` has a checkpoint. `validate` returns an error.
    """
    checkpoint = work / "checkpoint.safetensors"
    if checkpoint.exists():
        state = arrays.load(checkpoint)
        if state["data"].tobytes().hex() != digest:
            raise InputError("the training data has changed since this training was begun")
        learner = make_learner()
        learner.set_weights(arrays.under("now/", state))
        learner.optimiser.set_state(arrays.under("adam/", state))
        progress.say(f"resuming after epoch {len(state['errors']) - 1}")
    else:
        start()
        learner = make_learner()
        state = {"errors": np.empty(0), "data": np.frombuffer(bytes.fromhex(digest), np.uint8)}

    # Epoch 0 trains nothing, so that scoring and saving are tried before the long work.
    for epoch in range(len(state["errors"]), schedule.epochs + 1):
        if epoch:
            rng = seeds.generator(schedule.seed, "epoch", epoch)
            samples = len(tasks) * max(map(len, tasks))
            with progress.bar(f"epoch {epoch}/{schedule.epochs}", samples) as advance:
                learner.epoch(tasks, schedule.batch, epoch - 1, schedule.epochs, rng, advance)
        weights = learner.get_weights()
        with np.errstate(all="ignore"):  # a diverged network gets the message below
            error = validate(weights, epoch)
        if not math.isfinite(error):
            raise RunError(
                f"training diverged in epoch {epoch}; start in another folder with a lower lr"
            )
        state["errors"] = np.append(state["errors"], error)
        if error <= state["errors"].min():
            state |= arrays.nest("best/", weights)
        state |= arrays.nest("now/", weights) | arrays.nest("adam/", learner.optimiser.get_state())
        arrays.save(checkpoint, state)
    return arrays.under("best/", state), int(state["errors"].argmin())
