"""The one weighted layer of the networks, real or complex, and its initialisation.

Feature maps are `[batch, position, channel]`. Positions run along the angle axis, which is
circular. Delay taps are channels, so every kernel spans the delay axis: a channel looks alike when
it moves in angle, and does not when it moves in delay. Each convolution is then one matrix product.
"""

import torch
from torch import Tensor, nn


class Conv(nn.Module):
    """A real convolution over positions, with an odd `kernel` that wraps around.

    With `kernel` 1 it is a dense layer on the last axis of any tensor. `gain` scales the random
    initial weights; 0 starts a residual branch at zero.
    """

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, gain: float = 1.0, bias: bool = True
    ) -> None:
        super().__init__()
        self.kernel = kernel
        self.gain = gain
        self.weight = nn.Parameter(torch.zeros(kernel * inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    @property
    def matrix(self) -> Tensor:
        """The weights as `[kernel·inputs, outputs]`, a view that can be written to."""
        return self.weight

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel > 1:
            x = neighbours(x, self.kernel).flatten(2)
        return nn.functional.linear(x, self.matrix.T, self.bias)


class ComplexConv(Conv):
    """A complex convolution. It has no bias, so a common phase passes through it unchanged."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, gain: float = 1.0) -> None:
        super().__init__(inputs, 2 * outputs, kernel, gain, bias=False)

    @property
    def matrix(self) -> Tensor:
        return as_complex(self.weight)

    def adjoint(self, y: Tensor) -> Tensor:
        """Apply the conjugate transpose of a layer with `kernel` 1."""
        return y @ self.matrix.mH


def neighbours(x: Tensor, kernel: int) -> Tensor:
    """Return `[batch, position, kernel, channel]`: the circular window around each position."""
    positions = x.shape[1]
    index = (torch.arange(positions)[:, None] + torch.arange(kernel) - kernel // 2) % positions
    return x.index_select(1, index.flatten().to(x.device)).unflatten(1, (positions, kernel))


def regroup(x: Tensor, positions: int) -> Tensor:
    """Move neighbouring positions into channels, or back, to leave `positions` of them."""
    return x.reshape(len(x), positions, -1)


def as_real(x: Tensor) -> Tensor:
    """View complex channels as twice as many real ones."""
    return torch.view_as_real(x).flatten(-2)


def as_complex(x: Tensor) -> Tensor:
    """Undo `as_real`."""
    return torch.view_as_complex(x.unflatten(-1, (-1, 2)))


def power(x: Tensor) -> Tensor:
    """Return |x|²."""
    return (x * x.conj()).real


def modulus(x: Tensor) -> Tensor:
    """Return |x| (HybridCVLNet eq. 16), smooth at zero."""
    return (power(x) + 1e-4).sqrt()


class BatchNorm(nn.BatchNorm1d):
    """BatchNorm over the last axis. With a momentum it needs no batch counter, so it has none."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("num_batches_tracked", None, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


@torch.no_grad()
def randomise(module: nn.Module, generator: torch.Generator) -> None:
    """Draw the initial weights of every `Conv` in `module`, keeping the variance of its input."""
    for layer in module.modules():
        if isinstance(layer, Conv):
            layer.matrix.normal_(generator=generator).mul_(layer.gain / len(layer.matrix) ** 0.5)
