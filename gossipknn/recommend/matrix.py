"""A sparse table of profiles by films, whose products with vectors are most of a query's work.

Scipy's would take twice as long over each product, and as long again over its checks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gossipknn.compute.compiling import SUBROUTINE, Function, kernel
from gossipknn.compute.intrinsics import STRIP_BYTES, add_rows
from gossipknn.core.ratings import offsets_of, positions_of
from gossipknn.recommend.scale import Floats

Offsets = NDArray[np.int64]
Films = NDArray[np.int32]
_Arrays = tuple[Offsets, Films, Floats]

AT_ONCE = STRIP_BYTES // 4  # Columns in one pass. Any fewer but 1 take as long.


@dataclass(frozen=True, eq=False)
class Matrix:
    """As compressed sparse rows. A stored 0 is a rating. Nothing checks a vector's length."""

    offsets: Offsets  # (profiles + 1,)
    films: Films  # (ratings,)
    values: Floats  # (ratings,)
    width: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def nnz(self) -> int:
        return len(self.values)

    @property
    def arrays(self) -> _Arrays:
        return self.offsets, self.films, self.values

    @cached_property
    def lengths(self) -> Offsets:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """Of each rating."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def profile(self, row: int) -> tuple[Films, Floats]:
        span = slice(self.offsets[row], self.offsets[row + 1])
        return self.films[span], self.values[span]

    def filled(self, values: Floats) -> Self:
        """With other values in the same places."""
        return type(self)(self.offsets, self.films, values, self.width)

    def take(self, rows: list[int] | NDArray[Any]) -> Self:
        lengths = self.lengths[rows]
        at = positions_of(self.offsets[rows], lengths)
        return type(self)(offsets_of(lengths), self.films[at], self.values[at], self.width)

    def where(self, is_kept: NDArray[np.bool_]) -> Self:
        offsets = offsets_of(is_kept)[self.offsets]
        return type(self)(offsets, self.films[is_kept], self.values[is_kept], self.width)

    def of_films(self, films: NDArray[Any]) -> Self:
        """With a column for each of these, of which no two may be the same."""
        numbers = np.full(self.width, -1, np.int32)
        numbers[films] = range(len(films))
        offsets, kept, values = map(np.empty_like, self.arrays)
        count = _renumber(*self.arrays, numbers, offsets, kept, values)
        return type(self)(offsets, kept[:count], values[:count], len(films))

    def dense(self, unrated: float = 0) -> Floats:
        table = np.full((len(self), self.width), unrated, np.float32)
        table[self.rows, self.films] = self.values
        return table

    def to_scipy(self) -> Any:
        """A copy, as scipy sorts the places of a matrix when it pleases."""
        return csr_array(self.arrays[::-1], (len(self), self.width), copy=True)

    def per_profile(self, of_films: Floats) -> Floats:
        """The product with a vector, or with several columns."""
        if of_films.shape[1:] > (1,):
            return self._times_columns(of_films)
        sums = np.empty((len(self), *of_films.shape[1:]), np.float32)
        _sum_by_row(*self.arrays, of_films.ravel(), sums.ravel())
        return sums

    def per_film(self, of_profiles: Floats) -> Floats:
        """The same of the transpose."""
        if of_profiles.shape[1:] > (1,):
            return self._transposed.per_profile(of_profiles)
        sums = np.zeros((self.width, *of_profiles.shape[1:]), np.float32)
        _sum_by_film(*self.arrays, of_profiles.ravel(), sums.ravel())
        return sums

    @cached_property
    def _transposed(self) -> Self:
        by_film = self.to_scipy().tocsc()
        offsets, rows = by_film.indptr.astype(np.int64), by_film.indices.astype(np.int32)
        return type(self)(offsets, rows, by_film.data, len(self))

    def _times_columns(self, columns: Floats) -> Floats:
        count, strips = columns.shape[1], []
        for start in range(0, count, AT_ONCE):
            strip = columns[:, start : start + AT_ONCE]
            if missing := AT_ONCE - strip.shape[1]:
                strip = np.pad(strip, [(0, 0), (0, missing)])
            strips.append(np.zeros((len(self), AT_ONCE), np.float32))
            _sum_strips(*self.arrays, np.ascontiguousarray(strip), strips[-1])
        return (np.hstack(strips) if strips[1:] else strips[0])[:, :count]


def summing(function: Function) -> Function:
    """A subroutine that may add in any order, and so several numbers at once."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **SUBROUTINE)(function))


# Kernels make their places unsigned, or numba would test each for counting from the end.
@summing
def _dot(films: Films, values: Floats, of_films: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(len(films)):
        total += values[at] * of_films[np.uint32(films[at])]
    return total


@kernel
def _sum_by_row(
    offsets: Offsets, films: Films, values: Floats, of_films: Floats, sums: Floats
) -> None:
    for row in range(len(sums)):
        span = slice(offsets[row], offsets[row + 1])
        sums[row] = _dot(films[span], values[span], of_films)


@kernel
def _sum_by_film(
    offsets: Offsets, films: Films, values: Floats, of_rows: Floats, sums: Floats
) -> None:
    for row in range(len(of_rows)):
        weight = of_rows[row]
        if weight == 0:
            continue
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            sums[np.uint32(films[at])] += weight * values[at]


@kernel
def _sum_strips(
    offsets: Offsets, films: Films, values: Floats, strip: Floats, sums: Floats
) -> None:
    for row in range(len(sums)):
        span = slice(offsets[row], offsets[row + 1])
        add_rows(films[span], values[span], strip, sums[row])


@kernel
def _renumber(
    offsets: Offsets,
    films: Films,
    values: Floats,
    numbers: Films,
    new_offsets: Offsets,
    new_films: Films,
    new_values: Floats,
) -> int:
    """Keeps the ratings of the films that have a number, and counts them."""
    count = new_offsets[0] = 0
    for row in range(len(offsets) - 1):
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            # Written whether it is kept or not, as no processor could foresee which.
            number = numbers[np.uint32(films[at])]
            new_films[np.uint64(count)], new_values[np.uint64(count)] = number, values[at]
            count += number >= 0
        new_offsets[row + 1] = count
    return count
