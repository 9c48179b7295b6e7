"""What the profiles that a peer holds say of each film in them, in numbers."""

from typing import NamedTuple

import numpy as np

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.recommend.blend import blend_weights
from gossipknn.recommend.scale import LIKED, MIDDLE, ROUNDING, Floats
from gossipknn.recommend.stars import Stars
from gossipknn.recommend.table import Places, Table


class Grounds(NamedTuple):
    """For one film. The counts are of neighbors if it is personal, or else of all in view."""

    rated_by: int
    liked_by: int
    causes: list[int]  # The person's own films that its backers in the blend also favor.


class Advice:
    """Each array has an entry for each film of `table`."""

    def __init__(self, neighborhood: Neighborhood) -> None:
        self.table = table = Table(neighborhood.profiles)
        self._has_stars = neighborhood.profiles.has_stars
        self._own = table.films[table.span(0)]
        self._near, self._far = np.split(table.rows[1:], [neighborhood.neighbor_count])

        own_levels = table.film_totals(table.levels, table.rows[:1])
        shares_a_film = table.sum_by_row(table.levels, own_levels) > 0
        shares_a_film[0] = False
        # Under a distance, even a neighbor may share nothing.
        if shares_a_film[self._near].any():
            self._weights = blend_weights(table)
        else:
            self._weights = (table.rows > 0) / len(table.rows)
            shares_a_film[:] = False
        self.scores = table.sum_by_film(table.levels, self._weights)
        self.is_personal = table.film_totals(table.ones, table.rows[shares_a_film]) > 0

    def ranking(self) -> Places:
        """The films that may be recommended, best first."""
        table = self.table
        leanings = table.levels - (MIDDLE - ROUNDING)
        # Visitors have a say only on the films that no neighbor rated.
        balance = np.where(
            table.film_totals(table.ones, self._near) > 0,
            table.film_totals(leanings, self._near),
            table.film_totals(leanings, self._far),
        )
        balance[self._own] = -1
        films = np.flatnonzero(balance >= 0)
        return films[np.argsort(-self.scores[films], kind="stable")]

    def stars(self, films: Places) -> Floats | None:
        if not self._has_stars or not len(self.table.levels):
            return None
        return Stars(self.table).predict(0, films)

    def grounds(self, films: Places, most_causes: int) -> list[Grounds]:
        table, backing = self.table, np.maximum(self._weights, 0)
        own_levels = table.levels[table.span(0)]
        is_fair = own_levels >= MIDDLE - ROUNDING  # A film that they disliked is no reason.
        own = self._own[is_fair]
        # A cosine, or the person's best-known film would be the cause of everything.
        fame = np.sqrt(table.sum_by_film(table.levels**2, backing)[own]) + ROUNDING
        appeal = own_levels[is_fair] / fame

        def causes(film: int, support: Floats) -> list[int]:
            links = table.sum_by_film(table.levels, support)[own] * appeal * (own != film)
            strongest = np.argsort(-links, kind="stable")[:most_causes]
            found: list[int] = own[strongest[links[strongest] > 0]].tolist()
            return found

        levels, is_personal = table.levels_of(films), self.is_personal[films]
        voters = np.where(is_personal, len(self._near), len(table.rows))
        votes = np.where((table.rows > 0) & (table.rows <= voters[:, None]), levels, np.nan)
        rated, liked = (votes >= 0).sum(axis=1), (votes >= LIKED - ROUNDING).sum(axis=1)
        supports = np.fmax(levels, 0) * backing * is_personal[:, None]
        return list(map(Grounds, rated.tolist(), liked.tolist(), map(causes, films, supports)))
