"""The control that adapts nothing."""

from fedcsi.arrays import Arrays
from fedcsi.federation.method import Method, Outcome, Round, Ue


class Frozen(Method):
    """Keep the pretrained model."""

    families = None
    adapts = False

    def serve(self, round: Round) -> Outcome:
        return Outcome(None)

    def answer(self, step: str, request: Arrays, ue: Ue) -> Arrays:
        return {}
