"""Start HybridCVLNet's linear path from principal components, so that training begins near PCA."""

import torch
from torch import Tensor

from fedcsi.models.hybridcvlnet import CHANNELS, POSITIONS, SIDE, HybridCvlNet, to_map
from fedcsi.models.layers import as_complex, as_real, regroup


def _components(x: Tensor, count: int) -> Tensor:
    """Return the `count` leading eigenvectors of the last axis, as columns."""
    rows = x.flatten(0, -2)
    return torch.linalg.eigh(rows.mH @ rows).eigenvectors.flip(1)[:, :count]


def _branch(features: Tensor, values: int) -> tuple[Tensor, Tensor, Tensor]:
    """Fit a strided convolution and a dense layer; return them and what they leave over."""
    patches = regroup(features, POSITIONS)
    kernel = _components(patches, CHANNELS)
    kept = (patches @ kernel).flatten(1)
    # With a quarter-turned copy of every sample, the real solution does not depend on phase.
    dense = _components(as_real(torch.cat([kept, kept * 1j])), values)
    explained = regroup(as_complex(as_real(kept) @ dense @ dense.T), POSITIONS) @ kernel.mH
    return kernel, dense, features - explained.reshape(features.shape)


@torch.no_grad()
def warm_start(network: HybridCvlNet, h: Tensor) -> None:
    """Fit the linear path to unit-energy `[sample, delay, angle]`: SH first, UH to the rest."""
    encoder, decoder = network.encoder, network.decoder
    patches = regroup(to_map(h), SIDE // 2)
    first = _components(patches, CHANNELS)
    sh_kernel, sh_dense, rest = _branch(patches @ first, network.fields[2])
    uh_kernel, uh_dense, _ = _branch(rest, network.fields[3])

    encoder.fpb.resample.matrix.copy_(first)
    encoder.sh.resample.matrix.copy_(sh_kernel)
    encoder.uh.resample.matrix.copy_(uh_kernel - sh_kernel)  # eq. 7 adds x_SH to it again
    encoder.sh_dense.matrix.copy_(sh_dense)
    encoder.uh_dense.matrix.copy_(uh_dense)
    decoder.sh_dense.matrix.copy_(sh_dense.T)
    decoder.uh_dense.matrix.copy_(uh_dense.T)
    upward = regroup(torch.cat([sh_kernel, uh_kernel], 1).mH, 2) @ first.mH
    decoder.rt.resample.matrix.copy_(upward.flatten(1))
    network.quantiser.running_power.copy_(network.eval().encode(h).values.square().mean(0))
