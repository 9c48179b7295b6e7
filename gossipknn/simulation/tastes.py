"""Profiles other than those in the table: of users whose tastes change, or who hide them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.ratings import Ratings, offsets_of


def with_changed_tastes(
    ratings: Ratings, rows: NDArray[np.intp], random: np.random.Generator
) -> Ratings:
    """These users keep a random half of their ratings, and take up half of a random other's."""
    owners = _owners(ratings)
    kept = ~np.isin(owners, rows) | (random.random(len(owners)) < 0.5)
    models = ratings.take(random.integers(len(ratings.users), size=len(rows)))
    taken = np.flatnonzero(random.random(len(models.values)) < 0.5)
    return _mixed(ratings, kept, rows[_owners(models)[taken]], models, taken)


def with_profiles_from(ratings: Ratings, rows: NDArray[np.intp], source: Ratings) -> Ratings:
    """`source` is a table of the same users and items."""
    taken = np.isin(takers := _owners(source), rows)
    return _mixed(ratings, ~np.isin(_owners(ratings), rows), takers[taken], source, taken)


def with_decoys(
    ratings: Ratings, amounts: NDArray[np.float64], random: np.random.Generator
) -> Ratings:
    """Each rating is replaced by a decoy, with the chance that `amounts` gives for its user.

    A decoy is anyone's rating of anything, so neither its popularity nor its stars give it away.
    """
    owners = _owners(ratings)
    hidden = random.random(len(owners)) < amounts[owners]
    decoys = random.integers(len(owners), size=np.count_nonzero(hidden))
    return _mixed(ratings, ~hidden, owners[hidden], ratings, decoys)


def _mixed(
    ratings: Ratings,
    kept: NDArray[np.bool_],
    takers: NDArray[Any],
    source: Ratings,
    taken: NDArray[Any],
) -> Ratings:
    """The ratings that are kept, and for each taker one from `source`, unless it has that item."""
    owners = np.append(_owners(ratings)[kept], takers)
    columns = np.append(ratings.columns[kept], source.columns[taken])
    values = np.append(ratings.values[kept], source.values[taken])
    _, distinct = np.unique(owners * len(ratings.items) + columns, return_index=True)
    return replace(
        ratings,
        offsets=offsets_of(np.bincount(owners[distinct], minlength=len(ratings.users))),
        columns=columns[distinct],
        values=values[distinct],
        timestamps=None,
    )


def _owners(ratings: Ratings) -> NDArray[np.intp]:
    return np.repeat(np.arange(len(ratings.users)), ratings.lengths)
