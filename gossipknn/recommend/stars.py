"""The level that a person would give: a baseline, plus how far the like-minded were from it."""

import numpy as np

from gossipknn.recommend.blend import Blend, filled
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
        self._blend, levels = blend, blend.levels
        lengths = np.diff(levels.indptr)
        counts = lengths.astype(np.float32)
        self._mean = blend.totals.sum() / max(levels.nnz, 1)
        by_row = sums_by_row(levels.indptr, levels.data) - self._mean * counts
        by_film = blend.totals - self._mean * blend.raters
        self._leniencies = by_row / (counts + _PERSON_DOUBT)
        film = (by_film - blend.rated_by_film @ self._leniencies) / (blend.raters + _FILM_DOUBT)
        expected = film.take(levels.indices)
        person = (by_row - sums_by_row(levels.indptr, expected)) / (counts + _PERSON_DOUBT)
        self._person_biases, self._film_biases = person, film

        expected += np.repeat(self._mean + person, lengths)
        self._residuals = filled(levels, levels.data - expected)
        # With one typical residual more, so that a single shared film is no perfect agreement.
        squares = sums_by_row(levels.indptr, self._residuals.data**2)
        self._norms = np.sqrt(squares + squares.sum() / max(levels.nnz, 1) + 1e-12)

    def usual(self, row: int) -> float:
        """A person's mean level, or nearer everyone's if they have rated little."""
        return float(self._mean + self._leniencies[row])

    def predict(self, row: int, say: Floats | float = 1) -> Floats:
        """For every film, and last for one that nobody rated. `say` is 0 for a row with none."""
        residuals, own = self._residuals, np.zeros(len(self._film_biases), np.float32)
        span = slice(*residuals.indptr[row : row + 2])
        own[residuals.indices[span]] = residuals.data[span] / self._norms[row]
        agreements = (residuals @ own) / self._norms * say
        agreements = np.maximum(agreements, _OPPOSITES * agreements)
        agreements[row] = 0
        nudges = _GAIN * (filled(self._blend.levels_by_film, residuals.data) @ agreements)
        nudges /= self._blend.rated_by_film @ np.abs(agreements) + _BASELINE_WEIGHT
        departures = np.append(self._film_biases + nudges, np.float32(0))
        levels: Floats = self._mean + self._person_biases[row] + departures
        return levels
