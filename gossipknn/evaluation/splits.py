"""Ratings to learn from, and others held out to be tested on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.errors import InputError

USUAL_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Split:
    """Both tables have the same users and items, and no rating in common."""

    train: Ratings
    test: Ratings
    description: str  # Of the test ratings.
    by_time: bool = False
    share: float = USUAL_SHARE

    def validation(self, seed: int) -> "Split":
        """The training ratings split again in the same way, for choosing settings."""
        if self.by_time:
            return split_by_time(self.train, self.share)
        return split_at_random(self.train, self.share, seed + 1)


def split_at_random(ratings: Ratings, share: float, seed: int) -> Split:
    count = len(ratings.values)
    held_out = np.random.default_rng(seed).permutation(count) < _held_out_count(count, share)
    parts = _where(ratings, ~held_out), _where(ratings, held_out)
    return Split(*parts, f"a random {share * 100:g}% of the ratings", share=share)


def split_by_time(ratings: Ratings, share: float) -> Split:
    """One moment divides everyone's ratings, so that nobody learns from another's future."""
    times = ratings.timestamps
    if times is None:
        raise InputError("these ratings have no times: add a time column, or split at random")
    last_known = np.sort(times)[-1 - _held_out_count(len(times), share)]
    held_out = times > last_known
    if not held_out.any():
        raise InputError("the latest ratings all have the same time: split at random instead")
    parts = _where(ratings, ~held_out), _where(ratings, held_out)
    return Split(*parts, f"the latest {share * 100:g}% of the ratings", by_time=True, share=share)


def split_as_given(train: Ratings, test: Ratings) -> Split:
    if train.has_stars != test.has_stars:
        raise InputError("only one of the two tables has a rating column: both or neither must")
    users, items = sorted({*train.users, *test.users}), sorted({*train.items, *test.items})
    train, test = _widened(train, users, items), _widened(test, users, items)
    repeated = np.flatnonzero(np.isin(_pairs(test), _pairs(train)))
    if len(repeated):
        row, column = divmod(int(_pairs(test)[repeated[0]]), len(items))
        raise InputError(
            f"{len(repeated):,} test ratings are also training ratings, such as that of "
            f"{items[column]!r} by {users[row]!r}: remove them from one of the two tables"
        )
    return Split(train, test, "the given test ratings")


def _held_out_count(count: int, share: float) -> int:
    if not 0 < share < 1:
        raise InputError(f"the share to hold out is {share:g}: it must lie between 0 and 1")
    if not 0 < round(count * share) < count:
        raise InputError(f"{count:,} ratings are too few to hold out {share * 100:g}% of them")
    return round(count * share)


def _rows(ratings: Ratings) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(ratings.users)), ratings.lengths)


def _pairs(ratings: Ratings) -> NDArray[np.int64]:
    return _rows(ratings) * len(ratings.items) + ratings.columns


def _where(ratings: Ratings, kept: NDArray[np.bool_]) -> Ratings:
    return replace(
        ratings,
        offsets=offsets_of(kept)[ratings.offsets],
        columns=ratings.columns[kept],
        values=ratings.values[kept],
        timestamps=None if ratings.timestamps is None else ratings.timestamps[kept],
    )


def _widened(ratings: Ratings, users: list[str], items: list[str]) -> Ratings:
    """The same ratings in a table with more users and items."""
    ratings = ratings.take(np.argsort(_places(ratings.users, users)))
    lengths = np.zeros(len(users), np.int64)
    lengths[_places(ratings.users, users)] = ratings.lengths
    columns = _places(ratings.items, items)[ratings.columns]
    return replace(ratings, users=users, items=items, offsets=offsets_of(lengths), columns=columns)


def _places(names: Sequence[str], among: list[str]) -> NDArray[Any]:
    place_of = {name: place for place, name in enumerate(among)}
    return np.array([place_of[name] for name in names], np.int32)
