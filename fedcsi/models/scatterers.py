"""HybridCVLNet's scatterer indication (Fig. 4, eq. 9) and polar-star mask (Fig. 9).

The two maps are the real and the imaginary part of `[batch, angle, delay]`. The four quadrants are
near (the first 4 taps) or far, by small (within 8 columns of broadside) or large angle. Each of the
8 regions reports its value of largest magnitude, with its sign, and that value's place.
"""

import torch
from torch import Tensor, nn

from fedcsi.models.layers import as_complex, as_real

_NEAR_TAPS = 4
# The star as (angle, delay) offsets: a 3 x 3 square, 9 cells along delay and 7 along angle.
_STAR = [
    (angle, delay)
    for angle in range(-3, 4)
    for delay in range(-4, 5)
    if angle == 0 or delay == 0 or max(abs(angle), abs(delay)) == 1
]


class Scatterers(nn.Module):
    """Finds the 8 peaks of a square map of side `side`, and puts them back. It has no weights."""

    cells: Tensor
    starts: Tensor
    star: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side
        grid = torch.arange(2 * side * side).view(side, side, 2).roll(side // 4, 0)
        regions = [
            half[:, taps, part].flatten()
            for taps in (slice(_NEAR_TAPS), slice(_NEAR_TAPS, side))
            for half in grid.chunk(2)
            for part in range(2)
        ]
        #: The number of places in each region.
        self.sizes = [len(region) for region in regions]
        starts = torch.tensor([0, *self.sizes[:-1]]).cumsum(0)
        self.register_buffer("cells", torch.cat(regions), persistent=False)
        self.register_buffer("starts", starts, persistent=False)
        self.register_buffer("star", torch.tensor(_STAR), persistent=False)

    def find(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """SP: return the peak values and their places within their regions, each `[batch, 8]`."""
        flat = as_real(x).flatten(1)
        regions = flat.detach().index_select(1, self.cells).abs_().split(self.sizes, 1)
        places = torch.stack([region.argmax(1) for region in regions], 1)
        return flat.gather(1, self.cells[self.starts + places]), places

    def unpool(self, peaks: Tensor, places: Tensor) -> Tensor:
        """SMI: return the complex map that holds the peaks and is zero elsewhere."""
        flat = peaks.new_zeros(len(peaks), 2 * self.side**2)
        flat = flat.scatter(1, self.cells[self.starts + places], peaks)
        return as_complex(flat.view(len(peaks), self.side, -1))

    def polar_mask(self, places: Tensor) -> Tensor:
        """Return `[batch, angle, delay]`, true on a star around each peak. Only angles wrap."""
        cell = (self.cells[self.starts + places] // 2)[..., None]
        angle = (cell // self.side + self.star[:, 0]) % self.side
        delay = (cell % self.side + self.star[:, 1]).clamp(0, self.side - 1)
        mask = places.new_zeros(len(places), self.side**2, dtype=torch.bool)
        mask.scatter_(1, (angle * self.side + delay).flatten(1), True)
        return mask.view(-1, self.side, self.side)
