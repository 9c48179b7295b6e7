"""What the profiles that a peer holds say of each film in them, in numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.recommend.blend import blend_weights
from gossipknn.recommend.scale import LIKED, MIDDLE, ROUNDING, Floats
from gossipknn.recommend.stars import Stars
from gossipknn.recommend.table import Places, Table


class Advice:
    """Each array has an entry for each film of `table`."""

    def __init__(self, neighborhood: Neighborhood) -> None:
        self.table = table = Table(neighborhood.profiles)
        self._has_stars = neighborhood.profiles.has_stars
        self._profiles = profiles = table.matrix(table.levels)
        rows, neighbors = len(table.lengths), neighborhood.neighbor_count
        self._own, self._near = table.span(0, 1), table.span(1, 1 + neighbors)
        self._others = table.span(1, rows)

        own_levels = table.sum_by_film(table.levels, self._own)
        shares_a_film = profiles @ own_levels > 0
        shares_a_film[0] = False
        # Under a distance, even a neighbor may share nothing.
        if shares_a_film[: 1 + neighbors].any():
            self._weights = blend_weights(table)
        else:
            self._weights = (np.arange(rows) > 0) / rows
            shares_a_film[:] = False
        self.scores: Floats = self._weights @ profiles
        self.is_personal = table.sum_by_film(shares_a_film[table.rows]) > 0

    def ranking(self) -> Places:
        """The films that may be recommended, best first."""
        table = self.table
        leanings = table.levels - MIDDLE + ROUNDING
        # Visitors have a say only on the films that no neighbor rated.
        balance = np.where(
            table.sum_by_film(span=self._near) > 0,
            table.sum_by_film(leanings, self._near),
            table.sum_by_film(leanings, self._others),
        )
        balance[table.films[self._own]] = -1
        films = np.flatnonzero(balance >= 0)
        return films[np.argsort(-self.scores[films], kind="stable")]

    def stars(self, films: Places) -> Floats | None:
        if not self._has_stars or not len(self.table.levels):
            return None
        return Stars(self.table).predict(0, films)

    def votes(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """How many rated and liked each film: neighbors if it is personal, or else all in view."""
        rated, liked = (
            np.where(
                self.is_personal,
                self.table.sum_by_film(counted, self._near),
                self.table.sum_by_film(counted, self._others),
            )
            for counted in (None, self.table.levels >= LIKED - ROUNDING)
        )
        return rated, liked

    def causes(self, films: Places, most: int) -> list[list[int]]:
        """For each film, those of the person's own that its backers in the blend also favor."""
        own_levels = self.table.levels[self._own]
        is_fair = own_levels >= MIDDLE - ROUNDING  # A film that they disliked is no reason.
        own, own_levels = self.table.films[self._own][is_fair], own_levels[is_fair]
        backing = np.maximum(self._weights, 0)
        backed = self._profiles[:, films].toarray() * backing[:, None]
        favored = self._profiles[:, own]
        # A cosine, or the person's best-known film would be the cause of everything.
        fame = np.sqrt(backing @ favored.power(2)) + ROUNDING
        links = (backed.T @ favored) * (own_levels / fame)
        links[films[:, None] == own] = 0
        strongest = np.argsort(-links, axis=1, kind="stable")[:, :most]
        return [own[at[link[at] > 0]].tolist() for link, at in zip(links, strongest, strict=True)]
