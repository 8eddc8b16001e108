"""Pretraining of `atc`: the context model, then its tables, then the post-filter.

The context model learns in a closed loop: each buffer of examples is coded by the network as it
then is, rounded to integers, so it sees the same inputs in training as in use.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fedcsi import cores, progress
from fedcsi.adapt.atc import categories, corpus, counts, network, objectives
from fedcsi.adapt.recipes import AtcTraining
from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.codec import STREAM_VERSION
from fedcsi.codecs.atc.encoder import Effort, Encoder
from fedcsi.codecs.atc.parameters import MAX_BITS, MIN_BITS, Parameters, blank
from fedcsi.codecs.model import Model
from fedcsi.data.multipath import Paths, random_stream
from fedcsi.data.scenarios import check_settings
from fedcsi.validation import validate

SHAPE = (32, 32)
BUFFER, BATCH = 262_144, 1024  # examples
EFFORT = Effort(width=4, reach=4, bases=1, neighbours=0)  # whose symbols make the tables
EPOCHS = 2  # over each buffer
SAMPLES_PER_VISIT = 12  # that a site gives before the next is drawn
FITTING_SAMPLES = 128  # at most, for a site's category; they are never trained on
WITH_CATEGORY = 0.35  # the share of sites that have one


class Corpus:
    """The samples of all sites, each site with the arrays that make the model its own."""

    def __init__(self, pools: list[Paths], recipe: AtcTraining, rng: np.random.Generator) -> None:
        self._rng = rng
        self._sites: list[tuple[np.ndarray, Arrays]] = []
        for index in range(recipe.sites):
            fitting = int(rng.integers(8, FITTING_SAMPLES)) if rng.random() < WITH_CATEGORY else 0
            h = corpus.draw_site(pools[index % len(pools)], recipe.site_samples + fitting, rng)
            delays, angles = h.shape[1:]
            own = blank((delays, angles), int(fitting > 0))
            own = {
                n: a
                for n, a in own.items()
                if n.startswith(("category", "counts.basis", "counts.dir"))
            }
            if fitting:
                own |= categories.fit(categories.sums(h[:fitting], np.eye(delays)[None]), delays)
            self._sites.append((h[fitting:], own))

    def visits(self, arrays: Arrays) -> Iterator[tuple[Encoder, np.ndarray]]:
        """Yield samples without end, each with an encoder that has its site's category."""
        while True:
            h, own = self._sites[self._rng.integers(len(self._sites))]
            encoder = Encoder(Parameters(arrays | own, h.shape[1:]), EFFORT)
            for index in self._rng.integers(len(h), size=SAMPLES_PER_VISIT):
                yield encoder, h[index]


def pretrain(values: dict[str, Any], work: Path) -> Model:
    """Train a model by the recipe in `values`. It takes minutes, and keeps no checkpoint."""
    recipe = validate(AtcTraining, values)
    for source in recipe.sources:
        check_settings(source.scenario, source.settings)
    pools = []
    with progress.bar("drops", len(recipe.sources)) as advance:
        for index, source in enumerate(recipe.sources):
            seed = recipe.seed * len(recipe.sources) + index
            pools.append(corpus.draw_paths(source.scenario, source.settings, source.drops, seed))
            advance(1)
    with cores.single_threaded():
        shared = train(pools, recipe)
    return Model(
        name=recipe.name,
        family="atc",
        description=recipe.description,
        method="atc-federated",
        settings={"stream_version": STREAM_VERSION},
        shared=shared,
        provenance={"config": recipe.model_dump(mode="json")},
    )


def train(pools: list[Paths], recipe: AtcTraining) -> Arrays:
    """Return the arrays of a model trained on sites made from `pools`."""
    rng = random_stream(recipe.seed, 1)
    sites, arrays = Corpus(pools, recipe, rng), blank(SHAPE) | counts.first_guess()
    arrays = _train_network("context", arrays, sites, recipe.context_buffers, recipe.lr, rng)
    for reports in (recipe.table_reports // 4, recipe.table_reports // 4, recipe.table_reports):
        arrays |= _fit_tables(arrays, sites, reports, rng)
    return _train_network("filter", arrays, sites, recipe.filter_buffers, recipe.lr, rng)


def _train_network(
    name: str, arrays: Arrays, sites: Corpus, buffers: int, lr: float, rng: np.random.Generator
) -> Arrays:
    layers = network.random_layers(rng)
    optimiser, steps, done = network.Soap(layers), buffers * EPOCHS * BUFFER // BATCH, 0
    with progress.bar(f"{name} network", buffers) as advance:
        for buffer in range(buffers):
            arrays = arrays | network.to_arrays(layers, name)
            if name == "context" and buffer % 10 == 1:
                arrays |= _fit_tables(arrays, sites, 100, rng)
            trials = (
                objectives.practise(name, *visit, MAX_BITS, rng) for visit in sites.visits(arrays)
            )
            examples = objectives.collect(name, trials, BUFFER, rng)
            order = np.array([rng.permutation(BUFFER) for _ in range(EPOCHS)])
            for chosen in order.reshape(-1, BATCH):
                gradients = network.gradients(objectives.backward(name, layers, examples, chosen))
                done += 1
                optimiser.step(gradients, lr * min(done / 50, 1 - done / steps))
            advance(1)
    return arrays | network.to_arrays(layers, name)


def _fit_tables(arrays: Arrays, sites: Corpus, reports: int, rng: np.random.Generator) -> Arrays:
    """Count real reports. Directions stay uniform; only plain sites count for the header."""
    total = counts.zeros(arrays)
    for encoder, h in islice(sites.visits(arrays), reports):
        bits = round(MIN_BITS * (MAX_BITS / MIN_BITS) ** rng.random())
        trial, model = encoder.fit(h, bits), encoder.model.arrays
        seen = counts.tally(model, [(bits, trial.header, trial.grid)])
        plain = h.shape == SHAPE and not len(model["category.basis"])
        for field in ("flag", "token", *(("basis", "row", "step") if plain else ())):
            total[field] += seen[field]
    return counts.fit(arrays, total)
