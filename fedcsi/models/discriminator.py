"""The discriminator of feature-space adaptation (HybridCVLNet, Section V-B)."""

import torch
from torch import Tensor, nn

from fedcsi.models.base import SIDE, to_map
from fedcsi.models.blocks import Down
from fedcsi.models.layers import Conv, modulus, neighbours


def blur_pool(x: Tensor) -> Tensor:
    """Halve the positions after a (1, 2, 1)/4 low-pass filter (Zhang, arXiv 1904.11486)."""
    return (x.roll(1, 1)[:, ::2] + 2 * x[:, ::2] + x[:, 1::2]) / 4


class Discriminator(nn.Module):
    """A CDB, then anti-aliased maximum and average down-sampling, and a score for each patch."""

    def __init__(self) -> None:
        super().__init__()
        self.cdb = Down(SIDE, 28, width=24)
        self.score = nn.Sequential(Conv(2 * 28, 90), nn.LeakyReLU(0.2), Conv(90, 1))

    def forward(self, h: Tensor) -> Tensor:
        """Score `[batch, delay, angle]` as `[batch, patch]`: near 1 if true, near 0 if decoded."""
        window = neighbours(modulus(self.cdb(to_map(h))).log1p(), 3).unflatten(1, (-1, 3))
        pooled = blur_pool(torch.cat([window.amax(2), window.mean(2)], 2))
        return self.score(pooled).squeeze(2)
