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
        raters, ones = table.film_totals(table.ones), table.ones
        by_row = table.row_totals(table.levels) - self._mean * table.lengths
        by_film = table.film_totals(table.levels) - self._mean * raters
        person = by_row / (table.lengths + _PERSON_DOUBT)
        for _ in range(_SWEEPS):
            film = (by_film - table.sum_by_film(ones, person)) / (raters + _FILM_DOUBT)
            person = (by_row - table.sum_by_row(ones, film)) / (table.lengths + _PERSON_DOUBT)
        self._person_biases, self._film_biases = person, film

        self._residuals = table.levels - film.take(table.films)
        self._residuals -= np.repeat(self._mean + person, table.lengths)
        # With one typical residual more, so that a single shared film is no perfect agreement.
        squares = table.row_totals(self._residuals**2)
        self._norms = np.sqrt(squares + squares.sum() / max(len(ones), 1) + 1e-12)

    def predict(self, row: int, films: Places, advisers: Places | None = None) -> Floats:
        """For one row, on the ratings' own scale, from some other rows or else from all."""
        table, residuals = self._table, self._residuals
        advisers = table.rows[table.rows != row] if advisers is None else advisers
        own = table.film_totals(residuals, table.rows[row : row + 1]) / self._norms[row]
        agreements = table.sum_by_row(residuals, own, advisers).clip(0) / self._norms[advisers]
        weights = table.sum_by_film(table.ones, agreements, advisers) + _BASELINE_WEIGHT
        nudges = table.sum_by_film(residuals, agreements, advisers) / weights
        departures = np.append(self._film_biases + nudges, 0)  # The last is for unrated films.
        return table.scale.stars(self._mean + self._person_biases[row] + departures[films])
