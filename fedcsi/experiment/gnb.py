"""The gNB service: a run whose UEs are on other machines. It reads no sample and no encoder."""

import json
import secrets
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

from fedcsi import files, progress
from fedcsi.codecs.folders import MANIFEST
from fedcsi.config import RunConfig
from fedcsi.errors import InputError
from fedcsi.experiment.configs import identity
from fedcsi.experiment.fleet import Survey, sources
from fedcsi.experiment.node import BRIEF, PREPARE, SURVEY, Brief, enter
from fedcsi.experiment.plan import make_plan
from fedcsi.experiment.run import conclude, default_folder, is_finished, stage
from fedcsi.experiment.train import train_all
from fedcsi.experiment.workspace import workspace
from fedcsi.federation.job import Job
from fedcsi.flower import chores
from fedcsi.flower.nodes import Nodes
from fedcsi.flower.server_app import server_app
from fedcsi.flower.superlink import superlink

_ENGINE = "deploy"


def placement(config: RunConfig, nodes: int) -> list[int]:
    """Return each UE's node. Nodes take turns at whole groups, or at UEs if groups are too few."""
    if len(config.fleet) < nodes:
        return [ue % nodes for ue in range(config.members[-1].stop)]
    return [number % nodes for number, ues in enumerate(config.members) for _ in ues]


def serve(
    config: RunConfig,
    out: Path,
    state: Path,
    keys: Path,
    count: int,
    address: tuple[str, int],
    health_port: int,
) -> Path:
    """Run `config` with `count` nodes, dismiss them, and return the run's folder under `out`.

    The same call resumes from the checkpoints in `state`.
    """
    hosts, briefs = placement(config, count), {}
    for ue, node in enumerate(hosts):
        if node not in briefs:
            briefs[node] = Brief(version=version("fedcsi"), config=config, ues=[])
        briefs[node].ues.append(ue)
    # Without files, a mistake in the config shows before any node has to be there.
    plan = None if any(source.file for source in sources(config)) else make_plan(config)
    with superlink(keys, count, address, health_port) as (grid, context):
        progress.say(f"waiting for {count} nodes")
        nodes = Nodes(grid, count)
        survey = None if plan else _survey(nodes, briefs)
        plan = plan or make_plan(config, survey=survey)
        folder = out / default_folder(plan, _ENGINE).name
        if not is_finished(plan, folder):
            with workspace(folder, identity(plan.digest, hosts)) as work:
                # A name of its own keeps the encoders of an earlier run with these settings.
                if not (work / "name.txt").exists():
                    files.write(work / "name.txt", f"{folder.name}-{secrets.token_hex(3)}")
                root = enter(state.absolute(), (work / "name.txt").read_text())
                if config.train:
                    plan = make_plan(config, train_all(config, folder), survey)
                digests = _prepare(nodes, briefs, root, stage(plan, root))
                server_app(root, count, hosts, log=True)(grid, context)
                conclude(plan, _ENGINE, root, folder, digests)
        chores.dismiss(nodes, count)
    return folder


def _survey(nodes: Nodes, briefs: dict[int, Brief]) -> Survey:
    """Return what the nodes say of their files, which must fit together."""
    parts = {node: {BRIEF: brief.model_dump_json().encode()} for node, brief in briefs.items()}
    replies = chores.call(nodes, SURVEY, parts)
    found = {node: Survey.model_validate_json(reply) for node, reply in replies.items()}
    digests: dict[str, str] = {}
    for node, survey in found.items():
        forms = [s.model_dump(exclude={"digests"}, exclude_none=True) for s in (found[0], survey)]
        if forms[0] != forms[1]:
            raise InputError(f"node 0 has data of {forms[0]}, and node {node} of {forms[1]}")
        for path, digest in survey.digests.items():
            if digests.setdefault(path, digest) != digest:
                raise InputError(
                    f"{path} on node {node} is not the file of that name on another node; "
                    "give each node a group, and each file a name of its own"
                )
    return found[0].model_copy(update={"digests": digests})


def _prepare(nodes: Nodes, briefs: dict[int, Brief], root: Path, jobs: list[Job]) -> dict[int, str]:
    """Send each node the jobs and what its UEs start from. Return each seed's digest of samples."""
    folders = dict.fromkeys(f for job in jobs for f in (job.model, job.fallback) if f)
    places = {folder: Path("starts", str(number)) for number, folder in enumerate(folders)}
    sent = [
        job.model_copy(
            update={"model": places[job.model], "fallback": job.fallback and places[job.fallback]}
        )
        for job in jobs
    ]
    parts = {}
    for node, brief in briefs.items():
        seats = {0, *(job.seats[ue] for job in jobs for ue in (0, *brief.ues))}
        names = [MANIFEST, "shared.safetensors", *(f"encoder-{k}.safetensors" for k in seats)]
        full = brief.model_copy(update={"name": root.name, "jobs": sent})
        parts[node] = {BRIEF: full.model_dump_json().encode()} | {
            (place / name).as_posix(): (root / folder / name).read_bytes()
            for folder, place in places.items()
            for name in names
            if (root / folder / name).exists()
        }
    by_seed: dict[int, dict[str, str]] = defaultdict(dict)
    for reply in chores.call(nodes, PREPARE, parts).values():
        for seed, digests in json.loads(reply).items():
            by_seed[int(seed)] |= digests
    return {seed: identity(digests) for seed, digests in by_seed.items()}
