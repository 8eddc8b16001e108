"""Categories: delay bases and energy profiles, fitted from sums over the samples in each."""

import numpy as np

from fedcsi.arrays import Arrays
from fedcsi.codecs.atc.header import centre
from fedcsi.codecs.atc.parameters import DELAY_SHIFTS, FRACTIONS
from fedcsi.codecs.atc.transform import Transform, energy, rough_bits
from fedcsi.codecs.codec import Shape

SORTING_BITS = 1024  # the budget at which samples are aligned and sorted into categories
SHRINKAGE = 4.0  # samples' worth of a flat profile


def zeros(shape: Shape, count: int) -> Arrays:
    """Return the sums of `count` empty categories."""
    delays, angles = shape
    return {
        "covariance": np.zeros((count, delays * (delays + 1) // 2)),
        "relative": np.zeros((count, angles)),
        "absolute": np.zeros((count, angles)),
    }


def sums(h: np.ndarray, bases: np.ndarray) -> Arrays:
    """Add each unit-energy sample to the category in whose basis it is sparsest.

    The sums are the upper triangle of Re(h·hᴴ), and the energy of each column after and before
    alignment. `bases` is `[K, delay, delay]`.
    """
    delays, angles = shape = h.shape[1], h.shape[2]
    transform, total, upper = (
        Transform(shape, bases),
        zeros(shape, len(bases)),
        np.triu_indices(delays),
    )
    for sample in h:
        header, aligned = transform.align(sample, SORTING_BITS)
        coefficients = transform.in_each_basis(aligned)[len(DELAY_SHIFTS) :]
        category = rough_bits(coefficients, header.step).argmin()
        parts, columns = aligned.view(np.float32).astype(np.float64), energy(aligned).sum(axis=0)
        total["covariance"][category] += (parts @ parts.T)[upper]
        total["relative"][category] += columns
        total["absolute"][category] += np.roll(
            columns, header.direction // FRACTIONS - centre(angles)
        )
    return total


def merged(total: Arrays) -> Arrays:
    """Return the sums of a single category that holds all the samples."""
    return {name: array.sum(axis=0, keepdims=True) for name, array in total.items()}


def fit(total: Arrays, delays: int) -> Arrays:
    """Return the `category.*` arrays: each covariance's eigenvectors, strongest first."""
    covariances = _matrices(total["covariance"], delays)
    samples = total["relative"].sum(axis=1, keepdims=True)
    # A little of a falling profile orders the directions in which no sample had energy.
    values, vectors = np.linalg.eigh(covariances + 1e-6 * np.diag(np.linspace(2, 1, delays)))
    bases = vectors.transpose(0, 2, 1)[:, ::-1]
    signs = np.sign(np.take_along_axis(bases, np.abs(bases).argmax(axis=2)[..., None], axis=2))
    arrays = {
        "category.basis": (bases * signs).astype(np.float32),
        "category.rows": _levels(values[:, ::-1] / np.maximum(samples, 1)),
    }
    for name in ("relative", "absolute"):
        flat = SHRINKAGE / total[name].shape[1]
        arrays[f"category.{name}"] = _levels((total[name] + flat) / (samples + SHRINKAGE))
    return arrays


def seeds(total: Arrays, delays: int, count: int) -> np.ndarray:
    """Return `count` bases to start sorting from: those of ever later parts of the profile."""
    covariance = _matrices(merged(total)["covariance"], delays)[0]
    power = covariance.diagonal()
    quantiles = (np.cumsum(power) - power / 2) / max(power.sum(), 1e-30)
    centres = np.interp((np.arange(count) + 0.5) / count, quantiles, np.arange(delays))
    windows = 1 / (
        1 + (np.arange(delays) - centres[:, None]) ** 2 / (1 + np.ptp(centres) ** 2 / count)
    )
    shaped = windows[:, :, None] * covariance * windows[:, None, :]
    return np.linalg.eigh(shaped)[1].transpose(0, 2, 1).astype(np.float32)


def _matrices(triangles: np.ndarray, delays: int) -> np.ndarray:
    rows, columns = np.triu_indices(delays)
    matrices = np.zeros((len(triangles), delays, delays))
    matrices[:, rows, columns] = matrices[:, columns, rows] = triangles
    return matrices


def _levels(energies: np.ndarray) -> np.ndarray:
    return np.rint(64 * np.log2(energies.clip(1e-9, 1))).astype(np.int16)
