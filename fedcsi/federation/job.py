"""A job: one method on one model and one fleet. Its file is all that server and UEs start from.

    ROOT/jobs/KEY/job.json                  the job
    ROOT/jobs/KEY/server.safetensors        the server's checkpoint
    ROOT/jobs/KEY/rounds.jsonl              its journal of earlier rounds
    ROOT/jobs/KEY/measures.json             what the UEs measured of the final model
    ROOT/starts/N/                          a starting model that the run put together
    ROOT/ues/K/samples-SEED.safetensors     UE K's stream
    ROOT/ues/K/tests-SEED.safetensors       its test samples, which no method sees
    ROOT/ues/K/KEY/                         UE K's store

Nothing under `ues/K` is read by the server or by another UE. In a deployment the server and each
node have a ROOT of their own.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, unquote_to_bytes

import numpy as np
from pydantic import BaseModel, BeforeValidator, PlainSerializer

from fedcsi import files, registry, seeds
from fedcsi.arrays import Arrays
from fedcsi.codecs.codec import report_bytes
from fedcsi.codecs.model import Model, load_model
from fedcsi.config import FEDERATED, RunConfig
from fedcsi.errors import InputError, RunError
from fedcsi.federation import CONTROLS, METHODS
from fedcsi.federation.method import Method

#: A path that comes back from JSON byte for byte, even if it is not UTF-8.
JsonPath = Annotated[
    Path,
    PlainSerializer(lambda path: quote(os.fsencode(path)), when_used="json"),
    BeforeValidator(lambda v: os.fsdecode(unquote_to_bytes(v)) if isinstance(v, str) else v),
]


class Job(BaseModel):
    """One arm with one seed."""

    key: str
    label: str
    #: The model as the config names it.
    origin: str
    #: The starting model's folder, which the gNB and every UE have, and its fingerprint. A
    #: relative one is under ROOT.
    model: JsonPath
    fingerprint: str
    #: For each UE, the model's encoder that it starts from.
    seats: list[int]
    method: str
    config: RunConfig
    seed: int
    shape: tuple[int, int]
    #: Each UE's payload for the model's own reports.
    bits: list[int]
    control: str = FEDERATED
    #: The folder of the codec that a badly served UE falls back to. Its flag costs one more bit.
    fallback: JsonPath | None = None
    #: Digests of the files that the model has trained on once the job is done.
    trained_on: list[str] = []

    def save(self, root: Path) -> None:
        """Write the job's file."""
        files.write(job_path(root, self.key), self.model_dump_json())

    def build(self, root: Path) -> Method:
        """Return the job's method, whose model has the starting encoder of each UE."""
        model = load_model(root / self.model)
        if model.fingerprint != self.fingerprint:
            raise RunError(f"the model in {self.model} has changed since the run began")
        seated = replace(
            model, private=lambda ue: model.private(self.seats[ue]), ues=len(self.seats)
        )
        return self.controlled(build_method(self.method, seated, self.config, self.seed))

    def decodes(self, method: Method, shared: Arrays) -> bool:
        """Tell whether a model is fit to keep. Finite weights can still overflow on a report."""
        if not all(np.isfinite(array).all() for array in shared.values()):
            return False
        bits = self.bits[0]
        probes = seeds.generator("probe").integers(256, size=(2, report_bytes(bits)), dtype="u1")
        codec = method.model_with(shared, method.model.private).decoder()
        return bool(np.isfinite(codec.decode(probes, bits, self.shape)).all())

    def controlled(self, method: Method) -> Method:
        """Return `method`, within the job's control if it has one."""
        if self.control == FEDERATED:
            return method
        return registry.load(CONTROLS, "control", self.control)(method, self)


def build_method(name: str, model: Model, config: RunConfig, seed: int) -> Method:
    """Return the method `name`, set up for a run."""
    return method_for(name, model)(model, config, seed)


def method_for(name: str, model: Model) -> type[Method]:
    """Return the method `name`, or raise `InputError` if it adapts no such model."""
    method = registry.load(METHODS, "method", name)
    if method.families is not None and model.family not in method.families:
        raise InputError(
            f"method {name!r} cannot adapt {model.name}, whose own method is {model.method!r}"
        )
    return method


def job_path(root: Path, key: str) -> Path:
    """Return the file of a job."""
    return root / "jobs" / key / "job.json"


def load_jobs(root: Path) -> list[Job]:
    """Return all jobs, in the order of their keys."""
    paths = sorted(root.glob("jobs/*/job.json"))
    return [Job.model_validate_json(path.read_bytes()) for path in paths]


def checkpoint_path(root: Path, job: Job) -> Path:
    """Return the file of the server's state."""
    return job_path(root, job.key).with_name("server.safetensors")


def journal_path(root: Path, job: Job) -> Path:
    """Return the file of the rounds that the checkpoint leaves out."""
    return job_path(root, job.key).with_name("rounds.jsonl")


def measures_path(root: Path, job: Job) -> Path:
    """Return the file of the UEs' final scores."""
    return job_path(root, job.key).with_name("measures.json")


def tests_path(root: Path, ue: int, seed: int) -> Path:
    """Return the file of a UE's test samples."""
    return stream_path(root, ue, seed).with_name(f"tests-{seed}.safetensors")


def stream_path(root: Path, ue: int, seed: int) -> Path:
    """Return the file of a UE's samples."""
    return root / "ues" / str(ue) / f"samples-{seed}.safetensors"


def store_path(root: Path, ue: int, job: Job) -> Path:
    """Return the folder of a UE's private state."""
    return root / "ues" / str(ue) / job.key
