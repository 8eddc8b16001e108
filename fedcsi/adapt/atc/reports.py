"""Adaptation at the gNB: ordinary reports, standing in for a shard."""

from collections.abc import Iterator

import numpy as np

from fedcsi.adapt.atc import counts
from fedcsi.adapt.atc.shard import Shard
from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.decoder import Decoder
from fedcsi.codecs.atc.header import Header
from fedcsi.codecs.atc.parameters import MIN_BITS, Parameters
from fedcsi.codecs.codec import Shape
from fedcsi.csi.transforms import unit_energy


class ReportShard(Shard):
    """A `Shard` of decoded (bits, report) pairs.

    A decoded report lacks all detail below its own step, so it is coded again at no more than half
    its bits. The counts of flags and tokens are those of the reports themselves.
    """

    def __init__(
        self,
        reports: list[tuple[int, np.ndarray]],
        shared: Arrays,
        shape: Shape,
        held_out: float,
        rng: np.random.Generator,
    ) -> None:
        decoder = Decoder(Parameters(shared, shape))
        estimates = []

        def parsed() -> Iterator[tuple[int, Header, np.ndarray]]:
            for bits, report in reports:
                header, frame, grid = decoder.parse(report, bits)
                estimates.append(decoder.reconstruct(header, frame, grid))
                yield bits, header, grid

        self._received = counts.tally(decoder.model.arrays, parsed())
        most_bits = max(int(np.median([bits for bits, _ in reports])) // 2, MIN_BITS)
        super().__init__(unit_energy(np.array(estimates)), shared, held_out, most_bits, rng)

    def _counts(self, request: Arrays) -> Arrays:
        recoded, received = super()._counts(request), self._received
        exact = {field: received[field] for field in ("flag", "token")}
        return recoded | exact | {"step": recoded["step"] + received["step"]}
