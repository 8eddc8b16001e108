"""The keys of each built-in trainer. They are checked before a slow library is imported."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fedcsi.config import Bits, Commas, OneOrMany, SampleCount, Share, Source
from fedcsi.models.settings import MAX_TASKS, NetworkSettings
from fedcsi.validation import Settings


class Schedule(Settings):
    """The keys that all central trainings of a network have."""

    name: str | None = None
    description: str | None = None
    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.03
    seed: NonNegativeInt = 0
    epochs: PositiveInt = 10
    batch: PositiveInt = 64
    lr: PositiveFloat = 3e-3
    dense_rate: PositiveFloat = 0.03
    device: Literal["auto", "cpu", "cuda"] = "auto"


class Task(Settings):
    """An encoder and its channels. Each defaults to that of the top level."""

    encoder: str | None = None
    data: Source | None = None


class PretrainSettings(Schedule):
    """The keys of a training config whose `trainer` is `neural`."""

    network: NetworkSettings = NetworkSettings()
    data: Source = Source(scenario="cdl")
    samples: SampleCount | None = None
    tasks: Annotated[list[Task], Field(min_length=1, max_length=MAX_TASKS)] = [Task()]
    sharing: Literal["joint", "hard"] = "joint"
    alpha: Share | None = None
    bits: Annotated[list[Bits], OneOrMany, Commas] = []
    label_weight: NonNegativeFloat | None = None
    augment_from: Share = 0.47
    augment_sigma: NonNegativeFloat = 0.03

    @model_validator(mode="after")
    def _stems_follow_tasks(self) -> Self:
        if self.network.stems > 1:
            raise ValueError("network.stems is not set by hand: list tasks, with sharing=hard")
        return self

    @property
    def shared(self) -> NetworkSettings:
        """The decoder's settings."""
        stems = len(self.tasks) if self.sharing == "hard" else 1
        return self.network.model_copy(update={"stems": stems})

    @property
    def sources(self) -> list[Source]:
        """Each task's source."""
        return [task.data or self.data for task in self.tasks]


class SeparateSettings(Schedule):
    """The keys of a training config whose `trainer` is `separate`."""

    pairs: str
    encoder: str


class KltTraining(Settings):
    """The keys of a training config whose `trainer` is `klt`."""

    name: str = "klt"
    description: str = "An entropy-coded separable KLT"
    data: Source = Source(scenario="cdl")
    samples: SampleCount | None = None
    validation: float = Field(0.1, gt=0, le=0.5)
    #: The payload at which the validation samples choose the bases.
    bits: Bits = 512
    seed: NonNegativeInt = 0


class Drops(Settings):
    """A scenario to draw drops from."""

    scenario: str
    settings: dict[str, Any] = {}
    drops: int = Field(default=1000, ge=1, le=100_000)


class AtcTraining(Settings):
    """The keys of a training config whose `trainer` is `atc`."""

    name: str = "atc"
    description: str = "Adaptive transform codec"
    seed: NonNegativeInt = 0
    sources: list[Drops] = Field([Drops(scenario="cdl")], min_length=1)
    sites: int = Field(800, ge=1, le=4000)
    site_samples: int = Field(96, ge=1, le=512)
    context_buffers: PositiveInt = 380
    filter_buffers: PositiveInt = 80
    table_reports: PositiveInt = 6000
    lr: PositiveFloat = Field(3.5e-3, le=0.1)


class Supply(Source):
    """A source, and how many samples to take from it. A file gives all by default."""

    drops: SampleCount | None = None


class EigenTraining(Settings):
    """The keys of a training config whose `trainer` is `atc-eigen`."""

    name: str = "atc-eigen"
    description: str = "The adaptive transform codec for eigenvectors"
    sources: list[Supply] = Field([Supply(scenario="uma-eigen")], min_length=1)
    beams: int = Field(256, ge=1, le=512)
    bands: int = Field(256, ge=1, le=512)
    steps: PositiveInt = 16
    step_samples: SampleCount = 8000
    seed: NonNegativeInt = 0


#: By the name in `TRAINERS`. A trainer that is not here checks its keys only as it starts.
RECIPES: dict[str, type[Settings]] = {
    "atc": AtcTraining,
    "atc-eigen": EigenTraining,
    "klt": KltTraining,
    "neural": PretrainSettings,
    "separate": SeparateSettings,
}
