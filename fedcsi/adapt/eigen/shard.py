"""A UE's side of adaptation: sums over its eigenvectors."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedcsi import arrays
from fedcsi.adapt.atc.holding import BUDGET, Holding, Steps, lots
from fedcsi.arrays import Arrays
from fedcsi.codecs.eigen.chart import to_chart
from fedcsi.codecs.eigen.chooser import BAND_FLOOR, BEAM_FLOOR, covariances, likelihood
from fedcsi.codecs.eigen.codec import EFFORTS, coder_for
from fedcsi.codecs.eigen.tables import FIELDS, fold, mixed, unfold, without_site
from fedcsi.csi.eigen import Ports, sgcs, unit_subbands
from fedcsi.csi.transforms import Csi

#: Each sample is coded at one of these budgets.
BUDGETS = (64, 96, 128, 192, 256)

_ERROR_FLOOR = 1e-3


class Shard(Holding):
    """One UE's samples, and the shared model that the round started from.

    A request has the `share` of the samples to use, and the `site/` arrays of the models to test.
    """

    def __init__(
        self,
        w: Csi,
        shared: Arrays,
        ports: Ports,
        held_out: float,
        budgets: Sequence[int] = BUDGETS,
    ) -> None:
        super().__init__(w, held_out, by_lot=True)
        self._shared, self._ports, self._budgets = shared, ports, budgets

    def _steps(self) -> Steps:
        return {"categories": self._categories, "counts": self._counts, "vote": self._vote}

    def _is_deaf(self) -> bool:
        """Eigenvectors are held over ports, where all energy is spread evenly."""
        return False

    def _categories(self, request: Arrays) -> Arrays:
        """Add each sample's covariances to those of the likeliest beams, and band."""
        beams, bands = unfold(request["beams"]), unfold(request["bands"])
        judges = likelihood(mixed(beams), BEAM_FLOOR), likelihood(bands, BAND_FLOOR)
        sums, members = (np.zeros_like(beams), np.zeros_like(bands)), np.zeros((2, len(beams)))
        for w, _ in self._samples(request, held=False):
            across, along = covariances(to_chart(w))
            for kind, (own, judged) in enumerate([(across, mixed(across)), (along, along)]):
                inverses, fixed = judges[kind]
                best = (fixed + np.tensordot(inverses, judged.conj()).real).argmin()
                sums[kind][best] += own
                members[kind, best] += 1
        halves = (fold(total).astype(np.float16) for total in sums)
        return dict(zip(("beams", "bands"), halves, strict=True)) | {"members": members}

    def _counts(self, request: Arrays) -> Arrays:
        """Count the headers that the encoder would try first."""
        coder = coder_for(self._model(request, "model/"), self._ports, self._h.shape[1])
        counts = {name: np.zeros(len(coder.tables.counts[name]), np.uint16) for name in FIELDS}
        for w, bits in self._samples(request, held=False):
            (header,) = coder.chooser.choose(to_chart(w), bits, EFFORTS["default"].shortlist, 1)
            counts["beams"][header.beams] += 1
            counts["direction"][header.direction] += header.beams < coder.tables.turned
            counts["band"][header.band] += 1
        return counts

    def _vote(self, request: Arrays) -> Arrays:
        """Return the sums of 1, of each candidate's errors in dB, and of all their products."""
        samples = list(self._samples(request, held=True))
        errors = np.ones((1 + int(request["candidates"]), len(samples)))
        for number, row in enumerate(errors[1:]):
            model = self._model(request, f"{number}/") if number else self._shared
            coder = coder_for(model, self._ports, self._h.shape[1])
            for place, (w, bits) in enumerate(samples):
                decoded = coder.decode(coder.encode(w, bits).ljust(bits, "0"))
                row[place] = 10 * np.log10(1 + _ERROR_FLOOR - sgcs(w[None], decoded[None])[0])
        return {"moments": errors @ errors.T}

    def _model(self, request: Arrays, prefix: str) -> Arrays:
        return without_site(self._shared) | arrays.under(prefix, request)

    def _samples(self, request: Arrays, held: bool) -> Iterator[tuple[np.ndarray, int]]:
        w = self._taken(request, held)
        budgets = np.take(self._budgets, (lots(w, BUDGET) * len(self._budgets)).astype(int))
        return zip(unit_subbands(w), budgets.tolist(), strict=True)
