"""Each person's ratings as *levels*: 0 is the worst on their own scale, and 1 the best."""

from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings

Floats = NDArray[np.float32]

# Each is a little short, as a rating of 32 bits may be.
MIDDLE = 0.4999  # 3 stars of 5. Anything less is disliked.
LIKED = 0.5999  # From 3.5 stars of 5, or 7 of 10.
LOVED = 0.7499  # From 4 stars of 5.

_TOPS = (5, 10, 100, 1_000)  # Where scales usually end.
_FAINT_PRAISE = 3  # Someone who never gave this many stars liked nothing, and has no lower top.
_TELLING = 10  # With this many ratings, not all alike, a profile shows its own scale.
_QUORUM = 20  # With this many such profiles, a sample shows what scale is usual.


class Scale(NamedTuple):
    low: float
    high: float


class Scales(NamedTuple):
    """One entry for each profile."""

    low: Floats
    high: Floats
    limit: Floats  # A rating of a greater size is a slip, such as 45 for 4.5.
    is_shown: NDArray[np.bool_]  # False if the profile is too short or too even to tell.

    @classmethod
    def of(cls, ratings: Ratings, usual: Scale | None = None) -> Self:
        """A profile that does not show its scale is taken to use the usual one, if it fits."""
        lengths, values = ratings.lengths, ratings.values
        least, most = (_by_row(end, ratings.offsets, values) for end in (np.minimum, np.maximum))
        limit = _limits(ratings, np.maximum(most, -least), usual)
        if (np.maximum(most, -least) > limit).any():
            values = np.where(_slips(ratings, limit), np.nan, values)
            least, most = (_by_row(end, ratings.offsets, values) for end in (np.fmin, np.fmax))
        size, is_long = np.maximum(most, -least), lengths >= _TELLING
        is_shown = is_long & (least < most)
        if (is_signed := least < 0).any():  # Among many, one is a slip.
            is_signed = sums_by_row(ratings.offsets, values < 0) > is_long

        # One star is the worst of five, but the best of thumbs and of fractions.
        is_fraction = (size <= 1) & (is_shown | (least < 0.5) | (most % 0.5 > 0)) & (lengths > 0)
        guessed = np.where(size <= 5, 5, np.maximum(size, 10))
        least_top = min(_FAINT_PRAISE, usual.high) if usual else _FAINT_PRAISE
        shown = np.where(is_signed, size, np.maximum(size, least_top))
        high = np.where(is_fraction, 1, np.where(is_shown, shown, guessed))
        # Not their lowest rating: for someone who gave only 4 and 5 stars, 4 is still good.
        low = np.where(is_signed, -high, high / 5)
        if usual:
            # Nor does a profile show that its scale has no minus, if it merely never used one.
            is_usual = (~is_shown | (usual.low < 0)) & (size <= 1.25 * usual.high)
            low, high = np.where(is_usual, usual.low, low), np.where(is_usual, usual.high, high)
        return cls(low.astype(np.float32), high.astype(np.float32), limit, is_shown)

    def levels(self, ratings: Ratings) -> Floats:
        """Counts have no scale: any use is a like, and a person's most used item is their best."""
        lengths, values = ratings.lengths, ratings.values
        if not ratings.has_stars:
            most = np.repeat(_by_row(np.maximum, ratings.offsets, values), lengths)
            shares = np.divide(values, most, out=np.zeros_like(values), where=values > 0)
            return np.where(values > 0, 0.6 + 0.4 * np.sqrt(shares), 0).astype(np.float32)
        low, width = np.repeat(self.low, lengths), np.repeat(self.high - self.low, lengths)
        levels: Floats = ((values - low) / width).clip(0, 1)
        if (is_slip := self.slips(ratings)).any():  # What was meant is unknown, so their mean.
            sums = sums_by_row(ratings.offsets, levels * ~is_slip)
            means = sums / sums_by_row(ratings.offsets, ~is_slip).clip(1)
            levels[is_slip] = np.repeat(means, lengths)[is_slip]
        return levels

    def slips(self, ratings: Ratings) -> NDArray[np.bool_]:
        return _slips(ratings, self.limit)

    def stars(self, row: int, levels: Floats) -> Floats:
        stars: Floats = self.low[row] + levels.clip(0, 1) * (self.high[row] - self.low[row])
        return stars


def usual_scale(sample: Ratings) -> Scale | None:
    """The median of those that its profiles show, if there are enough to outvote any few."""
    scales = Scales.of(sample, Scale(0, 0))  # Which presumes nothing.
    if np.count_nonzero(scales.is_shown) < _QUORUM:
        return None
    high, is_signed = (
        float(np.median(scales.high[scales.is_shown])),
        scales.low[scales.is_shown] < 0,
    )
    return Scale(-high if is_signed.mean() > 0.25 else high / 5, high)  # Many never use the minus.


def off_scale(profile: Mapping[str, float]) -> list[str]:
    """The items whose rating is too large for the scale of the person's other ratings."""
    ratings = Ratings.from_profiles({"": profile})
    return list(compress(ratings.items, Scales.of(ratings).slips(ratings)))


def _limits(ratings: Ratings, greatest: Floats, usual: Scale | None) -> Floats:
    """The lowest top that nine ratings in ten keep to, or twice one that two in three keep to."""
    lengths, limits = ratings.lengths, np.full(len(greatest), np.inf, np.float32)
    for top in _TOPS:
        if (greatest <= top).all():
            limits = limits.clip(max=top)
            break
        above = sums_by_row(ratings.offsets, np.abs(ratings.values) > top)
        fits = [above <= lengths // 10, above <= (lengths + 1) // 3]
        limits = np.minimum(limits, np.select(fits, [top, 2 * top], np.inf), dtype=np.float32)
    return limits.clip(usual.high if usual else 0)


def _slips(ratings: Ratings, limits: Floats) -> NDArray[np.bool_]:
    return np.abs(ratings.values) > np.repeat(limits, ratings.lengths)


def sums_by_row(offsets: NDArray[Any], values: NDArray[Any]) -> Floats:
    return _by_row(np.add, offsets, values)


def _by_row(operation: np.ufunc, offsets: NDArray[Any], values: NDArray[Any]) -> Floats:
    """0 for a profile with no ratings."""
    results, is_filled = np.zeros(len(offsets) - 1, np.float32), offsets[1:] > offsets[:-1]
    results[is_filled] = operation.reduceat(values, offsets[:-1][is_filled])
    return results
