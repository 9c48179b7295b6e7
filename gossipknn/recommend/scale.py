"""Ratings of any scale as *levels*, from 0 for the worst to 1 for the best."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings

Floats = NDArray[np.float64]

MIDDLE = 0.5
LIKED = 0.6  # From 3.5 stars of 5, or 7 of 10.
ROUNDING = 1e-6  # Ratings are 32-bit, so a level can fall just short of a mark that it is on.


@dataclass(frozen=True, slots=True)
class Scale:
    low: float
    high: float

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        """The scale that some people seem to rate on."""
        starts = ratings.offsets[:-1][ratings.lengths > 0]
        if not len(starts):
            return cls(0, 1)
        # Not the very extremes: one peer that rates up to 100 would make every film look disliked.
        odd_ones = len(starts) // 20
        low = float(np.sort(np.minimum.reduceat(ratings.values, starts))[odd_ones])
        high = float(np.sort(np.maximum.reduceat(ratings.values, starts))[-1 - odd_ones])
        # Among people who gave only 4 and 5 stars, 4 is still not the worst.
        low = min(low, high / 5)
        return cls(low if low < high else high - 1, high)

    def levels(self, values: NDArray[Any]) -> Floats:
        return np.clip((values.astype(np.float64) - self.low) / (self.high - self.low), 0, 1)

    def stars(self, levels: Floats) -> Floats:
        return self.low + np.clip(levels, 0, 1) * (self.high - self.low)
