"""The five similarity measures, as one pass over the items that two profiles share.

A measure turns ratings into *weights*, and each profile into one number, its *mass*. The *overlap*
of two profiles is a sum over their shared items. Overlap and masses give the similarity.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel, subroutine
from gossipknn.core.settings import METRICS, Metric

COSINE, CENTERED, JACCARD, EUCLIDEAN, MANHATTAN = range(5)

# Weights are 32-bit, so profiles at right angles can come out a rounding error above 0.
_ROUNDING_NOISE = 1e-7


def code_of(metric: Metric) -> int:
    """The number by which kernels know a measure."""
    return list(METRICS).index(metric)


def weigh(
    measure: int, offsets: NDArray[np.int64], values: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The weight of each rating and the mass of each profile."""
    weights, masses = np.empty(len(values), np.float32), np.empty(len(offsets) - 1, np.float64)
    _weigh(measure, offsets, values, weights, masses)
    return weights, masses


@subroutine
def overlap_term(measure: int, weight: float, other: float) -> float:
    """What one shared item adds to the overlap. It is 0 if either weight is."""
    a, b = np.float64(weight), np.float64(other)
    return (abs(a) + abs(b) - abs(a - b)) / 2 if measure == MANHATTAN else a * b


@subroutine
def similarity_of(measure: int, overlap: float, mass: float, other_mass: float) -> np.float32:
    """Only a pair above 0 can be neighbors."""
    if measure in (EUCLIDEAN, MANHATTAN):
        gap = max(mass + other_mass - 2 * overlap, 0.0)
        return np.float32(1 / (1 + (math.sqrt(gap) if measure == EUCLIDEAN else gap)))
    if overlap == 0:
        return np.float32(0)
    if measure == JACCARD:
        return np.float32(overlap / (mass + other_mass - overlap))
    cosine = overlap / math.sqrt(mass * other_mass)
    return np.float32(cosine if abs(cosine) > _ROUNDING_NOISE else 0)


@kernel
def _weigh(
    measure: int,
    offsets: NDArray[np.int64],
    values: NDArray[np.float32],
    weights: NDArray[np.float32],
    masses: NDArray[np.float64],
) -> None:
    for row in range(len(masses)):
        start, stop = offsets[row], offsets[row + 1]
        mean = 0.0
        if measure == CENTERED:
            for at in range(start, stop):
                mean += values[at]
            mean /= max(stop - start, 1)
        masses[row] = 0
        for at in range(start, stop):
            weights[at] = 1 if measure == JACCARD else values[at] - mean
            masses[row] += overlap_term(measure, weights[at], weights[at])
