"""What a report says. These models are the layout of `fedcsi report --json`.

A figure that is undefined, or was not measured, is None. On eigenvectors NMSE is undefined: each
level is in the field that has `sgcs` for `nmse_db`, and differences in dB are those of 1 − SGCS.
"""

from typing import Any, Literal

from pydantic import BaseModel

from fedcsi.records import Complexity, Stay, SumRate

FORMAT_VERSION = 1


class Margin(BaseModel):
    """How much lower one arm's NMSE is than another's, over the seeds that both ran."""

    against: str
    mean_db: float
    #: Half the width of the 95 % paired t interval. It needs two seeds.
    ci95_db: float | None
    #: 0 if the arms share no seed; `mean_db` then compares different samples.
    paired_seeds: int
    #: Whether the interval leaves out zero.
    exceeds_noise: bool | None


class Verdict(BaseModel):
    """The arm with the lowest NMSE among some arms of one data set."""

    dataset: int
    scope: Literal["overall", "payload", "model", "dt-da"]
    #: The model or the payload that the scope is limited to.
    subject: str | None
    #: None if no arm has a score, or the best two are level.
    winner: str | None
    #: Over the runner-up.
    margin: Margin | None
    #: Whether all the ranked arms have one payload.
    equal_payloads: bool
    text: str


class Saving(BaseModel):
    """The bits that the thriftiest reference arm needs for the same NMSE."""

    against: str
    reference_bits: float
    #: 1 − bits/reference_bits.
    share: float
    #: Set where the NMSE lies outside the reference's curve. It holds for both figures.
    bound: Literal["at least", "at most"] | None


class RatePoint(BaseModel):
    """Test quality with every UE at one payload."""

    bits: int
    nmse_db: float | None
    sgcs: float | None = None
    saving: Saving | None


class RoundPoint(BaseModel):
    """One round. Traffic and time are means over seeds; the counts are totals."""

    round: int
    validation_nmse_db: float | None
    validation_sgcs: float | None = None
    uplink_bytes: int
    downlink_bytes: int
    seconds: float
    rejected_replies: int
    #: Those of the rejected replies that only came after the deadline.
    late_replies: int
    rollbacks: int


class Spread(BaseModel):
    """Quantiles of the UEs' test NMSE, each UE counted once for each seed."""

    best_db: float
    lower_quartile_db: float
    median_db: float
    upper_quartile_db: float
    worst_db: float


class Course(BaseModel):
    """A group's timeline, and its NMSE in each round from 1: None while it is absent."""

    stays: list[Stay]
    nmse_db: list[float | None]
    model_nmse_db: list[float | None]
    sgcs: list[float | None] = []
    model_sgcs: list[float | None] = []


class Events(BaseModel):
    """The rounds in which something happened, for one seed."""

    seed: int
    alarms: list[int]
    promotions: list[int]
    rollbacks: list[int]
    recalls: list[int]


class TaskSummary(BaseModel):
    """One group of an arm's UEs."""

    #: Unique within the arm.
    name: str
    #: As the config names it; None stands for the model's own.
    encoder: str | None
    ues: int
    #: On its UEs' own test samples.
    nmse_db: float | None
    #: Its encoders on a few test samples of every domain.
    nmse_db_across: dict[str, float]
    sgcs: float | None = None
    sgcs_across: dict[str, float] = {}
    complexity: Complexity | None
    course: Course | None


class Size(Complexity):
    """An arm's networks. Where groups differ, each side's figures are the largest."""

    #: The gNB's once, and one encoder for each group.
    total_parameters: int


class SumRateCurve(SumRate):
    """The mean over `seeds`."""

    seeds: list[int]


class PretrainingSummary(BaseModel):
    """What a network's central training spent and reached, unquantised."""

    #: For each task.
    samples: int
    epochs: int
    train_nmse_db: float | None
    validation_nmse_db: float | None
    #: Validation less training (HybridCVLNet eq. 32).
    ggap_db: float | None


class Figures(BaseModel):
    """Quality and cost. `docs/report.md` defines each figure."""

    nmse_db: float | None
    nmse_er_db: float | None
    rho: float | None
    ggap_db: float | None
    ggap_er_db: float | None
    worst_ue_nmse_db: float | None
    source_nmse_db: float | None
    source_of1: float | None
    source_cf1: float | None
    source_forgetting_db: float | None
    uplink_bytes: int
    downlink_bytes: int
    feedback_bytes: int
    monitor_bytes: int
    seconds: float


class ServiceFigures(BaseModel):
    """How well and how safely the UEs were served. Those with a default need a timeline."""

    p5_ue_nmse_db: float | None
    model_nmse_db: float | None = None
    fallback_share: float | None = None
    lost_share: float | None = None
    #: In samples of the affected UE.
    detection_delay: float | None = None
    longest_detection_delay: int | None = None
    missed_changes: int | None = None
    false_alarms: int | None = None
    stationary_samples: int | None = None
    #: For one seed, like the traffic.
    adaptations: float | None = None
    promotions: int | None = None
    rollbacks: int
    recalls: int | None = None
    #: After a change to a new domain, and after a return to an earlier one.
    recovery_rounds: float | None = None
    return_recovery_rounds: float | None = None
    unrecovered_stays: int | None = None
    forgetting_db: float | None = None


class SgcsFigures(BaseModel):
    """The levels on eigenvectors."""

    sgcs: float | None = None
    worst_ue_sgcs: float | None = None
    p5_ue_sgcs: float | None = None
    model_sgcs: float | None = None


#: The figures that add up over seeds.
COUNTS = (
    *("missed_changes", "false_alarms", "stationary_samples"),
    *("promotions", "rollbacks", "recalls", "unrecovered_stays"),
)


class _Identity(BaseModel):
    dataset: int
    #: Unique within the data set.
    arm: str
    model: str
    method: str
    control: str
    seeds: list[int]
    #: The payload of one report: the mean over UEs where these differ.
    bits: int | float | None
    #: The payload in words, such as "512" or "256 to 1,024 unquantised".
    payload: str
    unquantised: bool
    #: The figure that ranks the arm.
    metric: Literal["nmse_db", "sgcs"] = "nmse_db"


class ArmSummary(SgcsFigures, ServiceFigures, Figures, _Identity):
    """One row of the comparison, pooled over its seeds."""

    #: For each figure, half the width of its 95 % t interval over seeds.
    ci95: dict[str, float | None]
    #: Over the frozen arm of the same model and payload.
    gain: Margin | None
    #: Over the data set's best arm, if the payloads are equal.
    versus_best: Margin | None
    #: At the arm's own payload.
    saving: Saving | None
    nmse_db_by_seed: dict[int, float | None]
    nmse_db_by_domain: dict[str, float]
    ue_spread: Spread | None
    #: "best", "median", "p5" and "worst" among the UEs of all seeds.
    nmse_db_over_ues: dict[str, float]
    #: Behind GGAP, for the first seed: all of a small shard, and a part of a large one.
    scored_training_samples: int
    rounds: list[RoundPoint]
    curve: list[RatePoint]
    tasks: list[TaskSummary]
    #: Its reports, read by the decoder of each arm that is named here.
    nmse_db_by_decoder: dict[str, float]
    size: Size | None
    #: One for each number of UEs served at once.
    sum_rates: list[SumRateCurve]
    #: Only for a frozen arm.
    pretraining: PretrainingSummary | None
    #: The mean delay under f_DMB for each CDL profile, in taps from 0.
    mean_delay_taps: dict[str, float]
    #: Of the first seed, on a timeline.
    events: Events | None
    #: On fixed shards: how much worse each result was that the final vote refused.
    final_loss_db_by_seed: dict[int, float]
    sgcs_by_seed: dict[int, float | None] = {}
    sgcs_by_domain: dict[str, float] = {}
    sgcs_by_decoder: dict[str, float] = {}
    sgcs_over_ues: dict[str, float] = {}


class Dataset(BaseModel):
    """Data that several arms share. Arms are ranked only within one."""

    #: Counts from 1.
    dataset: int
    domains: list[str]
    ues: int
    seeds: list[int]
    tested_on: Literal["test", "validation"]
    folders: list[str]
    #: None if the UEs hold fixed shards.
    timeline_rounds: int | None
    metric: Literal["nmse_db", "sgcs"] = "nmse_db"
    #: For eigenvectors: the array in words, and eType II's SGCS on the same samples, by bits.
    layout: str | None = None
    etype2_sgcs: dict[int, float] = {}


class Run(BaseModel):
    """Where figures came from."""

    folder: str
    name: str
    config: dict[str, Any]
    environment: dict[str, str]


class Summary(BaseModel):
    """The whole report."""

    format_version: int = FORMAT_VERSION
    verdicts: list[Verdict]
    #: What a reader must know to judge the verdicts.
    notes: list[str]
    arms: list[ArmSummary]
    datasets: list[Dataset]
    runs: list[Run]
    #: What each known model, method and control among the arms' names stands for.
    names: dict[str, str] = {}

    def arms_of(self, dataset: Dataset) -> list[ArmSummary]:
        """Return the arms that ran on `dataset`."""
        return [arm for arm in self.arms if arm.dataset == dataset.dataset]
