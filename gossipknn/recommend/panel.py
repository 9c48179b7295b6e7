"""Everyone who has a say in a query: the profiles that a peer holds, and a crowd behind them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings
from gossipknn.recommend.blend import Blend
from gossipknn.recommend.club import Club
from gossipknn.recommend.crowd import crowd_of, matrix_of
from gossipknn.recommend.scale import LOVED, Floats, Scales
from gossipknn.recommend.stars import Stars

Places = NDArray[np.intp]
UNKNOWN = -1  # In place of a film that nobody on the panel has rated.
_NOBODY = Ratings.from_profiles({})


@dataclass(frozen=True, slots=True, eq=False)
class Visit(Neighborhood):
    """Row 0 is someone with no peer and no scale: their values are levels already."""


class Panel:
    """The held profiles keep their rows, and the crowd follows. Films are numbered afresh."""

    def __init__(self, held: Neighborhood) -> None:
        self.held, profiles = held, held.profiles
        self.held_count = len(profiles.users)
        sample = held.sample or _NOBODY
        background = (held.background if isinstance(held, Club) else None) or _NOBODY
        self.has_background = len(background.users) > len(sample.users)
        self.crowd = crowd = crowd_of(background if self.has_background else sample)

        self.scales = Scales.of(profiles, None if self.has_background else crowd.usual)
        self.held_levels = self.scales.levels(profiles)
        self.has_stars = profiles.has_stars and not isinstance(held, Visit)
        if isinstance(held, Visit):
            self.held_levels[: profiles.offsets[1]] = profiles.values[: profiles.offsets[1]]

        self._other_films: dict[str, int] = {}  # Those that the crowd lacks.
        self.held_films = self._number_films(profiles)
        self.items = [*crowd.items, *self._other_films]
        # Nobody speaks twice, and the profile that a peer holds is the fresher.
        is_new = np.ones(crowd.levels.shape[0], np.bool_)
        if not self.has_background:
            is_new[[crowd.row_of[user] for user in profiles.users if user in crowd.row_of]] = False
        rest = crowd.levels[np.flatnonzero(is_new)]
        self.levels = matrix_of(
            np.concatenate([self.held_levels, rest.data]),
            np.concatenate([self.held_films, rest.indices]),
            np.concatenate([profiles.lengths, np.diff(rest.indptr)]),
            len(self.items),
        )
        self.blend = Blend(self.levels)
        # A penalty that suits the crowd alone is too weak once neighbors, who are alike, join it.
        growth = self.levels.nnz / crowd.levels.nnz if crowd.levels.nnz else 1
        self.crowding = min(growth**2, 2)

    @cached_property
    def loved(self) -> Floats:
        """The share of people who love each film. Those held are no even draw: all count as one."""
        loved = self.held_totals(self.held_levels >= LOVED)
        loved /= self.held_count * (len(self.crowd.row_of) + 1)
        loved[: len(self.crowd.loved)] += self.crowd.loved
        return loved

    @cached_property
    def stars(self) -> Stars:
        return Stars(self.blend)

    def film_of(self, item: str) -> int:
        return self.crowd.film_of.get(item, self._other_films.get(item, UNKNOWN))

    def profile(self, row: int) -> tuple[Places, Floats]:
        """Its films, and their levels."""
        span = slice(*self.levels.indptr[row : row + 2])
        return self.levels.indices[span], self.levels.data[span]

    def seen_by(self, row: int) -> list[int]:
        """The films that a held user knows and has not rated."""
        profiles, own = self.held.profiles, self.held.seen if row == 0 else ()
        films = map(self.film_of, [*own, *profiles.seen.get(profiles.users[row], ())])
        return [film for film in films if film != UNKNOWN]

    def held_totals(self, values: Floats | NDArray[np.bool_]) -> Floats:
        """For each film, the sum of a value that every held rating has."""
        return np.bincount(self.held_films, values, len(self.items)).astype(np.float32)

    def _number_films(self, profiles: Ratings) -> NDArray[np.int32]:
        film_by_column = np.zeros(profiles.columns.max(initial=0) + 1, np.int32)
        film_by_column[profiles.columns] = 1
        columns = np.flatnonzero(film_by_column)
        items = list(map(profiles.items.__getitem__, columns.tolist()))
        films = np.fromiter(map(self.crowd.film_of.get, items, repeat(UNKNOWN)), np.int32)
        others = np.flatnonzero(films == UNKNOWN)
        films[others] = len(self.crowd.items) + np.arange(len(others))
        self._other_films = {items[at]: int(films[at]) for at in others.tolist()}
        film_by_column[columns] = films
        return film_by_column.take(profiles.columns)
