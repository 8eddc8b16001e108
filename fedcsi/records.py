"""The run record, `run.json`: all that a report is made from.

Metrics are kept as linear sums and counts, which add up over UEs; decibels appear last.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from fedcsi import files
from fedcsi.errors import InputError
from fedcsi.validation import parse_versioned

FORMAT_VERSION = 2
RECORD = "run.json"
#: The key in `RunRecord.environment` of the digest of a user's parts, and its value without any.
OWN_CODE, NO_CODE = "own code", "none"
#: Why a straggler was left out of a round.
LATE = "its reply came late"


class Sums(BaseModel):
    """Numbers that add up field by field."""

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        """Return the sum of `parts`."""
        terms = list(parts)
        return cls(**{name: sum(getattr(t, name) for t in terms) for name in cls.model_fields})


class Scores(Sums):
    """Reconstruction quality, summed over samples. Each figure is None without samples."""

    samples: int = 0
    #: Σ ‖h/‖h‖ − ĥ‖², or for eigenvectors Σ (1 − SGCS).
    error: float = 0.0
    #: Σ of each sample's mean cosine similarity over subcarriers or subbands.
    cosine: float = 0.0

    @property
    def nmse_db(self) -> float | None:
        """10·log10 of the mean error; an exact reconstruction reads -300."""
        return 10 * math.log10(max(self.error / self.samples, 1e-30)) if self.samples else None

    @property
    def sgcs(self) -> float | None:
        """For eigenvectors: one less the mean error."""
        return 1 - self.error / self.samples if self.samples else None

    @property
    def rho(self) -> float | None:
        """The mean cosine similarity."""
        return self.cosine / self.samples if self.samples else None


class Traffic(Sums):
    """Bytes that crossed the air, by purpose."""

    #: Updates and statistics from UEs.
    uplink_bytes: int = 0
    #: Models and requests to UEs.
    downlink_bytes: int = 0
    #: Ordinary CSI reports that a method learned from; UEs send these in any case.
    feedback_bytes: int = 0
    #: The validation scores behind the curves, and the requests for them.
    monitor_bytes: int = 0


class SourceResult(BaseModel):
    """Quality on unseen CDL, the source domain. F1 scores (0 to 1) need a classifier."""

    scores: Scores
    of1: float | None = None
    cf1: float | None = None


class Complexity(Sums):
    """The trainable numbers of a network, and its operations for one report.

    A multiplication and an addition count as two operations, in matrix products and convolutions.
    """

    ue_parameters: int = 0
    ue_flops: int = 0
    gnb_parameters: int = 0
    gnb_flops: int = 0


class Stay(BaseModel):
    """A phase of a group's timeline."""

    domain: str
    first_round: int
    last_round: int
    #: The rounds over which it fades in; 0 for an abrupt change.
    blend: int = 0


class TaskResult(BaseModel):
    """One group of UEs, which share their sources and their kind of encoder."""

    #: The group's sources, and its encoder if the config names one.
    name: str
    ues: list[int]
    complexity: Complexity | None = None
    #: Its encoders on a few test samples of every source, by domain. Shards: first seed only.
    across: dict[str, Scores] = {}
    stays: list[Stay] = []


class Pretraining(BaseModel):
    """What a network's central training spent and reached, unquantised."""

    #: Training samples for each task, and passes over them.
    samples: int
    epochs: int
    #: On some of its training samples, and on those that chose the epoch.
    train: Scores
    validation: Scores


class SumRate(BaseModel):
    """Zero-forcing to `users` UEs at once, in bit/s/Hz for each SNR."""

    users: int
    snr_db: list[float]
    decoded: list[float]
    #: With precoders from the true channels.
    ideal: list[float]


class Pairing(BaseModel):
    """One arm's reports, read by an arm's decoder."""

    encoder: str
    decoder: str
    scores: Scores


class UeResult(BaseModel):
    """One UE after adaptation. Scores are keyed by domain: a scenario's or a file's name."""

    ue: int
    bits: int
    train: dict[str, Scores]
    test: dict[str, Scores]
    traffic: Traffic


class Served(BaseModel):
    """Some UEs' new samples in one round of a timeline, scored before anything trained on them."""

    #: What the gNB got, with fallback reports and lost ones.
    scores: Scores = Scores()
    #: What the model alone would have given.
    model: Scores = Scores()
    fallbacks: int = 0
    lost: int = 0

    def __add__(self, other: "Served") -> "Served":
        return Served(
            scores=Scores.total([self.scores, other.scores]),
            model=Scores.total([self.model, other.model]),
            fallbacks=self.fallbacks + other.fallbacks,
            lost=self.lost + other.lost,
        )


class Monitoring(BaseModel):
    """The UEs' alarms, held against the changes that the timeline really had."""

    #: For each abrupt change that a UE noticed, how many of its samples that took.
    delays: list[int] = []
    missed: int = 0
    false_alarms: int = 0
    #: The samples in which an alarm would have been false.
    stationary_samples: int = 0


class RoundResult(BaseModel):
    """One round. Round 0 is the pretrained model, with scores alone."""

    round: int
    #: The model that this round left, on the validation samples of the UEs that next received it.
    validation: Scores = Scores()
    traffic: Traffic = Traffic()
    sampled: int = 0
    #: UEs whose replies were left out, with the reason.
    rejected: dict[int, str] = {}
    #: False if the round's proposal was rolled back, or the method made none.
    promoted: bool = True
    #: False in a round of a timeline that only observed.
    adapted: bool = True
    #: Whether the round went back to an archived model, in place of training.
    recalled: bool = False
    #: How far the proposal's NMSE lay below the model's on held-out samples, if there was a vote.
    gain_db: float | None = None
    #: On a timeline: the UEs that raised an alarm, and each group's scores.
    alarms: list[int] = []
    served: list[Served] = []
    seconds: float = 0.0


class CurvePoint(BaseModel):
    """Test quality with every UE at one payload."""

    bits: int
    scores: Scores


class Example(BaseModel):
    """A test sample and its reconstruction: magnitudes at unit energy, `[delay][angle]`."""

    true: list[list[float]]
    decoded: list[list[float]]


class Trial(BaseModel):
    """One arm with one seed. Trials of a run that share a seed share their data."""

    arm: str
    model: str
    method: str
    seed: int
    #: Whether the payload holds float32 values, as in the papers.
    unquantised: bool
    ues: list[UeResult]
    rounds: list[RoundResult]
    #: The pretrained and the adapted model on the source domain; None if it was not measured.
    source_before: SourceResult | None = None
    source_after: SourceResult | None = None
    curve: list[CurvePoint] = []
    #: The same samples in every arm; only the first seed has them.
    examples: list[Example] = []
    #: The model as the config names it, the digest of the starting model, and the sections of the
    #: config that the arm ran with. Format 1 has none of the three.
    origin: str | None = None
    fingerprint: str | None = None
    settings: dict[str, Any] | None = None
    control: str = "federated"
    tasks: list[TaskResult] = []
    #: Set if the trial ran on a timeline. Each UE's `test` then holds its `Served.scores`.
    monitoring: Monitoring | None = None
    pretraining: Pretraining | None = None
    sum_rate: SumRate | None = None
    #: The mean of f_DMB, `[delay][angle]`, for each CDL profile. First seed only.
    category_maps: dict[str, list[list[float]]] = {}
    #: Wall-clock time of the rounds.
    seconds: float


class Eigenvectors(BaseModel):
    """What a run on eigenvectors adds to its record."""

    #: The array, in words.
    layout: str
    #: eType II on each seed's test samples, at the length of each parameter combination.
    etype2: dict[int, list[CurvePoint]] = {}


class RunRecord(BaseModel):
    """A finished run."""

    format_version: int = FORMAT_VERSION
    name: str
    #: The whole config, defaults included.
    config: dict[str, Any]
    #: A digest of each model and file that the run read.
    inputs: dict[str, str] = {}
    #: A digest of the UEs' samples for each seed. Only trials with equal digests pair up.
    data_digests: dict[int, str]
    #: What the test scores are measured on: "validation" where a file came without a test file.
    tested_on: Literal["test", "validation"]
    #: What a reader of the figures must know.
    notes: list[str] = []
    #: Engine, library versions, core count and date.
    environment: dict[str, str]
    trials: list[Trial]
    #: Between the networks of the first seed, if there are different ones with equal payloads.
    pairings: list[Pairing] = []
    #: Set if the samples are eigenvectors.
    eigenvectors: Eigenvectors | None = None

    def save(self, folder: Path) -> None:
        """Write the record into `folder`."""
        files.write(folder / RECORD, self.model_dump_json() + "\n")


def load_record(folder: files.StrPath) -> RunRecord:
    """Read the record of a run folder, or a `run.json` itself."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / RECORD
    if not path.is_file():
        raise InputError(f"{folder} is not a finished run: it has no {RECORD}")
    return parse_versioned(RunRecord, path.read_bytes(), path, FORMAT_VERSION)
