"""The complex-valued blocks of HybridCVLNet (arXiv 2304.00070, Section IV-B and Fig. 5).

Attention reads moduli and scales complex values by real factors, so every block here but `Refine`
commutes with a common phase. Each residual branch starts at zero.
"""

import torch
from torch import Tensor, nn

from fedcsi.models.layers import BatchNorm, ComplexConv, Conv, as_real, modulus, regroup


class SelectiveKernel(nn.Module):
    """RSKFF: kernels of width 1 and 3, weighed by a softmax over the two for each channel."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = ComplexConv(channels, width)
        self.wide = ComplexConv(channels, width, kernel=3)
        self.select = nn.Sequential(Conv(width, width // 4), nn.ReLU(), Conv(width // 4, width))

    def forward(self, x: Tensor) -> Tensor:
        narrow, wide = self.narrow(x), self.wide(x)
        descriptor = modulus(narrow + wide).mean(1).log()
        # A softmax over two branches is the sigmoid of the difference of their scores.
        return narrow + (wide - narrow) * self.select(descriptor).sigmoid()[:, None]


class DualAttention(nn.Module):
    """CDAU: gates from the modulus pooled over positions, and from it pooled over channels.

    Each element's own batch-normalised log-modulus joins both, as the block's activation.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = BatchNorm(width)
        self.channel = nn.Sequential(Conv(width, width // 2), nn.ReLU(), Conv(width // 2, width))
        self.spatial = Conv(1, 1, kernel=3)

    def forward(self, x: Tensor) -> Tensor:
        level = self.norm(modulus(x).log())
        channel = self.channel(level.mean(1))[:, None]
        spatial = self.spatial(level.mean(2, keepdim=True))
        return x * (level + channel + spatial).sigmoid()


class Residual(nn.Module):
    """x + conv(CDAU(RSKFF(x))), with `width` complex channels inside."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.fuse = SelectiveKernel(channels, width)
        self.attend = DualAttention(width)
        self.project = ComplexConv(width, channels, gain=0)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.project(self.attend(self.fuse(x)))


class Down(nn.Module):
    """CDB: a convolution whose kernel and stride are 2, then a `Residual`."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.resample = ComplexConv(2 * inputs, outputs)
        self.residual = Residual(outputs, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(self.resample(regroup(x, x.shape[1] // 2)))

    def adjoint(self, y: Tensor) -> Tensor:
        """Go back up through the conjugate transpose of the strided convolution."""
        return regroup(self.resample.adjoint(y), 2 * y.shape[1])


class Up(nn.Module):
    """DUB: a `Residual`, then a transposed convolution whose kernel and stride are `stride`."""

    def __init__(
        self, inputs: int, outputs: int, width: int, stride: int = 2, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.stride = stride
        self.residual = Residual(inputs, width)
        self.resample = ComplexConv(inputs, stride * outputs, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        return regroup(self.resample(self.residual(x)), self.stride * x.shape[1])


class Refine(nn.Module):
    """RB, real-valued: depthwise convolution, LayerNorm and an inverted bottleneck.

    LayerNorm drops each position's scale, so the branch's output is multiplied by it again.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.depthwise = nn.Parameter(torch.tensor([[0.0], [1.0], [0.0]]).repeat(1, 2 * channels))
        self.norm = nn.LayerNorm(2 * channels)
        self.expand = Conv(2 * channels, width)
        self.project = Conv(width, 2 * channels, gain=0)

    def forward(self, x: Tensor) -> Tensor:
        real, (before, own, after) = as_real(x), self.depthwise
        mixed = (real * own).addcmul(real.roll(1, 1), before).addcmul(real.roll(-1, 1), after)
        rows = mixed.flatten(0, 1)
        scale = torch.linalg.vector_norm(rows, dim=1, keepdim=True) / rows.shape[1]
        branch = self.project(self.expand(self.norm(rows)).relu_()) * scale
        return x + torch.view_as_complex(branch.view(*x.shape, 2))
