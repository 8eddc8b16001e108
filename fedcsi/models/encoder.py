"""Any registered module as a UE's encoder, with features for the shared category head."""

from torch import Tensor, nn

from fedcsi.errors import InputError
from fedcsi.models.base import CELLS, SIDE, Classes, from_planes, to_planes
from fedcsi.models.categories import CLASS_CHANNELS, Csra
from fedcsi.models.layers import BatchNorm, Conv
from fedcsi.models.networks import encoder_class


class Encoder(nn.Module):
    """The module registered as `name`, giving `values` numbers.

    The category head reads the log-power of the codeword's pairs of values, which a common phase
    leaves alone. With `residual`, a dense layer also estimates what the decoder makes of them.
    """

    def __init__(self, name: str, values: int, residual: bool = False) -> None:
        super().__init__()
        self.name, self.values = name, values
        self.body: nn.Module = encoder_class(name)(values)
        self.class_features = nn.Sequential(
            BatchNorm(values // 2),
            Conv(values // 2, CLASS_CHANNELS),
            nn.ReLU(),
            Conv(CLASS_CHANNELS, CLASS_CHANNELS, gain=0),
        )
        self.explain = nn.Linear(values, CELLS, bias=False) if residual else None

    def dense_values(self, x: Tensor) -> Tensor:
        """Return the body's `[batch, value]` for a complex map."""
        planes, wanted = to_planes(x), [len(x), self.values]
        task = f"encoder {self.name!r} must turn {list(planes.shape)} into {wanted}"
        try:
            values = self.body(planes)
        except RuntimeError as error:  # as torch reports sizes that do not fit
            raise InputError(f"{task}, and failed: {error}") from error
        if list(values.shape) != wanted:
            raise InputError(f"{task}, and gave {list(values.shape)}")
        return values

    def classify(self, x: Tensor, classifier: Csra) -> Classes:
        """Return the logits of a complex map, and its values."""
        values = self.dense_values(x)
        pairs = values[:, : self.values // 2 * 2].unflatten(1, (-1, 2))
        logits, _ = classifier(self.class_features((pairs.square().sum(2) + 1e-2).log()[:, None]))
        return Classes(logits, values)

    def forward(self, x: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values that `classify` found, and the part of `x` that they leave over."""
        assert self.explain
        explained = values @ self.explain.weight.detach().T
        return values, x - from_planes(explained.view(-1, 2, SIDE, SIDE))

    def unexplained(self, x: Tensor, values: Tensor) -> Tensor:
        """Return the loss that trains `explain`. The peaks alone would give it mostly noise."""
        assert self.explain
        return (self.explain(values.detach()) - to_planes(x).flatten(1)).square().mean()
