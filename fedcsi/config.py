"""The settings of a run. `docs/config.md` is their reference."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fedcsi.text import shown
from fedcsi.validation import Settings

DEFAULT_UES = 8
MAX_UES = 100_000
MAX_SAMPLES = 1_000_000
MAX_BITS = 65_536
#: The `control` of an arm that has none.
FEDERATED = "federated"

Share = Annotated[float, Field(ge=0, le=1)]
Bits = Annotated[int, Field(ge=1, le=MAX_BITS)]
#: A number of bits, or a network's float32 values whatever its ratio.
Payload = Bits | Literal["unquantised"]
UeCount = Annotated[int, Field(ge=1, le=MAX_UES)]
SampleCount = Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
OneOrMany = BeforeValidator(
    lambda value: value if isinstance(value, list | tuple) else [value] * (value is not None)
)
#: Lets `seeds=0,1,2` stand for `seeds=[0,1,2]`.
Commas = BeforeValidator(
    lambda value: [part.strip() for part in value.split(",")] if isinstance(value, str) else value
)


class Source(Settings):
    """Where samples come from: a scenario with its settings, or a CSI file."""

    scenario: str | None = None
    settings: dict[str, Any] = {}
    file: str | None = None
    test_file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        """A bare string is a file if it looks like a path, and otherwise a scenario."""
        if not isinstance(value, str):
            return value
        return {"file" if set(value) & set("./\\") else "scenario": value}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.scenario is None) == (self.file is None):
            raise ValueError("give either a scenario or a file")
        if self.scenario and self.test_file:
            raise ValueError("test_file goes with a file; a scenario makes its own test samples")
        if self.file and self.settings:
            raise ValueError("settings go with a scenario, not with a file")
        return self

    @property
    def name(self) -> str:
        """The scenario, or the file without its folder."""
        return self.scenario or shown(Path(self.file or "").name)

    @property
    def files(self) -> list[str]:
        """The files that it names."""
        return [path for path in (self.file, self.test_file) if path]


class Phase(Settings):
    """A stretch of a timeline."""

    data: Source
    rounds: Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
    #: The first rounds, over which this phase's samples take over from those of the one before.
    blend: NonNegativeInt = 0
    #: Above zero, each UE moves along one track.
    speed_mps: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.blend > self.rounds:
            raise ValueError("blend cannot be longer than the phase's rounds")
        if self.speed_mps and self.data.file:
            raise ValueError("speed_mps goes with a scenario; a file is played in its own order")
        return self


class Group(Settings):
    """UEs that share their sources, the way these are dealt, their payload and their encoder."""

    data: Annotated[list[Source], OneOrMany, Field(min_length=1)] = [
        Source(scenario="cost2100-indoor")
    ]
    ues: UeCount = DEFAULT_UES
    samples: SampleCount | None = None
    test_samples: SampleCount | None = None
    shards: str = "iid"
    bits: Payload | None = None
    encoder: str | None = None
    task: NonNegativeInt | None = None
    timeline: list[Phase] = []
    #: The first and the last round in which the UEs are in the cell.
    join: PositiveInt = 1
    leave: PositiveInt | None = None
    fault: Literal["nan", "huge", "sign-flip", "noise"] | None = None

    @property
    def sources(self) -> list[Source]:
        """Where the group's samples come from."""
        return [phase.data for phase in self.timeline] or self.data

    def in_cell(self, round: int) -> bool:
        """Tell whether the UEs have joined by this round, and have not left."""
        return self.join <= round <= (self.leave or round)


class Arm(Settings):
    """One row of the comparison: a method on a model."""

    method: str | None = None
    #: A list gives each group a model, and the gNB a decoder for each.
    model: str | list[str] | None = None
    label: str | None = None
    bits: Payload | None = None
    control: str = FEDERATED
    set: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"method": value} if isinstance(value, str) else value


class FederationSettings(Settings):
    """The server's side of a run."""

    rounds: PositiveInt | None = None
    participation: Annotated[float, Field(gt=0, le=1)] = 1.0
    quorum: Annotated[float, Field(gt=0, le=1)] = 0.5
    deadline_seconds: PositiveFloat | None = None
    aggregator: str = "fedavg"
    prox_mu: NonNegativeFloat = 0.01
    server_lr: PositiveFloat = 1e-2
    joint_alpha: Share = 0.3
    trim: Annotated[float, Field(ge=0, lt=0.5)] = 0.125
    batch_norm: Literal["average", "local", "frozen"] = "frozen"
    update_bits: Literal[1, 2, 3, 4, 5, 6, 7, 8, 32] = 3
    update_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    screen: bool = True
    vote: bool = True
    upload_bits: Annotated[int, Field(ge=64, le=4096)] = 2048


class LocalSettings(Settings):
    """A UE's training of a network in one round."""

    epochs: PositiveInt = 2
    batch: PositiveInt = 25
    lr: PositiveFloat = 1e-2
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.5
    augment_from: Share = 0.47
    augment_sigma: NonNegativeFloat = 0.03


class DaSettings(Settings):
    """Domain adaptation, eqs. 21 to 29 of HybridCVLNet."""

    distribution_weight: NonNegativeFloat = 0.01
    adversarial_weight: NonNegativeFloat = 0.003
    confidence: Share = 0.9
    mask: Literal["always", "training", "never"] = "always"


class AtcSettings(Settings):
    """Adaptation of the adaptive transform codec."""

    categories: Annotated[int, Field(ge=0, le=8)] = 4
    context_exchanges: Annotated[int, Field(ge=0, le=1000)] = 8
    samples: SampleCount = 480
    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    forgetting: Share = 0.5


class StreamSettings(Settings):
    """How samples and messages reach the UEs of a timeline. All arms meet the same luck."""

    samples: Annotated[int, Field(ge=1, le=10_000)] = 20
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    straggle: Annotated[float, Field(ge=0, lt=1)] = 0.0
    report_loss: Annotated[float, Field(ge=0, lt=1)] = 0.0
    snr_db: Annotated[float, Field(ge=-30, le=100)] | None = None


class OnlineSettings(Settings):
    """When a run on a timeline adapts, and what it does to stay safe."""

    policy: Literal["never", "periodic", "on-drift"] = "on-drift"
    period: PositiveInt = 1
    buffer: Annotated[int, Field(ge=10, le=10_000)] = 200
    pace: Annotated[float, Field(gt=0, le=1)] = 0.5
    alarm_z: PositiveFloat = 5.0
    settle_db: NonNegativeFloat = 0.05
    archive: Annotated[int, Field(ge=0, le=32)] = 4
    fallback: str | None = "topk"


class RunConfig(Group):
    """An experiment: every arm runs on the same UEs, once for each seed."""

    name: str = "run"
    model: str = "hybridcvlnet-16"
    methods: Annotated[list[Arm], OneOrMany, Commas, Field(min_length=1)] = [
        Arm(method="frozen"),
        Arm(),
    ]
    seeds: Annotated[list[NonNegativeInt], OneOrMany, Commas, Field(min_length=1)] = [0]
    groups: list[Group] = []
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    source_test_samples: Annotated[int, Field(ge=0, le=MAX_SAMPLES)] = 500
    curve_bits: Annotated[list[Bits], OneOrMany, Commas] = []
    mismatch_samples: Annotated[int, Field(ge=0, le=MAX_SAMPLES)] = 100
    sum_rate_users: Annotated[int, Field(ge=0, le=32)] = 0
    category_maps: bool = False
    #: Training configs, by the name that `model` and `methods` call their result.
    train: dict[str, dict[str, Any]] = {}
    training: dict[str, Any] = {}
    trained_folder: str | None = None
    ratios: Annotated[list[PositiveInt], OneOrMany, Commas, Field(min_length=1)] = [16]
    federation: FederationSettings = FederationSettings()
    local: LocalSettings = LocalSettings()
    da: DaSettings = DaSettings()
    atc: AtcSettings = AtcSettings()
    stream: StreamSettings = StreamSettings()
    online: OnlineSettings = OnlineSettings()
    #: Free keys for the user's own parts. Left empty, it is no part of a record or a digest.
    custom: dict[str, JsonValue] = Field(default={}, exclude_if=lambda keys: not keys)

    @model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds must differ; a repeated seed would shrink the intervals")
        return self

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, values: Any) -> Any:
        """A group takes the keys that it leaves out from the top level."""
        if not isinstance(values, dict) or not isinstance(values.get("groups"), list):
            return values
        common = {key: value for key, value in values.items() if key in Group.model_fields}
        groups = [common | g if isinstance(g, dict) else g for g in values["groups"]]
        return values | {"groups": groups}

    @property
    def duration(self) -> int:
        """The rounds of the longest timeline; 0 if the UEs hold fixed shards."""
        return max(sum(phase.rounds for phase in group.timeline) for group in self.fleet)

    def group_of(self, ue: int) -> Group:
        """Return the group of a UE."""
        return next(g for g, ues in zip(self.fleet, self.members, strict=True) if ue in ues)

    @property
    def members(self) -> list[range]:
        """The UEs of each group."""
        ends = list(itertools.accumulate(group.ues for group in self.fleet))
        return [range(end - group.ues, end) for end, group in zip(ends, self.fleet, strict=True)]

    @property
    def fleet(self) -> list[Group]:
        """The groups, or the one group that the top level describes."""
        return self.groups or [self]


#: The sections that an arm may change. The rest describes the data, which all arms share.
ARM_SECTIONS = ["federation", "local", "da", "atc", "online", "custom"]
