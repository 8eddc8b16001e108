"""The server's side of adaptation: categories, the context model and the tables, then a vote."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from fedcsi.adapt.atc import categories, counts, network, tuning
from fedcsi.adapt.atc.holding import CENSUS
from fedcsi.arrays import Arrays, changed, nest, under
from fedcsi.codecs.atc.parameters import MIN_BITS, check_job, for_shape, with_site
from fedcsi.codecs.codec import Shape
from fedcsi.config import AtcSettings

#: Runs a step of `Shard` on every UE, and returns the replies that are shaped like the template.
Ask = Callable[[str, Arrays, Arrays], list[Arrays]]

FEWEST_HELD_OUT = 8  # with fewer, no vote could tell two models apart
#: The samples of the whole fleet that each step uses, in units of `AtcSettings.samples`.
QUOTAS = {"categories": 4.0, "context": 1.0, "counts": 1.25, "vote": 0.4}
ALTERNATIONS = 2
HALF_PACE = 200  # with this many samples, the context model's steps are half as long
CAPACITY_CONFIDENCE, PROMOTION_CONFIDENCE = 0.8, 0.95


def total(replies: list[Arrays]) -> Arrays:
    """Add replies up, in float64."""
    return {
        name: np.array([r[name] for r in replies], np.float64).sum(axis=0) for name in replies[0]
    }


def census(ask: Ask) -> np.ndarray:
    """Return the fleet's numbers of samples for fitting, and of held-out ones."""
    return total(ask("census", {}, CENSUS))["samples"]


class Adaptation:
    """One round. `memory` holds the sums of earlier rounds, and `run` adds those of this one."""

    def __init__(
        self, ask: Ask, shared: Arrays, memory: Arrays, shape: Shape, settings: AtcSettings
    ) -> None:
        check_job(MIN_BITS, shape)
        self.memory = {name: settings.forgetting * array for name, array in memory.items()}
        self._ask, self._shape, self._settings = ask, shape, settings
        self._shared, self._start = shared, for_shape(shared, shape)
        self._fitting, self._held_out = census(ask)

    def run(self) -> Arrays | None:
        """Return the adapted arrays, or None unless held-out samples show them to be better."""
        if self._held_out < FEWEST_HELD_OUT or self._fitting < 1:
            return None
        sorted_model = self._with_categories()
        model = self._with_tables(self._tuned(sorted_model))
        best = self._vote([self._start, sorted_model, model], PROMOTION_CONFIDENCE)
        return None if best is self._start else with_site(self._shared, best)

    def _with_categories(self) -> Arrays:
        """Choose among the present categories, none, a single one and as many as are allowed."""
        delays, most = self._shape[0], self._settings.categories
        sums = [categories.zeros(self._shape, 0)]
        if most:
            sums.append(self._remember("one/", self._sort(np.eye(delays, dtype=np.float32)[None])))
        if most > 1:
            earlier = under("many/", self.memory)
            many = earlier or self._sort(categories.seeds(sums[1], delays, most))
            for _ in range(ALTERNATIONS):
                many = self._sort(categories.fit(many, delays)["category.basis"])
            sums.append(self._remember("many/", many))
        fitted = [counts.with_categories(self._start, categories.fit(s, delays)) for s in sums]
        if not len(self._start["category.basis"]):
            del fitted[0]
        return self._vote([self._start, *fitted], CAPACITY_CONFIDENCE)

    def _sort(self, bases: np.ndarray) -> Arrays:
        empty = {
            n: a.astype(np.float32) for n, a in categories.zeros(self._shape, len(bases)).items()
        }
        return total(self._ask("categories", self._share("categories") | {"bases": bases}, empty))

    def _tuned(self, model: Arrays) -> Arrays:
        """Average the UEs' changes to the context model, for at most three epochs."""
        layers, share = network.from_arrays(model, "context"), self._share("context")
        exchanges = min(self._settings.context_exchanges, int(3 / share["share"]))
        template = tuning.no_change() | {"samples": np.array(0, np.int32)}
        for done in range(exchanges):
            pace = self._fitting / (self._fitting + HALF_PACE) * (1 - done / exchanges)
            request = share | {"pace": np.array(pace)} | self._describe("model/", model)
            replies = self._ask("context", request, template)
            samples = max(sum(int(reply["samples"]) for reply in replies), 1)
            for reply in replies:
                for layer, change in zip(layers, tuning.expand(reply), strict=True):
                    layer += np.float32(reply["samples"] / samples) * change
            model = model | network.to_arrays(layers, "context")
        return model

    def _with_tables(self, model: Arrays) -> Arrays:
        request = self._share("counts") | self._describe("model/", model)
        replies = self._ask("counts", request, counts.compress(counts.zeros(model)))
        seen = total(replies)
        # Categories are numbered afresh in each round, so their counts do not carry over.
        fresh = {"basis": seen.pop("basis")}
        return model | counts.fit(model, self._remember("counts/", seen) | fresh)

    def _vote(self, candidates: list[Arrays], confidence: float) -> Arrays:
        """Let each candidate in turn replace the best so far, if a paired t-test favours it."""
        models = [c for k, c in enumerate(candidates) if not k or c is not candidates[0]]
        if len(models) == 1:
            return models[0]
        request = self._share("vote") | {"candidates": np.array(len(models))}
        for index, model in enumerate(models):
            request |= self._describe(f"{index}/", model)
        template = {"moments": np.zeros((len(models) + 1,) * 2)}
        return models[winner(total(self._ask("vote", request, template))["moments"], confidence)]

    def _describe(self, prefix: str, model: Arrays) -> Arrays:
        return nest(prefix, changed(model, self._start))

    def _share(self, step: str) -> Arrays:
        """Large arrays give as many examples from fewer samples."""
        size = max(self._shape[0] * self._shape[1] / 1024, 1)
        quota = max(QUOTAS[step] * self._settings.samples / size, 3 * FEWEST_HELD_OUT)
        available = self._held_out if step == "vote" else self._fitting
        return {"share": np.array(min(quota / available, 1.0))}

    def _remember(self, prefix: str, sums: Arrays) -> Arrays:
        sums = {name: array + self.memory.get(prefix + name, 0) for name, array in sums.items()}
        self.memory |= nest(prefix, sums)
        return sums


def winner(moments: np.ndarray, confidence: float) -> int:
    """Return the candidate that a vote's summed `moments` favour; the earlier wins a doubt."""
    count, best = moments[0, 0], 1
    for rival in range(2, len(moments)) if count > 1 else ():
        gain = (moments[0, best] - moments[0, rival]) / count
        square = (moments[best, best] - 2 * moments[best, rival] + moments[rival, rival]) / count
        error = np.sqrt(max(square - gain**2, 0) / (count - 1))
        if gain > stdtrit(count - 1, confidence) * error + 1e-6:
            best = rival
    return best - 1
