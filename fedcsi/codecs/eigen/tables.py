"""A model's categories, made ready for one array and one number of subbands.

A *beams* category has the covariances over ports of the centre and of the offsets. A pretrained one
treats the polarisations alike, and is turned to a *direction*. A *band* category has the offsets'
covariance over subbands. Adaptation adds categories of the site, which have no direction.

| Array | Shape | Content |
|---|---|---|
| `beams` | `[category, 2, N1·N2, N1·N2]` | Hermitian matrices, as `fold` stores them |
| `bands` | `[category, subband, subband]` | The same |
| `counts/direction` | `[4·N1, 4·N2]`, 1 on an axis of one element | How often each was chosen |
| `counts/beams`, `counts/band` | `[category]` | The same |
| `site/…` | | Further categories, and counts for all |
| `site/size` | `[4]` | The subbands, polarisations, N1 and N2 that `site/` is for |
"""

from typing import NamedTuple

import numpy as np

from fedcsi import arrays
from fedcsi.arrays import Arrays, without
from fedcsi.codecs.eigen import resize
from fedcsi.codecs.eigen.kernels import DEPTH, PARTS, Tree
from fedcsi.codecs.eigen.prefix import PrefixCode
from fedcsi.csi.eigen import OVERSAMPLING, Ports

SITE = "site/"
FIELDS = ("beams", "direction", "band")

_OFFSET_WEIGHT = 1.5
_LEAST_VARIANCE = 1e-6
#: The bits of the first coefficient, and how far the bits run ahead of the rates: the search needs
#: paths to choose from.
_FIRST_WIDTH, _LEAD = 3, 3
_MOST_RATE = 16 * PARTS
#: A codeword's variance lies this many times the water level below the coefficient's.
_SHRINK = 1.1
_CENTRE_BOOST = 1.4


class Header(NamedTuple):
    """The choices that a report starts with."""

    beams: int
    direction: int
    band: int


def fold(hermitian: np.ndarray) -> np.ndarray:
    """Store Hermitian matrices as real ones: one part is symmetric and the other is not."""
    return (hermitian.real + hermitian.imag).astype(np.float32)


def unfold(folded: np.ndarray) -> np.ndarray:
    """Undo `fold`."""
    exact = folded.astype(float)
    return (exact + exact.mT + 1j * (exact - exact.mT)) / 2


def mixed(beams: np.ndarray) -> np.ndarray:
    """Join the covariances of centre and offsets into the one whose eigenvectors are the beams."""
    return beams[..., 0, :, :] + _OFFSET_WEIGHT * beams[..., 1, :, :]


def without_site(shared: Arrays) -> Arrays:
    """Return the pretrained arrays alone."""
    return without(SITE, shared)


class Tables:
    """Bases are `[category, port or subband, vector]`, from the strongest vector on."""

    def __init__(self, shared: Arrays, ports: Ports, subbands: int) -> None:
        self.ports, self.subbands = ports, subbands
        array, stored = (ports.n1, ports.n2), shared["counts/direction"]
        n1, n2 = (max(size // OVERSAMPLING, 1) for size in stored.shape)
        beams = resize.for_array(unfold(shared["beams"]), (n1, n2), array)
        beams = np.kron(np.eye(ports.polarisations) / ports.polarisations, beams)
        # One subband has no offsets, and so needs no bits to choose a band.
        bands = resize.for_band(unfold(shared["bands"][: 1 if subbands == 1 else None]), subbands)
        self.counts = {
            "beams": shared["counts/beams"],
            "direction": _regridded(stored, ports.grid).ravel(),
            "band": shared["counts/band"][: len(bands)],
        }
        #: The numbers of pretrained categories, which come first.
        self.turned, self.generic_bands = len(beams), len(bands)
        site = arrays.under(SITE, shared)
        if site and site["size"].tolist() == [subbands, *ports]:
            beams = np.concatenate([beams, unfold(site["beams"])])
            bands = np.concatenate([bands, unfold(site["bands"])])
            self.counts = arrays.under("counts/", site)
        self.beams, self.bands = beams, bands
        self.codes = {name: PrefixCode(self.counts[name]) for name in FIELDS}
        #: `[direction, port]`. Direction 0 turns nothing.
        self.steering = ports.steering()

        self.beam_bases = _basis(mixed(beams))
        self.band_bases = _basis(bands)
        centre, offsets = (_variances(beams[:, part], self.beam_bases) for part in range(2))
        # The frame moves to each axis what the centre took from the axes before it.
        energy = np.cumsum(centre, axis=1)
        offsets[:, 1:] *= np.sqrt(energy[:, 1:] / energy[:, :-1])
        offsets /= offsets[:, 1:].sum(1, keepdims=True)
        self.beam_levels = _levels(np.stack([_CENTRE_BOOST * centre, offsets], 1))
        self.band_levels = _levels(_variances(bands, self.band_bases))

    def write(self, header: Header) -> str:
        """Return the header's bits."""
        beams, direction, band = (
            self.codes[n].words[v] for n, v in zip(FIELDS, header, strict=True)
        )
        return beams + direction * (header.beams < self.turned) + band

    def read(self, digits: str) -> tuple[Header, str]:
        """Return the header that `digits` start with, and the rest of them."""
        beams, digits = self.codes["beams"].read(digits)
        direction, digits = (
            self.codes["direction"].read(digits) if beams < self.turned else (0, digits)
        )
        band, digits = self.codes["band"].read(digits)
        return Header(beams, direction, band), digits

    def port_basis(self, header: Header) -> np.ndarray:
        """Return the header's beams, turned to its direction."""
        return self.steering[header.direction, :, None] * self.beam_bases[header.beams]

    def tree(self, header: Header, bits: int) -> Tree:
        """Share `bits` among the coefficients by reverse water-filling, in whole numbers."""
        centre, offsets = self.beam_levels[header.beams]
        levels = np.vstack([centre, self.band_levels[header.band, :, None] + offsets])[:, 1:]
        ranked = np.sort(levels, axis=None)[::-1]
        waters = (np.cumsum(ranked) - PARTS * max(bits, 1)) // np.arange(1, ranked.size + 1)
        water = max(waters.max(), ranked[0] - _MOST_RATE)
        rows, columns = np.nonzero(levels > water)
        order = np.lexsort((np.where(rows, -levels[rows, columns], 0), rows > 0))
        rows, columns = rows[order], columns[order]
        rates = np.cumsum(levels[rows, columns] - water)
        bits = min(bits, rates[-1] // PARTS + _FIRST_WIDTH)
        ends = np.append(_FIRST_WIDTH, (2 * rates * bits // rates[-1] + 1) // 2 + _LEAD)
        variances = 2.0 ** (levels[rows, columns] / PARTS) - _SHRINK * 2.0 ** (water / PARTS)
        least = 2.0 ** (water / PARTS - 10)
        return Tree(
            np.append(0, rows),
            np.append(0, columns + 1),
            np.diff(np.minimum(ends, bits), prepend=0),
            np.sqrt(np.append(2.0 ** (centre[0] / PARTS), np.maximum(variances, least))),
            np.uint64(header.beams << 40 | header.direction << 20 | header.band),
        )


def _regridded(counts: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Give each direction of `grid` the counts of its share of the circle, on each axis."""
    counts = counts.astype(np.int64)
    for new in grid:
        old = len(counts)
        fine = np.roll(np.repeat(counts, 2 * new, axis=0), old - new, axis=0)
        counts = fine.reshape(new, 2 * old, -1).sum(1).T
    return counts // (4 * grid[0] * grid[1]) + 1


def _basis(covariances: np.ndarray) -> np.ndarray:
    """Return eigenvectors that are the same on every machine, up to rounding.

    A slight taper parts equal eigenvalues, and a fixed chirp settles each vector's phase.
    """
    places = np.arange(size := covariances.shape[-1])
    taper = 1 + 0.02 * places / size
    floored = covariances + _LEAST_VARIANCE * np.eye(size)
    vectors = np.linalg.eigh(floored * taper * taper[:, None])[1][..., ::-1]
    return vectors * np.exp(-1j * np.angle(np.exp(1j * (places + 0.5) ** 2) @ vectors))[:, None]


def _variances(covariances: np.ndarray, bases: np.ndarray) -> np.ndarray:
    return np.maximum(np.vecdot(bases.mT, (covariances @ bases).mT).real, _LEAST_VARIANCE)


def _levels(variances: np.ndarray) -> np.ndarray:
    return np.rint(PARTS * np.log2(variances)).astype(np.int64).clip(-DEPTH, 0)
