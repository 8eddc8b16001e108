"""The scalar quantiser between a network's encoder and its decoder.

A value v with running power p is companded to u = sigmoid(v/(c·√p)) and u is cut into 2^w equal
cells. Indices take their exact width. The values share the other bits by reverse water-filling:
each further bit goes to the value with the largest s·p·4^(-w), where s = ‖∂ĥ/∂v‖² is the decoder's
running sensitivity to that value.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fedcsi.errors import InputError

#: The noise of this many bits is 80 dB down; only the unquantised setting spends more.
MAX_WIDTH = 16
#: c for one bit, two bits and more: few cells must lie closer to zero.
_SPREADS = np.array([0.65, 0.9, 1.3])
_MOMENTUM = 0.1
_SENSITIVITY_MOMENTUM = 0.25


class Quantiser(nn.Module):
    """Quantises `values` real numbers that travel with indices of the given `index_sizes`.

    `entries` is the codeword's M, which by default counts the indices too.
    """

    running_power: Tensor
    running_sensitivity: Tensor

    def __init__(self, values: int, index_sizes: Sequence[int], entries: int = 0) -> None:
        super().__init__()
        self.index_sizes = list(index_sizes)
        self.index_widths = [(size - 1).bit_length() for size in index_sizes]
        self.values = values
        self.size = entries or values + len(index_sizes)
        self.register_buffer("running_power", torch.ones(values))
        self.register_buffer("running_sensitivity", torch.ones(values))

    @property
    def default_bits(self) -> int:
        """4·M for a codeword of M entries."""
        return 4 * self.size

    @property
    def unquantised_bits(self) -> int:
        """32·M, and any index that M leaves out: from this budget on, values are float32."""
        return max(32 * self.size, 32 * self.values + sum(self.index_widths))

    def widths(self, bits: int) -> np.ndarray:
        """Return each value's width in a quantised report of `bits`.

        Only exact operations on stored numbers decide, so that every machine agrees.
        """
        powers = (self.running_power.double() * self.running_sensitivity.double()).cpu().numpy()
        least = sum(self.index_widths) + len(powers)
        if bits < least:
            raise InputError(
                f"{bits} bits are too few: this network needs at least {least}, for its "
                f"{len(self.index_widths)} indices and one bit for each of its {len(powers)} values"
            )
        worth = np.ldexp(powers, -2 * np.arange(1, MAX_WIDTH)[:, None])
        taken = np.argsort(-worth, axis=None, kind="stable")[: bits - least]
        return 1 + np.bincount(taken % len(powers), minlength=len(powers))

    def to_cells(self, values: Tensor, widths: np.ndarray) -> Tensor:
        """Return the cell of each of `[batch, value]`, a whole number below 2^width."""
        count = values.new_tensor(2.0**widths)
        return torch.minimum(((values / self._scale(widths)).sigmoid() * count).floor(), count - 1)

    def from_cells(self, cells: Tensor, widths: np.ndarray) -> Tensor:
        """Return the value at the middle of each cell."""
        return ((cells + 0.5) / cells.new_tensor(2.0**widths)).logit() * self._scale(widths)

    def forward(self, values: Tensor, bits: int) -> Tensor:
        """Return what the decoder would receive, with gradients passed straight through."""
        sent = values.detach()
        if self.training:
            self.running_power.lerp_(sent.square().mean(0), _MOMENTUM)
        if bits >= self.unquantised_bits:
            return values
        widths = self.widths(bits)
        received = self.from_cells(self.to_cells(sent, widths), widths)
        if not self.training:  # fixed scales do not follow a value that a gradient drives outwards
            lowest = self.from_cells(torch.zeros_like(sent[0]), widths)
            values = values.clamp(2 * lowest, -2 * lowest)
        return received + (values - values.detach())

    def track_sensitivity(
        self, values: Tensor, decoded: Tensor, generator: torch.Generator
    ) -> None:
        """Update s from one random projection of the Jacobian of `decoded` (Hutchinson's estimate).

        ĥ is taken at unit power in each cell, so that s is 1 for an orthonormal decoder.
        """
        probe = torch.randn(decoded.shape, dtype=decoded.dtype, generator=generator).to(decoded)
        # Given `probe` as the output's gradient, torch would import SymPy to compare their shapes.
        projection = (decoded * probe.conj()).real.sum()
        (slopes,) = torch.autograd.grad(projection, values, retain_graph=True)
        estimate = 2 * decoded[0].numel() * slopes.square().mean(0)
        self.running_sensitivity.lerp_(estimate, _SENSITIVITY_MOMENTUM)

    def _scale(self, widths: np.ndarray) -> Tensor:
        spreads = self.running_power.new_tensor(_SPREADS.take(widths - 1, mode="clip"))
        return spreads * self.running_power.clamp_min(1e-12).sqrt()
