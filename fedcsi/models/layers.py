"""The one weighted layer of the networks, real or complex, and its initialisation.

Feature maps are `[batch, position, channel]`. Positions run along the angle axis, which is
circular. Delay taps are channels, so every kernel spans the delay axis: a channel looks alike when
it moves in angle, and does not when it moves in delay. Each convolution is then one matrix product.
"""

from functools import cache
from typing import Any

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
            x = regroup(neighbours(x, self.kernel), x.shape[1])
        if (bias := self.bias) is None:
            return x @ self.matrix
        if x.ndim == 2:
            return torch.addmm(bias, x, self.matrix)
        return torch.addmm(bias, x.flatten(0, -2), self.matrix).view(*x.shape[:-1], -1)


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
    """Return `[batch, position·kernel, ...]`: the circular window around each position in turn."""
    return x.index_select(1, _windows(x.shape[1], kernel, x.device))


@cache
@torch.inference_mode(False)  # a training may use what a codec has cached
def _windows(positions: int, kernel: int, device: torch.device) -> Tensor:
    index = (torch.arange(positions)[:, None] + torch.arange(kernel) - kernel // 2) % positions
    return index.flatten().to(device)


def regroup(x: Tensor, positions: int) -> Tensor:
    """Move neighbouring positions into channels, or back, to leave `positions` of them."""
    return x.reshape(len(x), positions, -1)


def as_real(x: Tensor) -> Tensor:
    """View complex channels as twice as many real ones."""
    return torch.view_as_real(x).flatten(-2)


def as_complex(x: Tensor) -> Tensor:
    """Undo `as_real`."""
    return torch.view_as_complex(x.view(*x.shape[:-1], -1, 2))


class _Modulus(torch.autograd.Function):
    """Autograd would take fourteen operations for this gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        size = ((x * x.conj()).real + 1e-4).sqrt_()
        context.save_for_backward(x, size)
        return size

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        x, size = context.saved_tensors
        return x * (gradient / size)


def modulus(x: Tensor) -> Tensor:
    """Return |x| (HybridCVLNet eq. 16) as √(|x|² + 0.0001), which is smooth at zero."""
    return _Modulus.apply(x)


class BatchNorm(nn.BatchNorm1d):
    """BatchNorm over the last axis. With a momentum it needs no batch counter, so it has none."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("num_batches_tracked", None, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


class BatchNorm2d(nn.BatchNorm2d):
    """BatchNorm for each channel of `[batch, channel, angle, delay]`, without a batch counter.

    With channels last and few of them, torch's kernel takes longer than the convolution before it.
    This works on whole rows of delays instead.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("num_batches_tracked", None, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        rows = as_rows(x)
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean, square = (self.average(part) for part in (rows, rows * rows))
            variance = (square - mean * mean).clamp_min(0)
            self.track(running_mean=mean, running_var=variance)
        scale = self.weight * (variance + self.eps).rsqrt()
        shift, repeats = self.bias - mean * scale, x.shape[3]
        return like_map(shift.repeat(repeats).addcmul(rows, scale.repeat(repeats)), x)

    def average(self, rows: Tensor) -> Tensor:
        """Return each channel's mean over `as_rows`."""
        return rows.sum(0).view(-1, self.num_features).mean(0) / len(rows)

    def track(self, **statistics: Tensor) -> None:
        """Move the named running statistics towards a batch's."""
        if self.track_running_stats:
            for name, value in statistics.items():
                self.get_buffer(name).lerp_(value.detach(), self.momentum or 0.0)


def as_rows(x: Tensor) -> Tensor:
    """View `[batch, channel, angle, delay]` as `[batch·angle, delay·channel]`."""
    return x.permute(0, 2, 3, 1).reshape(-1, x.shape[3] * x.shape[1])


def like_map(rows: Tensor, x: Tensor) -> Tensor:
    """Undo `as_rows(x)`."""
    return rows.view(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2)


def batch_norms(module: nn.Module) -> dict[str, nn.BatchNorm1d | nn.BatchNorm2d]:
    """Return the BatchNorm layers of `module`, by name."""
    kinds = nn.BatchNorm1d, nn.BatchNorm2d
    return {name: layer for name, layer in module.named_modules() if isinstance(layer, kinds)}


def components(x: Tensor, count: int) -> Tensor:
    """Return the `count` leading eigenvectors of the last axis, as columns."""
    rows = x.flatten(0, -2)
    return torch.linalg.eigh(rows.mH @ rows).eigenvectors.flip(1)[:, :count]


@torch.no_grad()
def randomise(module: nn.Module, generator: torch.Generator) -> None:
    """Draw the initial weights of every `Conv` in `module`, keeping the variance of its input."""
    for layer in module.modules():
        if isinstance(layer, Conv):
            layer.matrix.normal_(generator=generator).mul_(layer.gain / len(layer.matrix) ** 0.5)
