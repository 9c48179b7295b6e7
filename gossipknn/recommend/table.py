"""Profiles as a sparse matrix of levels, with a column only for the films that they rated.

Its two products are all the arithmetic that a recommendation needs. On a table as small as one
peer's, scipy would spend more time in checking its arguments than in multiplying.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.arrays import NONE, Ids, renumbered
from gossipknn.compute.compiling import kernel
from gossipknn.core.ratings import Ratings
from gossipknn.recommend.scale import Floats, Scale

Places = NDArray[np.intp]
# Kernels are given both as unsigned numbers, so that numba need not check for negative ones.
_Offsets = NDArray[np.uint64]
_Films = NDArray[np.uint32]


class Table:
    """`films`, `levels` and `ones` have one entry for each rating, row after row."""

    def __init__(self, ratings: Ratings) -> None:
        self.scale = Scale.of(ratings)
        self.offsets, self.lengths = ratings.offsets, ratings.lengths
        self.rows: Places = np.arange(len(self.lengths))
        self.levels = self.scale.levels(ratings.values)
        self.ones = np.ones(len(self.levels))
        scratch = np.zeros(ratings.columns.max(initial=0) + 1, np.int32)
        columns, films = renumbered(ratings.columns, scratch)
        self.columns = np.sort(columns)  # A film's place in `items`.
        scratch[self.columns] = np.arange(len(columns))
        self.films: Ids = scratch[columns].take(films)
        self._pattern = self.offsets.astype(np.uint64), self.films.view(np.uint32)

    def span(self, row: int) -> slice:
        """Where a row's ratings are."""
        return slice(self.offsets[row], self.offsets[row + 1])

    def sum_by_row(self, values: Floats, weights: Floats, rows: Places | None = None) -> Floats:
        """For some rows, or all, the sum of each rating's value times its film's weight."""
        rows = self.rows if rows is None else rows
        sums = np.empty(len(rows))
        _sum_by_row(*self._pattern, values, rows, weights, sums)
        return sums

    def sum_by_film(self, values: Floats, weights: Floats, rows: Places | None = None) -> Floats:
        """For each film, the sum of each rating's value times the weight of its one of `rows`."""
        sums = np.zeros(len(self.columns))
        _sum_by_film(*self._pattern, values, self.rows if rows is None else rows, weights, sums)
        return sums

    def row_totals(self, values: Floats) -> Floats:
        return self.sum_by_row(values, self.ones)

    def film_totals(self, values: Floats, rows: Places | None = None) -> Floats:
        return self.sum_by_film(values, np.ones(len(self.rows if rows is None else rows)), rows)

    def levels_of(self, films: Places) -> Floats:
        """(films, rows), with NaN where there is no rating. No film may be named twice."""
        places = np.full(len(self.columns), NONE)
        places[films] = np.arange(len(films))
        levels = np.full((len(films), len(self.rows)), np.nan)
        _pick(*self._pattern, self.levels, places, levels)
        return levels

    def films_at(self, columns: NDArray[Any]) -> Places:
        """Items as films of this table. One that nobody rated comes just past the last film."""
        films = np.searchsorted(self.columns, columns)
        return np.where(np.append(self.columns, -1)[films] == columns, films, len(self.columns))


@kernel
def _sum_by_row(
    offsets: _Offsets, films: _Films, values: Floats, rows: Places, weights: Floats, sums: Floats
) -> None:
    for place, row in enumerate(rows):
        total = 0.0
        for at in range(offsets[row], offsets[row + 1]):
            total += values[at] * weights[films[at]]
        sums[place] = total


@kernel
def _sum_by_film(
    offsets: _Offsets, films: _Films, values: Floats, rows: Places, weights: Floats, sums: Floats
) -> None:
    for place, row in enumerate(rows):
        weight = weights[place]
        if weight != 0:
            for at in range(offsets[row], offsets[row + 1]):
                sums[films[at]] += values[at] * weight


@kernel
def _pick(offsets: _Offsets, films: _Films, values: Floats, places: Places, picked: Floats) -> None:
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            if places[films[at]] != NONE:
                picked[places[films[at]], row] = values[at]
