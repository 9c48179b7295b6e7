"""Profiles as a sparse matrix of levels, with a column only for the films that they rated."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.core.ratings import Ratings
from gossipknn.recommend.scale import Floats, Scale

Places = NDArray[np.intp]


class Table:
    """`rows`, `films` and `levels` have one entry for each rating, row after row."""

    def __init__(self, ratings: Ratings) -> None:
        self.scale = Scale.of(ratings)
        self.offsets, self.lengths = ratings.offsets, ratings.lengths
        self.rows = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self.columns, self.films = _renumbered(ratings.columns)  # A film's place in `items`.
        self.levels = self.scale.levels(ratings.values)

    def span(self, first_row: int, stop_row: int) -> slice:
        """Where the ratings of some consecutive rows are."""
        return slice(self.offsets[first_row], self.offsets[stop_row])

    def matrix(self, values: Floats) -> Any:
        shape = len(self.lengths), len(self.columns)
        return csr_array((values, self.films, self.offsets), shape)

    def sum_by_row(self, values: Floats) -> NDArray[Any]:
        sums = np.zeros(len(self.lengths))
        filled = self.lengths > 0
        sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return sums

    def sum_by_film(
        self, values: NDArray[Any] | None = None, span: slice = slice(None)
    ) -> NDArray[Any]:
        """With no values, the number of ratings."""
        weights = None if values is None else values[span]
        return np.bincount(self.films[span], weights, len(self.columns))

    def films_at(self, columns: NDArray[Any]) -> Places:
        """Items as films of this table. One that nobody rated comes just past the last film."""
        films = np.searchsorted(self.columns, columns)
        return np.where(np.append(self.columns, -1)[films] == columns, films, len(self.columns))


def _renumbered(columns: NDArray[np.int32]) -> tuple[Places, Places]:
    """What `np.unique` gives with `return_inverse`, but without sorting every rating."""
    wide, positions = columns.astype(np.intp), np.arange(len(columns))
    slots = np.empty(wide.max(initial=0) + 1, np.intp)  # Only those of rated items are touched.
    slots[wide] = positions
    distinct = np.sort(wide[slots[wide] == positions])
    slots[distinct] = positions[: len(distinct)]
    return distinct, slots[wide]
