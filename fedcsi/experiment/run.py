"""A run from end to end: deal the samples, federate, measure, and write models and record."""

import platform
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path

from fedcsi import cores, files, progress, registry
from fedcsi.codecs.model import load_model
from fedcsi.config import RunConfig
from fedcsi.experiment import crosschecks
from fedcsi.experiment.assess import assess
from fedcsi.experiment.configs import identity
from fedcsi.experiment.fleet import Member, build_fleet, fleet_digest, has_tests, sources
from fedcsi.experiment.plan import Plan, make_plan
from fedcsi.experiment.reference import eigenvectors
from fedcsi.experiment.site import settle
from fedcsi.experiment.train import train_all
from fedcsi.experiment.workspace import tidy, workspace
from fedcsi.federation.adapted import adapted_model
from fedcsi.federation.job import Job, load_jobs
from fedcsi.federation.measures import Measures
from fedcsi.federation.state import ServerState
from fedcsi.flower import CONFIG, ENGINES
from fedcsi.records import NO_CODE, OWN_CODE, RECORD, RunRecord, load_record
from fedcsi.text import shown
from fedcsi.validation import validate

_LIBRARIES = ("fedcsi", "flwr", "numba", "numpy", "ray", "torch")


def default_folder(plan: Plan, engine: str) -> Path:
    """Return `runs/NAME-DIGEST`, so that the same command resumes and another starts afresh."""
    name = files.slug(plan.config.name) or "run"
    return Path("runs", f"{name}-{identity(plan.digest, engine, version('fedcsi'))[:8]}")


def execute(plan: Plan, engine: str, out: Path) -> None:
    """Run `plan` into `out`, going on from the last finished round if `out` has one."""
    if is_finished(plan, out):
        return
    config = plan.config
    fleet_of = lru_cache(maxsize=1)(partial(build_fleet, config))  # one seed in memory at a time
    with workspace(out, plan.digest) as root:
        if config.train:
            (root / "begun").touch()  # keeps the folder this run's, should a training be cut short
            plan = make_plan(config, train_all(config, out))
        digests = {}
        for seed, job in {job.seed: job for job in plan.jobs}.items():
            digests[seed] = fleet_digest(fleet_of(seed))
            if engine != "deploy":  # whose nodes draw their own
                settle(root, job, dict(enumerate(fleet_of(seed))))
        stage(plan, root)
        trained = {"trained_folder": config.trained_folder or str(out / "trained")}
        files.write(root / CONFIG, config.model_copy(update=trained).model_dump_json())
        registry.load(ENGINES, "engine", engine)(root)
        conclude(plan, engine, root, out, digests, fleet_of)


def is_finished(plan: Plan, out: Path) -> bool:
    """Tell whether `out` holds this very run already, and say so if it does."""
    if not (out / RECORD).is_file():
        return False
    earlier = load_record(out)
    # Validation fills in the keys that are newer than the record.
    settings = validate(RunConfig, earlier.config).model_dump(mode="json")
    if OWN_CODE in earlier.environment:
        same = (earlier.inputs, earlier.environment[OWN_CODE]) == (plan.inputs, _code(plan))
    else:  # up to 0.2.0, a record had neither that nor the files beside a CsiNet file
        same = earlier.inputs == {n: d for n, d in plan.inputs.items() if n not in plan.unnamed}
    if not (same and settings == plan.config.model_dump(mode="json")):
        return False
    made = "fedcsi {fedcsi} on the {engine} engine".format_map(earlier.environment)
    progress.say(f"{out} holds this run already, made by {made}; remove it to run it again")
    tidy(out)
    return True


def _code(plan: Plan) -> str:
    return identity(plan.code)[:12] if plan.code else NO_CODE


def stage(plan: Plan, root: Path) -> list[Job]:
    """Write the jobs, and the starting models that are in no folder yet. Return the jobs."""
    for place, start in plan.derived.items():
        start.save(root / place)
    own = {plan.inputs[shown(source.file)] for source in sources(plan.config) if source.file}
    places = {job.model for job in plan.jobs}
    seen = {place: load_model(root / place).provenance.get("files", []) for place in places}
    for job in plan.jobs:
        job.model_copy(update={"trained_on": sorted(own.union(seen[job.model]))}).save(root)
    return load_jobs(root)


def conclude(
    plan: Plan,
    engine: str,
    root: Path,
    out: Path,
    digests: dict[int, str],
    fleet_of: Callable[[int], list[Member]] | None = None,
) -> None:
    """Write the models and the record of the finished jobs under `root`.

    `fleet_of` gives a seed's UEs, where their stores are under `root` too. Without it the models
    have no encoders, and the record no cross-checks.
    """
    config, jobs = plan.config, load_jobs(root)
    # All arms are scored on the same UEs, and pair up only with runs that lack the same ones.
    absent = dict(sorted(pair for job in jobs for pair in Measures.open(root, job).missing.items()))
    notes = [_absence(absent)] if absent else []
    if absent:
        progress.say(notes[0])
        digests = {seed: identity(digest, list(absent)) for seed, digest in digests.items()}
    trials, first = [], []
    for job in jobs:
        method, state = job.build(root), ServerState.open(root, job)
        versions = dict(enumerate(state.ledger.versions if fleet_of else []))
        base, model = method.model, adapted_model(root, job, method, state.news, versions)
        trials.append(assess(root, job, base, state.ledger, absent))
        if fleet_of:
            crosschecks.extend(trials[-1], job, model, fleet_of(job.seed))
        if job.seed == config.seeds[0] and method.one_decoder:
            first.append((job, model))
        notes += [
            f"{base.name} has already trained on {path}, so scores on that file flatter it."
            for path, digest in plan.inputs.items()
            if digest in base.provenance.get("files", [])
        ]
        model = replace(model, provenance=model.provenance | {"data_digest": digests[job.seed]})
        if len(jobs) == 1:
            model.save(out)
        elif method.rounds:
            model.save(out / "models" / job.key)
    RunRecord(
        name=config.name,
        config=config.model_dump(mode="json"),
        inputs=plan.inputs,
        data_digests=digests,
        tested_on="test" if has_tests(config) else "validation",
        notes=list(dict.fromkeys(notes)),
        environment=_environment(engine) | {OWN_CODE: _code(plan)},
        trials=trials,
        pairings=crosschecks.pairings(first, fleet_of(config.seeds[0])) if fleet_of else [],
        eigenvectors=eigenvectors(plan, fleet_of),
    ).save(out)


def _absence(absent: dict[int, str]) -> str:
    ue, reason = next(iter(absent.items()))
    others = f" and {len(absent) - 1} more" * (len(absent) > 1)
    return f"The final scores of every arm leave out UE {ue}{others}, which sent none: {reason}"


def _environment(engine: str) -> dict[str, str]:
    return {
        "engine": engine,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "cores": str(cores.available()),
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
    }
