"""When a run on a timeline adapts, and how hard."""

from pydantic import BaseModel

from fedcsi.config import OnlineSettings

#: After a trigger, the gap between adaptations is this share of the rounds since then.
_GAP_SHARE = 0.125
#: Adaptations in a row that gain too little, after which `on-drift` waits for the next trigger.
_PATIENCE = 3
_MOST_EFFORT = 4
_FASTER, _SLOWER, _SLOWEST = 1.2, 0.5, 1 / 32


class Policy(BaseModel):
    """The policy's state. A trigger is an alarm or a new UE, and so is the first round."""

    triggered: int = 0
    adapted: int = 0
    fruitless: int = 0
    #: The factor on the learning rate. A rollback halves it, and promotions bring it back.
    pace: float = 1.0

    def trigger(self, round: int) -> None:
        """Start afresh."""
        self.triggered, self.fruitless, self.pace = round, 0, 1.0

    def due(self, round: int, settings: OnlineSettings) -> bool:
        """Tell whether to adapt in this round."""
        if settings.policy == "on-drift":
            gap = _GAP_SHARE * (round - self.triggered)
            return self.fruitless < _PATIENCE and round - self.adapted >= gap
        return settings.policy == "periodic" and round % settings.period == 0

    def effort(self, round: int) -> int:
        """Return the factor on the epochs: rounds that sent nothing are made up for by training."""
        return max(1, min(round - max(self.adapted, self.triggered), _MOST_EFFORT))

    def learn(self, promoted: bool, gain_db: float | None, settle_db: float) -> None:
        """Take in how an adaptation went. Without a vote its gain is unknown."""
        fruitful = promoted and (gain_db is None or gain_db >= settle_db)
        self.fruitless = 0 if fruitful else self.fruitless + 1
        self.pace = min(1.0, max(_SLOWEST, self.pace * (_FASTER if promoted else _SLOWER)))
