"""The contract between an adaptation method and the federation.

A round is a sequence of exchanges that the method defines. `Method.serve` runs on the server and
calls `Round.exchange` as often as it needs; each call runs `Method.answer` on the sampled UEs.
A method object keeps nothing between calls: what must last goes into `Outcome.memory` on the server
and `Ue.private` on a UE, where checkpoints and rollbacks find it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from fedcsi.arrays import Arrays, without
from fedcsi.codecs.model import Model
from fedcsi.config import Group, RunConfig
from fedcsi.data.dataset import CsiSet
from fedcsi.federation import METHODS as METHODS  # plugins import it from here

#: The server's memory whose names start with this outlasts a rollback and a change of scenario.
LASTING = "lasting/"
#: Private arrays whose names start with this serve training alone, and stay out of a saved model.
TRAINING_STATE = "state/"


def encoder_of(private: Arrays) -> Arrays:
    """Return a UE's private arrays without their training state."""
    return without(TRAINING_STATE, private)


@dataclass
class Ue:
    """What a UE has during one exchange."""

    index: int
    round: int
    #: This round's training samples, at unit energy.
    train: CsiSet
    #: The UE's payload for one report.
    bits: int
    #: The shared model that the round started from.
    shared: Arrays
    #: Arrays that never leave the UE. Assign a new dictionary to change them: later exchanges see
    #: the change, and it lasts if the server promotes the round with this UE's replies in it.
    private: Arrays
    #: Keyed by seed, UE, round and exchange.
    rng: np.random.Generator
    #: Raises if the run is being stopped. Long work calls it now and then.
    poll: Callable[[], None] = lambda: None
    #: Each training sample's place in the UE's stream, ascending.
    places: np.ndarray | None = None
    #: On a timeline, the server's factors on the learning rate and on the epochs.
    pace: float = 1.0
    effort: int = 1


@dataclass(frozen=True)
class Reply:
    """One UE's answer, after it passed the server's checks."""

    ue: int
    #: The UE's number of training samples.
    samples: int
    arrays: Arrays
    #: How much each of its samples counts in a mean.
    emphasis: float = 1.0


class Round(Protocol):
    """What the server has during one round."""

    #: Counts from 1.
    number: int
    #: The current shared model. Its arrays that differ from the pretrained ones reach each UE with
    #: the first request that it gets, unless it has them already.
    shared: Arrays
    #: The previous `Outcome.memory`.
    memory: Arrays
    #: The (delay, angle) shape of the fleet's CSI.
    shape: tuple[int, int]
    rng: np.random.Generator
    #: As `Ue` has them.
    pace: float
    effort: int

    def reject(self, ue: int, reason: str) -> None:
        """Take a UE out of the rest of the round, and roll its private arrays back."""
        ...

    def limit(self, ues: Container[int]) -> None:
        """Before the first exchange: let the sampled UEs that are not in `ues` sit this one out."""
        ...

    def tell(self, step: str, request: Arrays, ues: Container[int]) -> None:
        """Send `request` to those of the round's UEs that are in `ues`, and expect no arrays."""
        ...

    def exchange(
        self, step: str, request: Arrays, accept: Callable[[Arrays], bool], feedback: bool = False
    ) -> list[Reply]:
        """Send `request` to the round's UEs and return their replies, in UE order.

        A reply that is missing, not finite or refused by `accept` takes its UE out of the rest of
        the round. `feedback` marks replies that are ordinary CSI reports, which the UEs send in any
        case; their bytes are counted apart from the training uplink.
        """
        ...


@dataclass(frozen=True)
class Outcome:
    """The result of a round."""

    #: The new shared model, whole. None keeps the old one and rolls the UEs' private arrays back.
    shared: Arrays | None
    #: Server-only state for the next round, such as running sums or optimiser moments.
    memory: Arrays = field(default_factory=dict)


def like(template: Arrays) -> Callable[[Arrays], bool]:
    """Return a check that a reply has exactly the names, shapes and types of `template`."""

    def accept(reply: Arrays) -> bool:
        return reply.keys() == template.keys() and all(
            (reply[name].shape, reply[name].dtype) == (array.shape, array.dtype)
            for name, array in template.items()
        )

    return accept


def non_negative(template: Arrays, signed: Container[str] = ()) -> Callable[[Arrays], bool]:
    """Return a check that a reply is `like` the template, and negative only in `signed` arrays."""
    shaped = like(template)
    return lambda reply: (
        shaped(reply) and all(name in signed or (array >= 0).all() for name, array in reply.items())
    )


class Method(ABC):
    """An adaptation method: its server side and its UE side.

    UEs answer from several threads at once, each on one core.
    """

    #: The model families that the method adapts; None stands for all.
    families: tuple[str, ...] | None
    #: The number of rounds, unless the config sets `federation.rounds`.
    default_rounds: int
    #: False if it keeps the pretrained model, whatever number of rounds the config sets.
    adapts = True
    #: Whether the gNB ends with one decoder that reads the reports of any UE.
    one_decoder = True
    #: Whether each round already ends in a vote of the method's own.
    votes = False
    #: Whether it can also run on one UE alone, or at the gNB: see `CONTROLS`.
    alone = True

    def __init__(self, model: Model, config: RunConfig, seed: int) -> None:
        self.model = model
        self.config = config
        self.seed = seed

    @staticmethod
    def prepare(model: Model, groups: Sequence[Group]) -> tuple[Model, Sequence[Group]]:
        """Return the model and the groups that a run starts from."""
        return model, groups

    @property
    def rounds(self) -> int:
        """The number of rounds on fixed shards; 0 if the method never adapts."""
        return (self.config.federation.rounds or self.default_rounds) if self.adapts else 0

    def adapted_settings(self) -> dict[str, object]:
        """Return the codec settings that go with the adapted arrays."""
        return self.model.settings

    def model_with(self, shared: Arrays, private: Callable[[int], Arrays]) -> Model:
        """Return the model that has these arrays; until they change, it keeps its settings."""
        adapted = any(array is not self.model.shared.get(name) for name, array in shared.items())
        settings = self.adapted_settings() if adapted else self.model.settings
        return replace(self.model, settings=settings, shared=shared, private=private, ues=None)

    def catch_up(self, ue: int, shared: Arrays, private: Arrays) -> Arrays | None:
        """On a UE that missed the rounds that made `shared`: return new private arrays, if due."""
        return None

    @abstractmethod
    def serve(self, round: Round) -> Outcome:
        """Run one round on the server."""

    @abstractmethod
    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        """Run one exchange on a UE, and return what it sends back."""
