"""The rating that a person would give: a baseline, plus how far the like-minded were from it."""

import numpy as np

from gossipknn.recommend.scale import Floats
from gossipknn.recommend.table import Places, Table

# Each bias is shrunk as if it had this many more ratings, all of them average.
_FILM_DOUBT, _PERSON_DOUBT = 2, 3
# The baseline counts as much as raters whose agreements with the person add up to this.
_BASELINE_WEIGHT = 0.5
_SWEEPS = 2  # Of alternating least squares. A third changes next to nothing.


class Stars:
    """Biases fitted to a table, and what they leave unexplained."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._mean = table.levels.sum() / max(len(table.levels), 1)
        centered, raters = table.levels - self._mean, table.sum_by_film()
        self._rated = table.matrix(np.ones(len(centered)))
        by_row, by_film = table.sum_by_row(centered), table.sum_by_film(centered)
        person = by_row / (table.lengths + _PERSON_DOUBT)
        for _ in range(_SWEEPS):
            film = (by_film - person @ self._rated) / (raters + _FILM_DOUBT)
            person = (by_row - self._rated @ film) / (table.lengths + _PERSON_DOUBT)
        self._person_biases, self._film_biases = person, film

        residuals = centered - person[table.rows] - film[table.films]
        self._residuals = table.matrix(residuals)
        # With one typical residual more, so that a single shared film is no perfect agreement.
        squares = table.sum_by_row(residuals**2)
        self._norms = np.sqrt(squares + squares.sum() / max(len(residuals), 1) + 1e-12)

    def predict(self, row: int, films: Places, advisers: Places | None = None) -> Floats:
        """For one row, on the ratings' own scale, from some other rows or else from all."""
        table, span = self._table, self._table.span(row, row + 1)
        own = np.zeros(len(table.columns))
        own[table.films[span]] = self._residuals.data[span] / self._norms[row]
        residuals, rated, norms = self._residuals, self._rated, self._norms
        if advisers is not None:
            residuals, rated, norms = residuals[advisers], rated[advisers], norms[advisers]
        agreements = np.maximum(residuals @ own / norms, 0)
        if advisers is None:
            agreements[row] = 0
        nudges = agreements @ residuals / (agreements @ rated + _BASELINE_WEIGHT)
        departures = np.append(self._film_biases + nudges, 0)  # The last is for unrated films.
        return table.scale.stars(self._mean + self._person_biases[row] + departures[films])
