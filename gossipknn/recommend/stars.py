"""The level that a person would give: a baseline, plus how far the like-minded were from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.compute.compiling import kernel
from gossipknn.recommend.blend import Blend
from gossipknn.recommend.matrix import Films, Offsets, summing
from gossipknn.recommend.scale import Floats, sums_by_row

# Each bias is shrunk as if it had this many more ratings, all of them average.
_FILM_DOUBT, _PERSON_DOUBT = 3, 3
# The baseline counts as much as raters whose agreements with the person add up to this.
_BASELINE_WEIGHT = 2
_GAIN = 2.5  # Raters agree with a person only in part, so their mean understates the difference.
_OPPOSITES = 0.5  # What a disagreement counts, turned around, against an agreement.


class Stars:
    """Biases fitted to everyone's levels, and what they leave unexplained."""

    def __init__(self, blend: Blend) -> None:
        levels = blend.levels
        self._ones, counts = np.ones_like(levels.values), levels.lengths.astype(np.float32)
        self._mean = blend.totals.sum() / max(levels.nnz, 1)
        by_row = sums_by_row(levels.offsets, levels.values) - self._mean * counts
        by_film = blend.totals - self._mean * blend.raters
        self._leniencies = by_row / (counts + _PERSON_DOUBT)
        by_film -= levels.filled(self._ones).per_film(self._leniencies)
        film = by_film / (blend.raters + _FILM_DOUBT)
        person, squares = np.empty((2, len(levels)), np.float32)
        self._residuals = levels.filled(np.empty_like(levels.values))
        _fit_people(*levels.arrays, self._mean + film, person, self._residuals.values, squares)
        self._person_biases, self._film_biases = person, film
        # With one typical residual more, so that a single shared film is no perfect agreement.
        self._norms = np.sqrt(squares + squares.sum() / max(levels.nnz, 1) + 1e-12)

    def usual(self, row: int) -> float:
        """A person's mean level, or nearer everyone's if they have rated little."""
        return float(self._mean + self._leniencies[row])

    def predict(self, row: int, advisers: NDArray[Any] | None = None) -> Floats:
        """For every film, and last for one that nobody rated. By default, all others advise."""
        films, own_residuals = self._residuals.profile(row)
        own = np.zeros(len(self._film_biases), np.float32)
        own[films] = own_residuals / self._norms[row]
        rows = np.arange(len(self._norms)) if advisers is None else advisers
        residuals = self._residuals if advisers is None else self._residuals.take(advisers)
        agreements = residuals.per_profile(own) / self._norms[rows] * (rows != row)
        agreements = np.maximum(agreements, _OPPOSITES * agreements)
        nudges = _GAIN * residuals.per_film(agreements)
        rated = residuals.filled(self._ones[: residuals.nnz])
        nudges /= rated.per_film(np.abs(agreements)) + _BASELINE_WEIGHT
        departures = np.append(self._film_biases + nudges, np.float32(0))
        levels: Floats = self._mean + self._person_biases[row] + departures
        return levels


@kernel
def _fit_people(
    offsets: Offsets,
    films: Films,
    levels: Floats,
    expected: Floats,
    biases: Floats,
    residuals: Floats,
    squares: Floats,
) -> None:
    for row in range(len(biases)):
        span = slice(offsets[row], offsets[row + 1])
        biases[row], squares[row] = _fit_person(
            films[span], levels[span], expected, residuals[span]
        )


@summing
def _fit_person(
    films: Films, levels: Floats, expected: Floats, residuals: Floats
) -> tuple[np.float32, np.float32]:
    """Their bias against the level expected of each film, and the sum of squares that it leaves."""
    total = squares = np.float32(0)
    for at in range(len(films)):
        residuals[at] = levels[at] - expected[np.uint32(films[at])]
        total += residuals[at]
    bias = total / np.float32(len(films) + _PERSON_DOUBT)
    for at in range(len(films)):
        residuals[at] -= bias
        squares += residuals[at] * residuals[at]
    return bias, squares
