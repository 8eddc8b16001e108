"""The server's side of adaptation: the site's own categories, the headers' counts, then a vote."""

import numpy as np

from fedcsi.adapt.atc.server import (
    FEWEST_HELD_OUT,
    PROMOTION_CONFIDENCE,
    Ask,
    census,
    total,
    winner,
)
from fedcsi.arrays import Arrays, nest
from fedcsi.codecs.eigen.tables import FIELDS, SITE, Tables, fold, without_site
from fedcsi.config import AtcSettings
from fedcsi.csi.eigen import Ports

#: The samples of the whole fleet that a step uses, in units of `AtcSettings.samples`.
_FITTING_QUOTA, _VOTING_QUOTA = 4.0, 0.6
_MOST_SAMPLES = 20_000  # a UE's sums fit in 16 bits
_ALTERNATIONS = 3
#: The samples that a category's first guess counts as, and that the pretrained counts do.
_GUESS_SAMPLES, _PRIOR_SAMPLES = 4, 300
_COUNT_SCALE = 64


def adapt(
    ask: Ask, shared: Arrays, ports: Ports, subbands: int, settings: AtcSettings
) -> Arrays | None:
    """Return the adapted arrays, or None unless held-out samples show them to be better.

    Each round starts from the pretrained categories, and the present model stands in the vote.
    """
    fitting, held_out = census(ask)
    if held_out < FEWEST_HELD_OUT or fitting < 1:
        return None
    share = _share(_FITTING_QUOTA * settings.samples, fitting)
    generic = Tables(without_site(shared), ports, subbands)
    priors = {n: _PRIOR_SAMPLES * counts / counts.sum() for n, counts in generic.counts.items()}

    def site(categories: Arrays, counts: Arrays) -> Arrays:
        whole = {n: np.rint(_COUNT_SCALE * c).astype(np.int32) + 1 for n, c in counts.items()}
        size = {"size": np.array([subbands, *ports], np.int32)}
        return nest(SITE, categories | nest("counts/", whole) | size)

    def counted(categories: Arrays, guesses: Arrays) -> Arrays:
        """Return the counts that the UEs find with these `guesses`, added to the prior ones."""
        template = {name: np.zeros(len(guesses[name]), np.uint16) for name in FIELDS}
        seen = total(ask("counts", share | nest("model/", site(categories, guesses)), template))
        return {n: seen[n] + np.pad(priors[n], (0, len(seen[n]) - len(priors[n]))) for n in FIELDS}

    none = {"beams": fold(generic.beams[:0]), "bands": fold(generic.bands[:0])}
    counts = counted(none, priors)
    candidates = [site(none, counts)]
    if number := 2 * settings.categories:
        categories = _clustered(ask, share, _guesses(generic, counts, number))
        # To be tried at all, the new categories start with half of the counts.
        even = np.full(number, counts["beams"].sum() / number)
        hopes = counts | {name: np.append(counts[name], even) for name in ("beams", "band")}
        candidates.append(site(categories, counted(categories, counted(categories, hopes))))

    request = _share(_VOTING_QUOTA * settings.samples, held_out)
    request["candidates"] = np.array(1 + len(candidates))
    for place, candidate in enumerate(candidates, 1):
        request |= nest(f"{place}/", candidate)
    moments = total(ask("vote", request, {"moments": np.zeros((len(candidates) + 2,) * 2)}))
    best = winner(moments["moments"], PROMOTION_CONFIDENCE)
    return shared | candidates[best - 1] if best else None


def _share(quota: float, available: float) -> Arrays:
    quota = min(max(quota, 3 * FEWEST_HELD_OUT), _MOST_SAMPLES)
    return {"share": np.array(min(quota / available, 1.0))}


def _guesses(generic: Tables, counts: Arrays, number: int) -> Arrays:
    """Return first categories that lie evenly among the directions and the bands in use."""

    def quantiles(weights: np.ndarray) -> np.ndarray:
        shares = (np.arange(number) + 0.5) / number
        return np.searchsorted(np.cumsum(weights), shares * weights.sum())

    turns = generic.steering[quantiles(counts["direction"]), None]
    # Categories that start from one direction must differ, to part.
    usual = generic.beams[quantiles(counts["beams"])]
    usual = (usual + np.average(generic.beams, axis=0, weights=counts["beams"])) / 2
    order = np.argsort(np.trace(generic.bands, axis1=1, axis2=2).real)
    return {
        "beams": fold(turns[..., None] * usual * turns[..., None, :].conj()),
        "bands": fold(generic.bands[order[quantiles(counts["band"][order])]]),
    }


def _clustered(ask: Ask, share: Arrays, guesses: Arrays) -> Arrays:
    """Let the UEs sort their samples into categories, and make each the mean of its samples."""
    template = {name: array.astype(np.float16) for name, array in guesses.items()}
    members = {"members": np.zeros((2, len(guesses["beams"])))}
    categories = guesses
    for _ in range(_ALTERNATIONS):
        request = share | {name: array.astype(np.float16) for name, array in categories.items()}
        sums = total(ask("categories", request, template | members))
        categories = {
            name: ((sums[name] + _GUESS_SAMPLES * guesses[name]).T / (own + _GUESS_SAMPLES)).T
            for name, own in zip(("beams", "bands"), sums["members"], strict=True)
        }
    return {name: array.astype(np.float32) for name, array in categories.items()}
