"""The measures that come with gossipknn, and finding the one that a user means."""

import math
from collections.abc import Callable
from typing import TypeAlias

from gossipknn.core.definitions import built_ins, not_at_hand
from gossipknn.core.measures.measure import Measure, PlainMeasure, Profile

Metric: TypeAlias = str | Measure | Callable[[Profile, Profile], float]

# Pearson counts for half with this many items in common. Two always correlate perfectly.
SHRINKAGE = 25
# Weights have 32 bits, so profiles at right angles can come out a rounding error above 0.
_ROUNDING_NOISE = 1e-7


def _cosine(overlap: float, length: float, other_length: float) -> float:
    cosine = overlap / (length * other_length)
    return cosine if abs(cosine) > _ROUNDING_NOISE else 0.0


def _least_for_cosine(bar: float, length: float, other_length: float) -> float:
    return bar * length * other_length


def _length(mass: float) -> float:
    return math.sqrt(mass)


def _from_mean(rating: float, mean: float) -> float:
    return rating - mean


def _shared_length(a: float, b: float) -> float:
    """What rating the same item takes off the distance that two ratings would add alone."""
    return (abs(a) + abs(b) - abs(a - b)) / 2


def _pearson(sums: tuple[float, ...], _: float, __: float) -> float:
    count, a, b, aa, bb, ab = sums
    spread_a, spread_b = count * aa - a * a, count * bb - b * b
    if spread_a <= 1e-9 * count * aa or spread_b <= 1e-9 * count * bb:
        return 0.0
    correlation = _cosine(count * ab - a * b, math.sqrt(spread_a), math.sqrt(spread_b))
    return correlation * count / (count + SHRINKAGE)


MEASURES = built_ins(
    cosine=Measure(_cosine, size=_length, least_overlap=_least_for_cosine),
    centered=Measure(_cosine, weight=_from_mean, size=_length, least_overlap=_least_for_cosine),
    jaccard=Measure(
        lambda shared, size, other: shared / (size + other - shared),
        weight=lambda rating, mean: 1.0,
        least_overlap=lambda bar, size, other: bar * (size + other) / (1 + bar),
    ),
    pearson=Measure(_pearson, term=lambda a, b: (1.0, a, b, a * a, b * b, a * b)),
    euclidean=Measure(
        lambda overlap, size, other: 1 / (1 + math.sqrt(max(size + other - 2 * overlap, 0.0))),
        least_overlap=lambda bar, size, other: (size + other - (1 / bar - 1) ** 2) / 2,
    ),
    manhattan=Measure(
        lambda overlap, size, other: 1 / (1 + max(size + other - 2 * overlap, 0.0)),
        term=_shared_length,
        least_overlap=lambda bar, size, other: (size + other - (1 / bar - 1)) / 2,
    ),
)
DISTANCES = ("euclidean", "manhattan")  # Their similarity is 1 / (1 + distance).


def measure_of(metric: Metric) -> Measure | PlainMeasure:
    """For a `Settings.metric`, or a function."""
    if isinstance(metric, str):
        return MEASURES.get(metric) or not_at_hand("metric", metric)
    if isinstance(metric, Measure | PlainMeasure):
        return metric
    return PlainMeasure(metric, name=getattr(metric, "__name__", "").strip("<>"))
