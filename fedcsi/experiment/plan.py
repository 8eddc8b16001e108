"""From a config to its jobs, with every check that needs no samples."""

import re
from dataclasses import dataclass

from fedcsi import files, registry
from fedcsi.codecs.model import Model, load_model, locate
from fedcsi.config import Arm, RunConfig
from fedcsi.data.dataset import check_memory
from fedcsi.errors import InputError
from fedcsi.experiment.configs import load_config
from fedcsi.experiment.fleet import check_fleet, sources
from fedcsi.experiment.workspace import identity
from fedcsi.federation.aggregation import AGGREGATORS
from fedcsi.federation.job import Job, build_method
from fedcsi.federation.method import METHODS
from fedcsi.validation import Settings, validate

#: The sections that an arm may change. The rest describes the data, which all arms share.
_ARM_SECTIONS = [n for n, f in RunConfig.model_fields.items() if isinstance(f.default, Settings)]


@dataclass(frozen=True)
class Plan:
    """A checked run."""

    config: RunConfig
    #: Seed by seed, and arm by arm within a seed.
    jobs: list[Job]
    #: A digest of each model and file that the config names.
    inputs: dict[str, str]

    @property
    def digest(self) -> str:
        """Equal for runs that give the same result."""
        return identity(self.config.model_dump(mode="json"), self.inputs)


def make_plan(config: RunConfig) -> Plan:
    """Return the plan, or raise `InputError`. Checks that import no codec come first."""
    if "methods" not in config.model_fields_set and load_model(config.model).method == "frozen":
        config = config.model_copy(update={"methods": config.methods[:1]})
    configs = [_arm_config(config, arm) for arm in config.methods]
    names = [arm.model or config.model for arm in config.methods]
    models = {name: load_model(name) for name in dict.fromkeys(names)}
    pairs = [
        (models[name], arm.method or models[name].method)
        for name, arm in zip(names, config.methods, strict=True)
    ]
    for _, method in pairs:
        registry.check(METHODS, "method", method)
    labels = _labels(config.methods, pairs)
    shape = check_fleet(config)

    arms = []
    for index, (arm, (model, method)) in enumerate(zip(config.methods, pairs, strict=True)):
        build_method(method, model, configs[index], config.seeds[0])
        codec = model.codec()
        if model.private(0) and method != "frozen":
            # The server holds each UE's copy of the shared weights, as bytes and as arrays.
            ues = sum(g.ues for g in config.fleet) * configs[index].federation.participation
            size = sum(array.nbytes for array in model.shared.values())
            check_memory(f"a round of {ues:,.0f} UEs", int(2 * ues * size))
        payloads = [arm.bits or group.bits or codec.default_bits for group in config.fleet]
        for payload in payloads:
            codec.check(payload, shape)
        job = Job(
            key=re.sub(r"[^\w-]+", "-", labels[index], flags=re.ASCII)[:40].strip("-"),
            label=labels[index],
            model=locate(names[index]).absolute(),
            fingerprint=model.fingerprint,
            method=method,
            config=configs[index],
            seed=0,
            shape=shape,
            bits=[b for b, g in zip(payloads, config.fleet, strict=True) for _ in range(g.ues)],
        )
        arms.append(job)
    width = len(str(len(arms) * len(config.seeds)))
    jobs: list[Job] = []
    for seed in config.seeds:
        for job in arms:
            key = f"{len(jobs):0{width}}-{job.key}-seed{seed}"
            jobs.append(job.model_copy(update={"key": key, "seed": seed}))
    inputs = {name: model.fingerprint for name, model in models.items()}
    paths = [path for source in sources(config) for path in (source.file, source.test_file) if path]
    return Plan(config, jobs, inputs | {path: files.digest(path) for path in paths})


def _arm_config(config: RunConfig, arm: Arm) -> RunConfig:
    for key in arm.set:
        if key.partition(".")[0] not in _ARM_SECTIONS:
            raise InputError(f"a method can set keys of {', '.join(_ARM_SECTIONS)}, not {key!r}")
    dotted: dict[str, object] = {}
    for key, value in arm.set.items():
        inner = value.items() if isinstance(value, dict) else None
        dotted |= {f"{key}.{name}": item for name, item in inner} if inner else {key: value}
    own = validate(RunConfig, load_config(config.model_dump(), dotted))
    registry.check(AGGREGATORS, "aggregator", own.federation.aggregator)
    return own


def _labels(arms: list[Arm], pairs: list[tuple[Model, str]]) -> list[str]:
    """Name an arm by its method, and by its model too where that alone would be unclear."""
    methods = [method for _, method in {(model.name, method) for model, method in pairs}]
    labels = []
    for arm, (model, method) in zip(arms, pairs, strict=True):
        if model.method == "frozen":
            default = model.name
        elif arm.model and (method == "frozen" or methods.count(method) > 1):
            default = f"{model.name} {method}"
        else:
            default = method
        labels.append(arm.label or default + (f" {arm.bits} bits" if arm.bits else ""))
        if labels[-1] in labels[:-1]:
            raise InputError(f"methods: {labels[-1]!r} is listed twice; give each its own label")
    return labels
