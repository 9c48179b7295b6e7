"""Everyone who has a say in a query: the profiles that a peer holds, and a crowd behind them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gossipknn.core.neighborhood import Neighborhood
from gossipknn.core.ratings import Ratings, offsets_of
from gossipknn.recommend.blend import Blend, tally
from gossipknn.recommend.club import Club
from gossipknn.recommend.crowd import UNKNOWN, crowd_of
from gossipknn.recommend.matrix import Films, Matrix
from gossipknn.recommend.scale import LOVED, Floats, Scales
from gossipknn.recommend.stars import Stars

Places = NDArray[np.intp]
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
        shared = () if self.has_background else crowd.row_of.keys() & profiles.users
        stale = sorted(crowd.row_of[user] for user in shared)
        self._held = Matrix(profiles.offsets, self.held_films, self.held_levels, len(self.items))
        self.levels = _joined(self._held, crowd.levels, stale)
        tallied = tally(self._held)
        tallied[:, : len(crowd.items)] += crowd.tally - tally(crowd.levels.take(stale))
        self.blend = Blend(self.levels, tallied)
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

    def seen_by(self, row: int) -> list[int]:
        """The films that a held user knows and has not rated."""
        profiles, own = self.held.profiles, self.held.seen if row == 0 else ()
        films = map(self.film_of, [*own, *profiles.seen.get(profiles.users[row], ())])
        return [film for film in films if film != UNKNOWN]

    def held_totals(self, values: Floats | NDArray[np.bool_]) -> Floats:
        """For each film, the sum of a value that every held rating has."""
        everyone = np.ones(self.held_count, np.float32)
        return self._held.filled(values.astype(np.float32)).per_film(everyone)

    def _number_films(self, profiles: Ratings) -> Films:
        films = self.crowd.films_of(profiles)
        others = np.flatnonzero(films == UNKNOWN)
        columns, numbers = np.unique(profiles.columns[others], return_inverse=True)
        first = len(self.crowd.items)
        films[others] = first + numbers
        items = map(profiles.items.__getitem__, columns.tolist())
        self._other_films = {item: film for film, item in enumerate(items, first)}
        return films


def _joined(held: Matrix, crowd: Matrix, left_out: list[int]) -> Matrix:
    """The rows of one and then those of the other, but for some, given in rising order."""
    starts, ends = crowd.offsets[1:][left_out].tolist(), crowd.offsets[left_out].tolist()
    spans = list(map(slice, [0, *starts], [*ends, None]))
    return Matrix(
        offsets_of(np.concatenate([held.lengths, np.delete(crowd.lengths, left_out)])),
        np.concatenate([held.films, *(crowd.films[span] for span in spans)]),
        np.concatenate([held.values, *(crowd.values[span] for span in spans)]),
        held.width,
    )
