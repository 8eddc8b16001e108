"""From a config whose names are checked to its jobs, with every check that needs no samples."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fedcsi import files
from fedcsi.codecs.folders import locate
from fedcsi.codecs.model import Model, load_model
from fedcsi.config import FEDERATED, Arm, RunConfig
from fedcsi.csi.eigen import Ports
from fedcsi.data.dataset import check_memory
from fedcsi.errors import InputError
from fedcsi.experiment import lineup
from fedcsi.experiment.arms import payload_bits, starting_model
from fedcsi.experiment.configs import identity
from fedcsi.experiment.fleet import Survey, check_fleet, data_files, file_digests, fleet_ports
from fedcsi.experiment.inputs import own_code
from fedcsi.experiment.train import training_digest, untrained
from fedcsi.federation.job import Job, build_method, method_for
from fedcsi.federation.method import Method
from fedcsi.text import shown

#: Where a run on eigenvectors draws its curves, unless it says otherwise.
_EIGEN_CURVE_BITS = [48, 62, 84, 111, 168, 279]


@dataclass(frozen=True)
class Plan:
    """A checked run."""

    config: RunConfig
    #: Seed by seed, and arm by arm within a seed.
    jobs: list[Job]
    #: A digest of each model, recipe and file that the run reads.
    inputs: dict[str, str]
    #: Starting models that are in no folder yet, by the place in the work folder that jobs name.
    derived: dict[Path, Model]
    #: The array, if the samples are eigenvectors.
    ports: Ports | None = None
    #: The `inputs` that the config does not name: the files beside a CsiNet file.
    unnamed: frozenset[str] = frozenset()
    #: Digests of the user's own code.
    code: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        """Equal for runs that give the same result."""
        return identity(self.config.model_dump(mode="json"), self.inputs, *self.code)


def make_plan(
    config: RunConfig, folders: Mapping[str, Path] | None = None, survey: Survey | None = None
) -> Plan:
    """Return the plan, or raise `InputError`.

    `folders` has the models that the config trains. Without it, untrained ones stand in for them,
    and the plan is only good for its checks and its digest. With a `survey`, no data file is read.
    """
    recipes = lineup.recipes(config)
    places = {name: locate(name) for name in lineup.used_models(config) if name not in recipes}
    places.update(folders or {})
    models = {name: load_model(folder) for name, folder in places.items()}
    named = models.get(config.model)
    if "methods" not in config.model_fields_set and named and not _own_method(named).adapts:
        config = config.model_copy(update={"methods": config.methods[:1]})
    arms = lineup.arms_of(config)
    shape = survey.shape if survey else check_fleet(config)
    ports = survey.ports if survey else fleet_ports(config)
    if ports:
        config = _for_eigenvectors(config)
    models |= {n: untrained(n, values) for n, values in recipes.items() if n not in models}
    stored, models = models, {name: model.for_data(ports) for name, model in models.items()}

    starts: dict[tuple[object, ...], tuple[Model, list[int]]] = {}
    derived, jobs, pairs = {}, [], []
    for arm in arms:
        own, settings = lineup.model_names(config, arm), lineup.arm_config(config, arm)
        method = method_for(arm.method or models[own[0]].method, models[own[0]])
        key = (*own, method.prepare)
        if key not in starts:
            starts[key] = starting_model([models[n] for n in own], method, config.fleet)
        model, seats = starts[key]
        place = places.get(own[0], Path()).absolute()
        if model is not stored[own[0]]:
            place = Path("starts", str(list(starts).index(key)))
            derived[place] = model
        name = arm.method or model.method
        built = build_method(name, model, settings, config.seeds[0])
        if arm.control != FEDERATED and not (built.rounds and built.alone):
            raise InputError(f"method {name!r} has no {arm.control} control")
        fallback = _fallback(settings, model)
        pairs.append((model, name))
        job = Job(
            key="",
            label="",
            origin=shown(" & ".join(own)),
            model=place,
            fingerprint=model.fingerprint,
            seats=seats,
            method=name,
            config=settings,
            seed=0,
            shape=shape,
            bits=_payloads(arm, model, seats, settings, shape, fallback),
            control=arm.control,
            fallback=fallback,
        )
        job.controlled(built)  # a control checks its own settings
        if built.adapts:
            _check_round_memory(job, model)
        jobs.append(job)

    labels, width = _labels(arms, pairs), len(str(len(jobs) * len(config.seeds)))
    keyed: list[Job] = []
    for seed, (job, label) in itertools.product(config.seeds, zip(jobs, labels, strict=True)):
        keys = {"key": f"{len(keyed):0{width}}-{files.slug(label)}-seed{seed}", "label": label}
        keyed.append(job.model_copy(update=keys | {"seed": seed}))
    inputs = {name: model.fingerprint for name, model in models.items()}
    inputs |= {name: training_digest(values) for name, values in recipes.items()}
    digests = survey.digests if survey else file_digests(config)
    unnamed = frozenset(map(shown, digests.keys() - data_files(config)))
    code = tuple(own_code(config.model_dump()))
    return Plan(config, keyed, shown(inputs | digests), derived, ports, unnamed, code)


def _own_method(model: Model) -> type[Method]:
    return method_for(model.method, model)


def _for_eigenvectors(config: RunConfig) -> RunConfig:
    """Change the defaults that are for channels."""
    if config.sum_rate_users:
        raise InputError("sum_rate_users needs channels, and the data holds eigenvectors")
    changes: dict[str, object] = {"source_test_samples": 0}  # the source, CDL, is channels
    if "curve_bits" not in config.model_fields_set and not config.duration:
        changes["curve_bits"] = _EIGEN_CURVE_BITS
    if "fallback" not in config.online.model_fields_set:
        changes["online"] = config.online.model_copy(update={"fallback": "etype2"})
    return config.model_copy(update=changes)


def _payloads(
    arm: Arm,
    model: Model,
    seats: list[int],
    config: RunConfig,
    shape: tuple[int, int],
    fallback: Path | None,
) -> list[int]:
    """Return each UE's bits for the model: its payload, less the fallback's flag."""
    payloads: list[int] = []
    for group in config.fleet:
        codec = model.codec(seats[len(payloads)])
        bits = payload_bits(arm.bits or group.bits, codec)
        if fallback:
            bits -= bits != codec.unquantised_bits
            try:
                load_model(fallback).for_data(model.ports).codec().check(bits, shape)
            except InputError as error:
                raise InputError(
                    f"online.fallback, whose flag takes one bit: {error}; null switches it off"
                ) from None
        codec.check(bits, shape)
        payloads += [bits] * group.ues
    return payloads


def _fallback(config: RunConfig, model: Model) -> Path | None:
    """Return the fallback codec's folder, on a timeline whose model is another."""
    if not (config.duration and config.online.fallback):
        return None
    folder = locate(config.online.fallback).absolute()
    same = load_model(folder).for_data(model.ports).fingerprint == model.fingerprint
    return None if same else folder


def _check_round_memory(job: Job, model: Model) -> None:
    """The server holds each UE's copy of a network's shared weights, as bytes and as arrays."""
    if model.private(0):
        ues = len(job.bits) * job.config.federation.participation
        size = sum(array.nbytes for array in model.shared.values())
        check_memory(f"a round of {ues:,.0f} UEs", int(2 * ues * size))


def _labels(arms: list[Arm], pairs: list[tuple[Model, str]]) -> list[str]:
    """Name an arm by its method, and by its model too where that alone would be unclear."""
    methods = [method for _, method in {(model.name, method) for model, method in pairs}]
    labels = []
    for arm, (model, method) in zip(arms, pairs, strict=True):
        if not _own_method(model).adapts:
            default = model.name
        elif arm.model and (not method_for(method, model).adapts or methods.count(method) > 1):
            default = f"{model.name} {method}"
        else:
            default = method
        default += f", {arm.control}" * (arm.control != FEDERATED)
        labels.append(arm.label or default + _payload_mark(arm.bits))
        if labels[-1] in labels[:-1]:
            raise InputError(f"methods: {labels[-1]!r} is listed twice; give each its own label")
    return labels


def _payload_mark(payload: int | str | None) -> str:
    return f" {payload} bits" if isinstance(payload, int) else f" {payload}" if payload else ""
