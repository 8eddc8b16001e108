"""A UE's side of adaptation: each step turns its samples into sums or a model update."""

from collections.abc import Iterator

import numpy as np

from fedcsi.adapt.atc import categories, counts, network, objectives, tuning
from fedcsi.adapt.atc.holding import BUDGET, Holding, Steps, lots
from fedcsi.arrays import Arrays, under
from fedcsi.codecs.atc.decoder import Decoder
from fedcsi.codecs.atc.encoder import EFFORTS, Encoder
from fedcsi.codecs.atc.parameters import MIN_BITS, Parameters, for_shape
from fedcsi.codecs.atc.transform import energy
from fedcsi.csi.spread import is_noise
from fedcsi.csi.transforms import Csi

EXAMPLE_LIMIT = 400_000
ERROR_FLOOR = 1e-4  # swings far below -40 dB hardly move an NMSE, and must not decide a vote


class Shard(Holding):
    """One UE's unit-energy samples, and the shared model that the round started from.

    A request has the arrays in which the model under test differs from that one, and the `share`
    of the samples to use. Samples are coded at budgets from 64 to `most_bits`.
    """

    def __init__(
        self, h: Csi, shared: Arrays, held_out: float, most_bits: int, rng: np.random.Generator
    ) -> None:
        super().__init__(h, held_out, by_lot=False)
        self._shape = h.shape[1], h.shape[2]
        self._shared, self._most_bits, self._rng = for_shape(shared, self._shape), most_bits, rng

    def _steps(self) -> Steps:
        return {
            "categories": self._categories,
            "context": self._tune,
            "counts": self._counts,
            "vote": self._vote,
        }

    def _is_deaf(self) -> bool:
        return is_noise(self._h)

    def _categories(self, request: Arrays) -> Arrays:
        sums = categories.sums(self._taken(request, held=False), request["bases"])
        return {name: array.astype(np.float32) for name, array in sums.items()}

    def _counts(self, request: Arrays) -> Arrays:
        encoder = Encoder(self._model(request, "model/"))
        trials = ((bits, encoder.fit(h, bits)) for h, bits in self._jobs(request, held=False))
        seen = counts.tally(encoder.model.arrays, ((b, t.header, t.grid) for b, t in trials))
        return counts.compress(seen)

    def _tune(self, request: Arrays) -> Arrays:
        fitting = np.flatnonzero(~self._held)
        # Rounding at random keeps the share right when UEs have a sample or two each.
        count = int(request["share"] * len(fitting) + self._rng.random())
        if not count:  # as most UEs of a large fleet find
            return tuning.no_change() | {"samples": np.array(0, np.int32)}
        model = self._model(request, "model/")
        encoder, chosen = Encoder(model), self._rng.permutation(fitting)[:count]
        trials = (
            objectives.practise("context", encoder, self._h[k], self._most_bits, self._rng)
            for k in chosen
        )
        limit = min(EXAMPLE_LIMIT, count * self._h[0].size)
        examples = objectives.collect("context", trials, limit, self._rng)
        layers = network.from_arrays(model.arrays, "context")
        change = tuning.local_change(layers, examples, float(request["pace"]), self._rng)
        return tuning.compress(change) | {"samples": np.array(len(chosen), np.int32)}

    def _vote(self, request: Arrays) -> Arrays:
        """Return Σ x·xᵀ over held-out samples, for x = (1, each candidate's error in dB)."""
        jobs = list(self._jobs(request, held=True))
        scores = np.ones((1 + int(request["candidates"]), len(jobs)))
        for candidate, row in enumerate(scores[1:] if jobs else []):
            model = self._model(request, f"{candidate}/")
            encoder, decoder = Encoder(model, EFFORTS["default"]), Decoder(model)
            for k, (h, bits) in enumerate(jobs):
                error = energy(decoder.decode(encoder.encode(h, bits), bits) - h).sum()
                row[k] = 10 * np.log10(error + ERROR_FLOOR)
        return {"moments": scores @ scores.T}

    def _model(self, request: Arrays, prefix: str) -> Parameters:
        return Parameters(self._shared | under(prefix, request), self._shape)

    def _jobs(self, request: Arrays, held: bool) -> Iterator[tuple[np.ndarray, int]]:
        h = self._taken(request, held)
        budgets = np.rint(MIN_BITS * (self._most_bits / MIN_BITS) ** lots(h, BUDGET))
        return zip(h, map(int, budgets), strict=True)
